import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import (
    box_convert,
    complete_box_iou_loss,
    distance_box_iou_loss,
    generalized_box_iou_loss,
)

from kcfs.ops.iou_loss import BOX_MEASURES, ciou, siou
from kcfs.structures.boxes import cxcywh_to_xyxy
from tests.boxes import siou_loss_by_the_equations

BOXES = st.tuples(*[st.floats(0, 20)] * 2, *[st.floats(0.5, 20)] * 2)


@pytest.mark.parametrize(
    ("name", "loss"), [("giou", generalized_box_iou_loss), ("diou", distance_box_iou_loss)]
)
def test_box_losses_equal_torchvisions(name, loss):
    boxes = torch.rand(2, 200, 4, generator=torch.Generator().manual_seed(0)) * 10 + 0.5
    expected = loss(*box_convert(boxes, "cxcywh", "xyxy"))
    assert torch.allclose(1 - BOX_MEASURES[name](*boxes), expected, atol=1e-5)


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
