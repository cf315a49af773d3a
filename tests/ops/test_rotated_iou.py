"""Rotated IoU against shapely."""

import math

import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

from kcfs.ops.rotated_iou import rotated_iou
from tests.boxes import random_rboxes
from tests.polygons import iou, polygon

ANGLES = st.one_of(st.floats(-7, 7), st.sampled_from([0, math.pi / 2, math.pi / 4, -math.pi, 1e-7]))
PLACES = st.one_of(st.floats(-20, 20), st.integers(-3, 3))
SIDES = st.one_of(st.floats(0.1, 60), st.integers(0, 4))
RBOXES = st.tuples(PLACES, PLACES, SIDES, SIDES, ANGLES)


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


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("count", [0, 500, 20_000])  # the last takes several rounds
def test_arrays_and_tensors_have_the_same_iou(count, dtype):
    first, second = (random_rboxes(count, 30, seed).to(dtype) for seed in (0, 1))
    second[::7] = first[::7]
    second[::11, 3] = 0
    found = rotated_iou(first.numpy(), second.numpy())
    assert (found > 0).sum() >= count / 2
    torch.testing.assert_close(torch.from_numpy(found), rotated_iou(first, second))
