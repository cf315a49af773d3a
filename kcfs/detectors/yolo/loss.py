"""YOLOv5's objectness and class losses, with SIoU for boxes (KCFS §3.5)."""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from kcfs.detectors.base import LossSettings
from kcfs.detectors.ignore import IgnoredGround
from kcfs.detectors.yolo.anchors import ANCHOR_METHODS
from kcfs.detectors.yolo.assignment import assign
from kcfs.detectors.yolo.decoding import CLASSES, OBJECTNESS, decode_boxes
from kcfs.detectors.yolo.head import Detect
from kcfs.ops.iou_loss import BOX_MEASURES
from kcfs.structures.boxes import xyxy_to_cxcywh
from kcfs.structures.instances import Batch, Instances
from kcfs.support.value_checks import Amount, one_of

# The weights of the objectness term on each level, finest first.
_THREE_LEVEL_BALANCE = (4.0, 1.0, 0.4)
_BALANCE = (4.0, 1.0, 0.25, 0.06, 0.02)


@dataclass(frozen=True, kw_only=True)
class YoloLossSettings(LossSettings):
    """The recipe's keys for YOLOv5's loss. data/hyps/default.yaml explains each."""

    box_loss: Annotated[str, one_of(BOX_MEASURES)]
    obj_pw: Amount
    cls_pw: Amount
    fl_gamma: Amount
    anchor_t: Annotated[float, Field(ge=1.1, le=100)]
    anchor_method: Annotated[str, one_of(ANCHOR_METHODS)]


def yolo_loss(
    levels: list[Tensor], head: Detect, batch: Batch, settings: YoloLossSettings
) -> dict[str, Tensor]:
    """The box, objectness and class terms, summed over levels and scaled by their gains."""
    labels = batch.instances
    boxes = xyxy_to_cxcywh(labels.boxes)
    balance = _THREE_LEVEL_BALANCE if len(levels) == 3 else _BALANCE
    ground = None if batch.ignored is None else IgnoredGround(batch.ignored)
    box, objectness, classes = boxes.new_zeros(3)
    for logits, anchors, stride in zip(levels, head.anchors, head.strides, strict=True):
        ignored = ground.cells(logits.shape[1], logits.shape[2], stride) if ground else None
        terms = _level_loss(logits, anchors, boxes / stride, ignored, labels, settings)
        rank = min(sorted(head.strides).index(stride), len(balance) - 1)
        box = box + terms[0]
        objectness = objectness + terms[1] * balance[rank]
        classes = classes + terms[2]
    pixels = levels[0].shape[1] * levels[0].shape[2] * head.strides[0] ** 2
    per_level = 3 / len(levels)
    return {
        "box": box * settings.box * per_level,
        "obj": objectness * settings.obj * per_level * pixels / 640**2,
        "cls": classes * settings.cls * per_level * head.classes / 80,
    }


def _level_loss(
    logits: Tensor,
    anchors: Tensor,
    boxes: Tensor,
    ignored: Tensor | None,
    labels: Instances,
    settings: YoloLossSettings,
) -> tuple[Tensor, Tensor, Tensor]:
    """One level's unweighted box, objectness and class terms. `boxes` are `cxcywh` in cells."""
    _, rows, columns, per_cell, width = logits.shape
    cells, matched = assign(boxes, anchors, rows, columns, settings.anchor_t)
    column, row = cells.unbind(dim=3)
    cell = (labels.images[:, None, None] * rows + row) * columns + column
    slots = (cell * per_cell + torch.arange(per_cell, device=logits.device)).flatten()
    flat = logits.reshape(-1, width)
    selected = flat.index_select(0, slots).view(-1, 3, per_cell, width).float()
    weights = matched / matched.sum().clamp(min=1)

    predicted = decode_boxes(selected, cells, anchors)
    quality = BOX_MEASURES[settings.box_loss](predicted, boxes[:, None, None])
    box = ((1 - quality) * weights).sum()

    # Where labels share a slot the best fit wins, which keeps training repeatable.
    targets = boxes.new_zeros(len(flat))
    targets.scatter_reduce_(0, slots, (quality.detach() * matched).flatten(), "amax")
    objectness = _bce(flat[:, OBJECTNESS].float(), targets, settings.obj_pw, settings.fl_gamma)
    if ignored is not None:
        # The mean still counts these slots, so that the others weigh the same in every batch.
        masked = ignored.reshape(-1, 1) & (targets.view(-1, per_cell) == 0)
        objectness = objectness.masked_fill(masked.flatten(), 0)

    class_logits = selected[..., CLASSES]
    class_count = class_logits.shape[-1]
    if class_count == 1:
        return box, objectness.mean(), box.new_zeros(())
    one_hot = labels.classes[:, None, None, None] == torch.arange(class_count, device=flat.device)
    smoothed = one_hot * (1.0 - settings.label_smoothing) + settings.label_smoothing / 2
    class_targets = smoothed.expand_as(class_logits)
    classes = _bce(class_logits, class_targets, settings.cls_pw, settings.fl_gamma)
    return box, objectness.mean(), (classes.mean(dim=-1) * weights).sum()


def _bce(logits: Tensor, targets: Tensor, positive_weight: float, gamma: float) -> Tensor:
    """Binary cross-entropy; a `gamma` above 0 makes it the focal loss, with α = 0.25."""
    weight = None if positive_weight == 1 else logits.new_full((), positive_weight)
    loss = binary_cross_entropy_with_logits(logits, targets, pos_weight=weight, reduction="none")
    if gamma == 0:
        return loss
    error = torch.lerp(logits.sigmoid(), (-logits).sigmoid(), targets).clamp(min=1e-12)
    return loss * (0.75 - 0.5 * targets) * error.pow(gamma)
