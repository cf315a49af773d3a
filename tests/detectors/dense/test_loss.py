import math
from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch

from kcfs.detectors.dense.assignment import assign, candidates, flatten
from kcfs.detectors.dense.detector import DenseDetector
from kcfs.detectors.dense.head import Dense, DualDense, OrientedDense
from kcfs.detectors.dense.loss import dense_loss
from kcfs.structures.instances import Batch, Instances
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from tests.polygons import polygon, quad

SETTINGS = load_recipe(TrainOptions(), DenseDetector).loss
STRIDES = [8, 16]
HEAD = Dense([8, 8], 2, strides=STRIDES)


def blank_levels(columns):
    return [torch.zeros(2, 64 // s, 64 // s, columns, requires_grad=True) for s in STRIDES]


def labels_of(boxes, classes, images):
    boxes = torch.tensor(np.array(boxes), dtype=torch.float32)
    return Instances(boxes, torch.tensor(classes).long(), images=torch.tensor(images).long())


def class_slopes(batch):
    """For each level, the (crops, rows, columns, classes) gradient of the loss."""
    levels = blank_levels(6)
    terms = dense_loss(levels, HEAD, batch, SETTINGS)
    return [level[..., 4:] for level in torch.autograd.grad(sum(terms.values()), levels)]


def test_the_candidates_are_the_cells_on_a_turned_box():
    rbox = (27, 37, 38, 15, 0.7)
    cells, usable = candidates(blank_levels(10), STRIDES, labels_of([rbox], [0], [1]))
    wanted = [
        start + (side + row) * side + column
        for start, side in ((0, 8), (128, 4))
        for row, column in np.ndindex(side, side)
        if shapely.contains_xy(polygon(*rbox), (column + 0.5) * 64 / side, (row + 0.5) * 64 / side)
    ]
    assert sorted(cells.slots[usable].tolist()) == wanted


@pytest.mark.parametrize("box", [(16, 24, 2, 2), (0.5, 63.5, 1, 1), (32, 32, 64, 1)])
def test_a_box_between_the_cells_or_in_a_corner_is_still_learned(box):
    levels = blank_levels(6)
    _, quality = assign(levels, flatten(levels), HEAD, labels_of([box], [0], [0]), 10, 6, 0.5)
    assert quality.max() > 0


def test_a_cell_serves_one_label_and_the_best_should_score_its_iou():
    levels = blank_levels(6)  # so each fine cell gives a 32 px square around its centre
    labels = labels_of([(28, 28, 32, 32), (36, 28, 32, 16)], [0, 1], [0, 0])
    cells, quality = assign(levels, flatten(levels), HEAD, labels, 10, 6, 0.5)
    first, second = (set(cells.slots[row][quality[row] > 0].tolist()) for row in (0, 1))
    assert first.isdisjoint(second)
    assert cells.slots[0, quality[0].argmax()] == 3 * 8 + 3
    assert quality[0].max() == pytest.approx(1)


def test_nothing_is_learned_of_a_class_that_a_crop_does_not_label():
    batch = Batch(torch.zeros(2), labels_of([(12, 12, 44, 44)], [1], [0]))
    wanted = class_slopes(batch)
    known = torch.tensor([[False, True], [True, True]])[:, None, None]
    for found, level in zip(
        class_slopes(replace(batch, labelled_classes=known)), wanted, strict=True
    ):
        assert (level[0, ..., 0] > 0).all()
        level[0, ..., 0] = 0
        assert torch.equal(found, level)


@pytest.mark.parametrize(("most", "lowered"), [(0.4, True), (0.6, False)])
def test_an_unlabelled_class_is_lowered_only_to_the_recipe_s_score(most, lowered):
    levels = blank_levels(6)  # so each score is 0.5
    known = torch.tensor([False, True]).expand(2, 1, 1, 2)
    batch = Batch(torch.zeros(2), labels_of([(12, 12, 44, 44)], [1], [0]), labelled_classes=known)
    terms = dense_loss(levels, HEAD, batch, replace(SETTINGS, unlabelled_score=most))
    assert (flatten(torch.autograd.grad(terms["cls"], levels))[:, 4].sign() == lowered).all()


def test_only_labels_are_learned_on_ignored_ground():
    ignored = torch.zeros(2, 64, 64, dtype=torch.bool)
    ignored[0] = True
    fine, _ = class_slopes(Batch(torch.zeros(2), labels_of([(12, 12, 44, 44)], [1], [0]), ignored))
    assert fine[0, 3, 3, 1] < 0
    assert not fine[0, ..., 0].any()
    assert not fine[0, 6:].any()
    assert (fine[1] > 0).all()


@pytest.mark.parametrize("kind", [Dense, OrientedDense])
def test_a_batch_without_labels_teaches_background(kind):
    levels = blank_levels(10 if kind.oriented else 6)
    labels = labels_of(np.zeros((0, 4, 2) if kind.oriented else (0, 4)), [], [])
    head = kind([8, 8], 2, strides=STRIDES)
    terms = dense_loss(levels, head, Batch(torch.zeros(2), labels), SETTINGS)
    assert terms["box"] == 0
    assert (torch.autograd.grad(sum(terms.values()), levels)[0][..., -2:] > 0).all()


def test_the_order_of_a_label_s_corners_does_not_matter():
    corners = quad(30, 30, 40, 12, math.pi / 3)
    head = OrientedDense([8, 8], 2, strides=STRIDES)
    losses = [
        dense_loss(
            blank_levels(10), head, Batch(torch.zeros(2), labels_of([one], [0], [0])), SETTINGS
        )
        for one in (corners, corners[::-1], np.roll(corners, 1, axis=0))
    ]
    for name in ("box", "cls", "angle"):
        values = [terms[name].item() for terms in losses]
        assert values == pytest.approx([values[0]] * 3, rel=1e-4)


@pytest.mark.parametrize("kind", [OrientedDense, DualDense])
@pytest.mark.parametrize("no_angle", [False, True])
def test_a_label_without_an_angle_teaches_none(kind, no_angle):
    head = kind([8, 8], 2, strides=STRIDES)
    levels = blank_levels(head.split + 2)
    labels = labels_of([quad(30, 30, 40, 24, 0)], [0], [0])
    batch = Batch(torch.zeros(2), replace(labels, no_angle=torch.tensor([no_angle])))
    loss = sum(dense_loss(levels, head, batch, SETTINGS).values())
    slopes = flatten(torch.autograd.grad(loss, levels))
    assert slopes[:, 4:8].any() != no_angle
    assert slopes[:, :4].any()
    assert slopes[:, head.split].min() < 0


@pytest.mark.parametrize(("short", "teaches"), [(10, True), (30, False)])
def test_the_box_around_a_turned_square_is_not_taken_for_its_upright_box(short, teaches):
    levels = blank_levels(14)
    batch = Batch(torch.zeros(2), labels_of([quad(30, 30, 30, short, math.pi / 4)], [0], [0]))
    terms = dense_loss(levels, DualDense([8, 8], 2, strides=STRIDES), batch, SETTINGS)
    assert flatten(torch.autograd.grad(terms["box"], levels))[:, 8:12].any() == teaches
