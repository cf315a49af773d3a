"""The IoU family for box regression.

Each function takes paired (..., 4) `cxcywh` boxes and gives one value a pair. The loss is 1 minus
that value.
"""

import math

import torch
from torch import Tensor

from kcfs.structures.boxes import cxcywh_to_xyxy

EPS = 1e-7
SHAPE_EXPONENT = 4  # θ of Eq. 18, which the paper leaves open


def iou(predicted: Tensor, target: Tensor) -> Tensor:
    """The plain IoU."""
    return _overlap(predicted, target)[0]


def siou(predicted: Tensor, target: Tensor) -> Tensor:
    """SIoU: the IoU minus a distance cost and a shape cost (KCFS §3.5, Eq. 14-19)."""
    iou, _, enclosing = _overlap(predicted, target)
    offset = target[..., :2] - predicted[..., :2]
    # Eq. 14 is sin 2α. In this form it has no arcsine, whose slope is infinite at 1.
    angle = 2 * (offset[..., 0] * offset[..., 1]).abs() / (offset.square().sum(-1) + EPS)
    distance = (1 - torch.exp((angle[..., None] - 2) * (offset / enclosing).square())).sum(-1)
    size = predicted[..., 2:]
    target_size = target[..., 2:]
    mismatch = (size - target_size).abs() / (torch.maximum(size, target_size) + EPS)
    shape = (1 - torch.exp(-mismatch)).pow(SHAPE_EXPONENT).sum(-1)
    return iou - (distance + shape) / 2


def ciou(predicted: Tensor, target: Tensor) -> Tensor:
    """CIoU, as in stock YOLOv5: the IoU minus the centre distance and the aspect mismatch."""
    iou, _, enclosing = _overlap(predicted, target)
    aspect = torch.atan2(predicted[..., 2], predicted[..., 3] + EPS)
    target_aspect = torch.atan2(target[..., 2], target[..., 3] + EPS)
    mismatch = 4 / math.pi**2 * (aspect - target_aspect).square()
    weight = (mismatch / (1 - iou + mismatch + EPS)).detach()
    return iou - _distance(predicted, target, enclosing) - weight * mismatch


def diou(predicted: Tensor, target: Tensor) -> Tensor:
    """DIoU: the IoU minus the normalized squared centre distance (Zheng et al., 2020)."""
    iou, _, enclosing = _overlap(predicted, target)
    return iou - _distance(predicted, target, enclosing)


def giou(predicted: Tensor, target: Tensor) -> Tensor:
    """GIoU: the IoU minus the fraction of the enclosing box that neither covers (KCFS Eq. 13)."""
    iou, union, enclosing = _overlap(predicted, target)
    return iou - 1 + union / (_area(enclosing) + EPS)


def _distance(first: Tensor, second: Tensor, enclosing: Tensor) -> Tensor:
    return (second[..., :2] - first[..., :2]).square().sum(-1) / enclosing.square().sum(-1)


def _overlap(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The IoU, the union's area, and the sides of the enclosing box."""
    a = cxcywh_to_xyxy(first)
    b = cxcywh_to_xyxy(second)
    inner = torch.maximum(a, b)
    outer = torch.minimum(a, b)
    overlap = _area((outer[..., 2:] - inner[..., :2]).clamp(min=0))
    union = _area(first[..., 2:]) + _area(second[..., 2:]) - overlap
    return overlap / (union + EPS), union, inner[..., 2:] - outer[..., :2] + EPS


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


BOX_MEASURES = {"giou": giou, "diou": diou, "ciou": ciou, "siou": siou}
