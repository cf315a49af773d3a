"""The dense head's loss: scores that tell a box's quality, an IoU loss, and an angle loss."""

from dataclasses import dataclass, replace
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from kcfs.detectors.base import LossSettings
from kcfs.detectors.dense.assignment import Cells, assign, flatten, in_frame_of
from kcfs.detectors.dense.coding import BOX_COLUMNS, box_columns, decode_boxes, encode_angles
from kcfs.detectors.dense.head import Dense
from kcfs.detectors.ignore import IgnoredGround
from kcfs.ops.iou_loss import BOX_MEASURES
from kcfs.structures.boxes import xyxy_to_cxcywh
from kcfs.structures.instances import Batch, Instances
from kcfs.structures.rboxes import normalize_rboxes, rboxes_along_first_edge
from kcfs.support.value_checks import Amount, Share, Whole, one_of

_MAX_ASPECT = 9  # beyond which a thinner box's angle counts for no more


@dataclass(frozen=True, kw_only=True)
class DenseLossSettings(LossSettings):
    """The recipe's keys for the dense head's loss. data/hyps/default.yaml explains each."""

    box_loss: Annotated[str, one_of(BOX_MEASURES)]
    angle: Amount
    topk: Annotated[Whole, Field(ge=1, le=25)]
    iou_power: Annotated[Amount, Field(ge=0.1, le=8)]
    score_power: Annotated[Amount, Field(le=1)]
    crowding: Share
    fl_gamma: Amount


def dense_loss(
    levels: list[Tensor], head: Dense, batch: Batch, settings: DenseLossSettings
) -> dict[str, Tensor]:
    """The weighted `box` and `cls` terms, and `angle` for oriented boxes."""
    boxes = batch.instances.boxes
    if head.oriented:
        boxes = normalize_rboxes(rboxes_along_first_edge(boxes))
    labels = replace(batch.instances, boxes=boxes if head.oriented else xyxy_to_cxcywh(boxes))
    table = flatten(levels).float()
    cells, quality = assign(
        levels, table, head.strides, labels, settings.topk, settings.iou_power, settings.score_power
    )
    label_weights = _label_weights(labels, len(batch.images), head.classes, settings.crowding)
    weights = quality * label_weights[:, None]
    total = weights.sum().clamp(min=1)

    split = box_columns(head.oriented)
    selected = table.index_select(0, cells.slots.flatten()).view(*quality.shape, table.shape[1])
    entries = cells.slots * head.classes + labels.classes[:, None]
    targets = _scatter(table[:, split:], entries, quality * (1 - settings.label_smoothing))
    positives = _scatter(targets, entries, (quality > 0) * label_weights[:, None])
    entry_weights = torch.where(positives > 0, positives, _is_background(levels, head, batch))
    classes = _quality_loss(table[:, split:], targets, settings.fl_gamma) * entry_weights
    box = _box_loss(selected, cells, labels.boxes[:, None], settings.box_loss) * weights
    terms = {"box": settings.box * box.sum(), "cls": settings.cls * classes.sum()}
    if head.oriented:
        angle = _angle_loss(selected[..., BOX_COLUMNS:split], labels.boxes[:, None]) * weights
        terms["angle"] = settings.angle * angle.sum()
    return {name: term / total for name, term in terms.items()}


def _label_weights(labels: Instances, crops: int, classes: int, power: float) -> Tensor:
    """Less weight for a class's labels the more a crop has, or a car park drowns a pitch."""
    groups = labels.images * classes + labels.classes
    counts = labels.boxes.new_zeros(crops * classes)
    counts.index_add_(0, groups, labels.boxes.new_ones(len(groups)))
    return counts[groups] ** -power


def _scatter(like: Tensor, entries: Tensor, values: Tensor) -> Tensor:
    """A table of zeros, with `values` at its flat `entries`. Of several, the largest wins."""
    flat = like.new_zeros(like.numel())
    return flat.scatter_reduce_(0, entries.flatten(), values.flatten(), "amax").view(like.shape)


def _is_background(levels: list[Tensor], head: Dense, batch: Batch) -> Tensor:
    """A (cells, classes) table: 1 where a class is known to be absent unless it is labelled."""
    ground = None if batch.ignored is None else IgnoredGround(batch.ignored)
    known = []
    for logits, stride in zip(levels, head.strides, strict=True):
        mask = logits.new_ones((*logits.shape[:3], 1), dtype=torch.bool)
        if ground:
            mask = ~ground.cells(logits.shape[1], logits.shape[2], stride)[..., None]
        if batch.labelled_classes is not None:
            mask = mask & batch.labelled_classes[:, None, None]
        known.append(mask)
    return flatten(known).float()


def _quality_loss(logits: Tensor, targets: Tensor, gamma: float) -> Tensor:
    """Binary cross-entropy; a `gamma` above 0 makes it the quality focal loss (Li et al., 2020)."""
    loss = binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return loss * (logits.sigmoid() - targets).abs().clamp(min=1e-12) ** gamma if gamma else loss


def _box_loss(logits: Tensor, cells: Cells, targets: Tensor, measure: str) -> Tensor:
    """The IoU loss of each box as if it had its target's angle, which has a term of its own."""
    boxes = decode_boxes(logits, cells.positions, cells.strides, oriented=False)
    aligned = torch.cat([in_frame_of(boxes[..., :2], targets), boxes[..., 2:]], dim=-1)
    return 1 - BOX_MEASURES[measure](aligned, pad(targets[..., 2:4], (2, 0)))


def _angle_loss(vectors: Tensor, rboxes: Tensor) -> Tensor:
    """The L1 error of the angle vectors. It counts more for a thin box, as its IoU suffers more."""
    aspect = (rboxes[..., 2] / rboxes[..., 3]).clamp(max=_MAX_ASPECT)
    return (vectors - encode_angles(rboxes)).abs().mean(dim=-1) * aspect.sqrt()
