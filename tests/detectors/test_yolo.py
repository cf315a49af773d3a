import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import complete_box_iou_loss

import kcfs
from kcfs.detectors.yolo.anchors import best_possible_recall, kmeans_plus_plus, mean_iou
from kcfs.detectors.yolo.assignment import assign
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.ops.iou_loss import ciou, siou
from kcfs.structures.boxes import cxcywh_to_xyxy
from kcfs.structures.instances import Batch, Instances
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from tests.helpers import box_iou

BOXES = st.tuples(*[st.floats(0, 20)] * 2, *[st.floats(0.5, 20)] * 2)


def siou_loss_by_the_equations(a, b):
    """Eq. 14-19 as the paper writes them, arcsine included."""
    first, second = ([x - w / 2, y - h / 2, x + w / 2, y + h / 2] for x, y, w, h in (a, b))
    dx, dy = b[0] - a[0], b[1] - a[1]
    sine = min(abs(dy) / math.hypot(dx, dy), 1) if dx or dy else 0
    angle = 1 - 2 * math.sin(math.asin(sine) - math.pi / 4) ** 2
    enclosing = [max(first[i + 2], second[i + 2]) - min(first[i], second[i]) for i in (0, 1)]
    distance = sum(
        1 - math.exp(-(2 - angle) * (d / c) ** 2) for d, c in zip((dx, dy), enclosing, strict=True)
    )
    shape = sum((1 - math.exp(-abs(a[i] - b[i]) / max(a[i], b[i]))) ** 4 for i in (2, 3))
    return 1 - box_iou(first, second) + (distance + shape) / 2


@given(BOXES, BOXES)
def test_siou_follows_its_equations(a, b):
    loss = 1 - siou(torch.tensor(a).double(), torch.tensor(b).double())
    assert loss.item() == pytest.approx(siou_loss_by_the_equations(a, b), abs=1e-5)


def test_siou_of_a_worked_example():
    # At 45°, Λ = 1. The enclosing box is 3×3, the shapes agree, and IoU is 1/7.
    expected = 1 / 7 - (1 - math.exp(-1 / 9))
    assert siou(torch.tensor([0.0, 0, 2, 2]), torch.tensor([1.0, 1, 2, 2])).item() == pytest.approx(
        expected, abs=1e-6
    )


@given(BOXES, BOXES)
def test_ciou_agrees_with_torchvision(a, b):
    a, b = torch.tensor(a), torch.tensor(b)
    expected = complete_box_iou_loss(cxcywh_to_xyxy(a), cxcywh_to_xyxy(b)).item()
    assert 1 - ciou(a, b).item() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("measure", [siou, ciou])
@pytest.mark.parametrize(
    "box", [[5, 5, 2, 4], [5, 5, 6, 1], [5, 9, 2, 4], [900, 900, 1, 1], [5, 5, 0, 0]]
)
def test_values_and_gradients_stay_finite(measure, box):
    predicted = torch.tensor(box, dtype=torch.float32, requires_grad=True)
    value = measure(predicted, torch.tensor([5.0, 5, 2, 4]))
    value.backward()
    assert value.isfinite()
    assert predicted.grad.isfinite().all()


@pytest.mark.parametrize(
    ("centre", "cells"),
    [
        ((3.2, 4.8), {(3, 4), (2, 4), (3, 5)}),
        ((0.2, 7.8), {(0, 7)}),
        ((3.5, 1.1), {(3, 1), (3, 0)}),
    ],
)
def test_a_label_takes_its_cell_and_the_nearer_neighbours(centre, cells):
    found = assign(torch.tensor([[*centre, 2, 2]]), torch.tensor([[1.0, 7.9], [1, 8.1]]), 8, 8, 4.0)
    assert set(map(tuple, found.cells[0, found.matched[0, :, 0], 0].tolist())) == cells
    assert not found.matched[..., 1].any()


def test_loss_terms_of_a_blank_head_follow_from_the_gains():
    model, recipe = (
        kcfs.build("yolov5n.yaml", nc=8),
        load_recipe(TrainOptions(hyp="paper"), YoloDetector),
    )
    for parameter in model.head.parameters():
        parameter.data.zero_()
    # Only P5's largest anchor, 373×326, is within a factor of 4 of this box.
    labels = Instances(
        torch.tensor([[-452.0, -452, 548, 548]]), torch.tensor([2]), images=torch.tensor([0])
    )
    terms = model.loss(Batch(torch.rand(1, 3, 64, 64), labels), recipe.loss)
    assert terms["obj"].item() == pytest.approx(math.log(2) * (4 + 1 + 0.4) * (64 / 640) ** 2)
    assert terms["cls"].item() == pytest.approx(math.log(2) * 0.5 * 8 / 80)
    box = siou_loss_by_the_equations((48, 48, 373, 326), (48, 48, 1000, 1000))
    assert terms["box"].item() == pytest.approx(0.05 * box, rel=1e-4)


@pytest.mark.parametrize("objects", [0, 2000])
def test_the_loss_takes_no_labels_or_thousands(objects):
    corners = torch.rand(objects, 2) * 56
    zeros = torch.zeros(objects, dtype=torch.long)
    labels = Instances(torch.cat([corners, corners + 8], 1), zeros, images=zeros)
    terms = kcfs.build("kcfs-n.yaml").loss(
        Batch(torch.rand(1, 3, 64, 64), labels), load_recipe(TrainOptions(), YoloDetector).loss
    )
    assert sum(terms.values()).isfinite()
    assert (terms["box"] > 0) == (objects > 0)


def test_anchors_find_known_clusters_and_repeat_with_their_seed():
    truth = np.array([[8.0, 8], [10, 40], [90, 30], [200, 220]])
    sizes = truth.repeat([600, 300, 300, 200], axis=0)
    anchors = kmeans_plus_plus(sizes, 4, seed=1)
    assert anchors == pytest.approx(truth, rel=0.05)
    assert np.array_equal(anchors, kmeans_plus_plus(sizes, 4, seed=1))


@pytest.mark.parametrize(
    "sizes", [[[30, 30]] * 100, [[5, 9], [20, 20], [40, 10], [90, 90], [300, 100]]]
)
def test_few_or_equal_boxes_give_usable_anchors(sizes):
    sizes = np.array(sizes, float)
    anchors = kmeans_plus_plus(sizes, 12, seed=0)
    assert anchors.shape == (12, 2)
    assert best_possible_recall(sizes, anchors, 4) == 1
    assert mean_iou(sizes, anchors) > 0.85


def test_a_rare_size_gets_an_anchor():
    sizes = np.array([[8.0, 8], [10, 40], [400, 300], [300, 6]]).repeat([3000, 300, 6, 6], axis=0)
    assert best_possible_recall(sizes, kmeans_plus_plus(sizes, 6, seed=1), 4) == 1
