"""Rotated geometry against shapely and torchvision."""

import math
from itertools import permutations

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou, roi_align

from kcfs.detectors.orcnn import coding
from kcfs.ops.nms import rotated_nms
from kcfs.ops.roi_align import rotated_roi_align
from kcfs.ops.rotated_iou import rotated_iou
from kcfs.ops.sweep import touching_pairs
from kcfs.structures.boxes import clip_to_window
from kcfs.structures.quads import untangled
from kcfs.structures.rboxes import min_area_rboxes, normalize_rboxes, rboxes_to_quads
from tests.polygons import iou, polygon, quad

ANGLES = st.one_of(st.floats(-7, 7), st.sampled_from([0, math.pi / 2, math.pi / 4, -math.pi, 1e-7]))
PLACES = st.one_of(st.floats(-20, 20), st.integers(-3, 3))
SIDES = st.one_of(st.floats(0.1, 60), st.integers(0, 4))
RBOXES = st.tuples(PLACES, PLACES, SIDES, SIDES, ANGLES)


def random_rboxes(count, spread, seed=0):
    shares = torch.rand(count, 5, generator=torch.Generator().manual_seed(seed))
    return normalize_rboxes(
        shares * torch.tensor([spread, spread, 60, 30, 7]) + torch.tensor([0, 0, 3, 3, 0])
    )


def snapped_iou(a, b):
    """On a fine grid, as shapely's floating overlay can fail on edges that nearly coincide."""
    return iou(*(shapely.set_precision(polygon(*rbox), 1e-9) for rbox in (a, b)))


@given(st.lists(st.tuples(RBOXES, RBOXES), min_size=20, max_size=20))
def test_iou_agrees_with_shapely(pairs):
    first, second = torch.tensor(pairs, dtype=torch.float32).unbind(1)
    wanted = list(map(snapped_iou, first.tolist(), second.tolist()))
    assert rotated_iou(first, second).tolist() == pytest.approx(wanted, abs=1e-4)


def test_iou_of_nearly_equal_boxes_agrees_with_shapely():
    first = random_rboxes(600, 5000)
    nudges = torch.randn(600, 5, generator=torch.Generator().manual_seed(1))
    second = first + nudges * torch.logspace(-8, -0.3, 600)[:, None]
    wanted = list(map(snapped_iou, first.tolist(), second.tolist()))
    assert rotated_iou(first, second).tolist() == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [
        ((5, 5, 8, 2, 0.3), (5, 5, 8, 2, 0.3), 1),
        ((1e6, -1e6, 8, 2, 0.3), (1e6, -1e6, 8, 2, 0.3), 1),
        ((9, 9, 1e-5, 1e-6, 1), (9, 9, 1e-5, 1e-6, 1), 1),
        ((0, 0, 4, 4, math.pi / 6), (0, 0, 4, 4, 2 * math.pi / 3), 1),
        ((0, 0, 4, 2, 0), (4, 0, 4, 2, 0), 0),
        ((0, 0, 4, 2, 0), (0, 2, 2, 4, math.pi / 2), 0),
        ((0, 0, 0, 0, 0), (0, 0, 0, 0, 0), 0),
    ],
)
def test_iou_of_degenerate_pairs(first, second, wanted):
    found = rotated_iou(torch.tensor([first]).float(), torch.tensor([second]).float()).item()
    assert found == pytest.approx(wanted, abs=1e-6)
    assert 0 <= found <= 1


def test_touching_pairs_are_those_that_overlap_each_once():
    rng = torch.Generator().manual_seed(0)
    starts = torch.randint(-50, 50, (2, 300, 2), generator=rng)
    sizes = torch.randint(1, 6, (2, 300, 2), generator=rng) ** 3
    first, second = torch.cat([starts, starts + sizes], dim=2).float()
    found = torch.stack(touching_pairs(first, second), dim=1).tolist()
    assert sorted(found) == (box_iou(first, second) > 0).nonzero().tolist()


@pytest.mark.parametrize("limit", [0.001, 0.1, 0.5])
def test_suppression_is_the_greedy_one(limit, monkeypatch):
    monkeypatch.setattr("kcfs.ops.nms._SMALL_SWEEP", 0)
    monkeypatch.setattr("kcfs.ops.nms._PAIRS_PER_BOX", 1)
    rboxes, groups = random_rboxes(300, 200), torch.arange(300) % 2
    scores = torch.rand(300, generator=torch.Generator().manual_seed(2))
    shapes, kept = [polygon(*rbox) for rbox in rboxes.tolist()], []
    for row in scores.argsort(descending=True).tolist():
        if all(
            iou(shapes[row], shapes[other]) <= limit for other in kept if (row - other) % 2 == 0
        ):
            kept.append(row)
    assert rotated_nms(rboxes, scores, groups, limit).tolist() == kept
    assert rotated_nms(rboxes[:0], scores[:0], groups[:0], limit).tolist() == []


@pytest.mark.parametrize(
    ("drawn", "wanted"),
    [
        ((50, 40, 30, 10, 0.5), (50, 40, 30, 10, 0.5)),
        ((50, 40, 10, 30, 0.5), (50, 40, 30, 10, 0.5 - math.pi / 2)),
        ((50, 40, 10, 30, 0), (50, 40, 30, 10, -math.pi / 2)),
        ((50, 40, 20, 20, 2 * math.pi / 3), (50, 40, 20, 20, math.pi / 6)),
    ],
)
def test_corners_in_any_order_give_one_box(drawn, wanted):
    orders = quad(*drawn)[list(permutations(range(4)))]
    assert min_area_rboxes(orders) == pytest.approx(np.tile(wanted, (24, 1)))
    assert shapely.area(shapely.polygons(untangled(orders))) == pytest.approx(drawn[2] * drawn[3])


def test_a_positive_angle_looks_clockwise_and_a_dented_quad_stays_as_drawn():
    assert rboxes_to_quads(torch.tensor([0, 0, 10, 0, 0.5]))[1].tolist() == pytest.approx(
        [5 * math.cos(0.5), 5 * math.sin(0.5)]
    )
    dented = np.array([[[0.0, 0], [5, 4], [10, 0], [5, 5]]])
    assert untangled(dented).tolist() == dented.tolist()


def test_any_quad_gets_its_smallest_rectangle():
    quads = np.random.default_rng(0).uniform(0, 100, (200, 4, 2))
    wanted = shapely.area(shapely.minimum_rotated_rectangle(shapely.multipoints(quads)))
    assert min_area_rboxes(quads)[:, 2:4].prod(axis=1) == pytest.approx(wanted, rel=1e-4)


def test_a_cut_box_keeps_its_angle_and_holds_what_shows():
    whole, window = quad(0, 50, 80, 10, 0.4), np.array([0.0, 0, 100, 100])
    cut, away = clip_to_window(np.array([whole, whole - 500]), window)
    assert min_area_rboxes(cut[None])[0, 2:] == pytest.approx([40 + 5 * math.tan(0.4), 10, 0.4])
    assert shapely.Polygon(cut).buffer(1e-6).contains(shapely.Polygon(whole) & shapely.box(*window))
    assert shapely.Polygon(away).area == 0


def test_both_codings_round_trip():
    rboxes, others = random_rboxes(500, 300), random_rboxes(500, 300, seed=1)
    rboxes[:3, 4] = torch.tensor([0, -math.pi / 2, math.pi / 4])
    midpoints = coding.encode_midpoints(rboxes, others[:, :4])
    assert midpoints[0, 4:].tolist() == pytest.approx([1, 1], abs=1e-4)  # α = W/2 and β = H/2
    refinements = coding.encode_refinements(rboxes, others, torch.zeros_like(others))
    assert refinements[:, 4].abs().max() * 0.1 <= math.pi / 4 + 1e-6
    # Corners within 0.1 px of each other count as level, which is all that the first can lose.
    assert rotated_iou(coding.decode_midpoints(midpoints, others[:, :4]), rboxes).min() > 0.95
    assert rotated_iou(coding.decode_midpoints(midpoints, others[:, :4]), rboxes).median() > 0.9999
    assert rotated_iou(coding.decode_refinements(refinements, others), rboxes).min() > 0.9999


def test_roi_align_at_angle_0_is_torchvisions_in_value_and_gradient():
    torch.manual_seed(0)
    maps = [torch.randn(2, 3, 64 // stride, 96 // stride, requires_grad=True) for stride in (4, 8)]
    rboxes = random_rboxes(40, 90) * torch.tensor([1, 1, 1, 1, 0])  # some reach far off the maps
    images, levels = torch.arange(40) % 2, torch.arange(40) // 20
    rois = torch.cat(
        [images[:, None], rboxes[:, :2] - rboxes[:, 2:4] / 2, rboxes[:, :2] + rboxes[:, 2:4] / 2], 1
    )
    wanted = torch.cat(
        [roi_align(maps[n], rois[levels == n], 7, 0.25 / 2**n, 2, aligned=True) for n in (0, 1)]
    )
    found = rotated_roi_align(maps, (4, 8), rboxes, images, levels, 7).permute(0, 3, 1, 2)
    assert torch.allclose(found, wanted, atol=1e-4)
    ours, theirs = (torch.autograd.grad(one.square().sum(), maps) for one in (found, wanted))
    assert all(torch.allclose(a, b, atol=1e-3) for a, b in zip(ours, theirs, strict=True))


def test_roi_align_samples_along_a_turned_box():
    ys, xs = torch.meshgrid(torch.arange(64) + 0.5, torch.arange(64) + 0.5, indexing="ij")
    zero, rbox = torch.zeros(1, dtype=torch.int64), torch.tensor([[30, 34, 28, 14, 0.6]])
    places = rotated_roi_align([torch.stack([xs, ys])[None]], [1], rbox, zero, zero, 7)[0]
    assert places[3, 6].tolist() == pytest.approx(
        [30 + 12 * math.cos(0.6), 34 + 12 * math.sin(0.6)]
    )
    assert places[6, 3].tolist() == pytest.approx([30 - 6 * math.sin(0.6), 34 + 6 * math.cos(0.6)])


@pytest.mark.parametrize("guess", [-3, 3])
@pytest.mark.parametrize("tilt", [-0.02, 0.02])
def test_a_diamond_is_turned_onto_a_square_the_way_that_was_guessed(guess, tilt):
    square, diamond = torch.tensor([[[0, 0, 9, 9, tilt]], [[0, 0, 9, 9, math.pi / 4]]])
    offsets = coding.encode_refinements(square, diamond, torch.tensor([[0, 0, 0, 0, guess]]))
    assert offsets[0, 4] * 0.1 == pytest.approx(math.copysign(math.pi / 4, guess) + tilt)
