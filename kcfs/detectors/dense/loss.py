"""The dense head's loss: scores that tell a box's quality, an IoU loss, and an angle loss."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from kcfs.detectors.base import LossSettings
from kcfs.detectors.dense.assignment import Cells, assign, bounds, flatten, in_frame_of
from kcfs.detectors.dense.coding import (
    ANGLE_COLUMNS,
    BOX_COLUMNS,
    UPRIGHT,
    decode_angles,
    decode_boxes,
    encode_angles,
)
from kcfs.detectors.dense.head import Dense
from kcfs.detectors.ignore import IgnoredGround
from kcfs.ops.iou_loss import BOX_MEASURES
from kcfs.structures.boxes import xyxy_to_cxcywh
from kcfs.structures.instances import Batch, Instances
from kcfs.structures.rboxes import normalize_rboxes, rboxes_along_first_edge
from kcfs.support.value_checks import Amount, Share, Whole, one_of

_MAX_ASPECT = 9  # beyond which a thinner box's angle counts for no more
_SECOND_BOX = 0.5  # the weight of the kind of box that a label only implies
_LEAST_REACH = 0.85  # of an object, as a share of the ellipse in its oriented box
_OBLONG = 1.5
_FILLED = 0.75


@dataclass(frozen=True, kw_only=True)
class DenseLossSettings(LossSettings):
    """The recipe's keys for the dense head's loss. data/hyps/default.yaml explains each."""

    box_loss: Annotated[str, one_of(BOX_MEASURES)]
    angle: Amount
    topk: Annotated[Whole, Field(ge=1, le=25)]
    iou_power: Annotated[Amount, Field(ge=0.1, le=8)]
    score_power: Annotated[Amount, Field(le=1)]
    crowding: Share
    unlabelled_score: Annotated[Amount, Field(ge=0.01, le=1)]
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
        levels, table, head, labels, settings.topk, settings.iou_power, settings.score_power
    )
    label_weights = _label_weights(labels, len(batch.images), head.classes, settings.crowding)
    weights = quality * label_weights[:, None]
    total = weights.sum().clamp(min=1)

    split = head.split
    selected = table.index_select(0, cells.slots.flatten()).view(*quality.shape, table.shape[1])
    entries = cells.slots * head.classes + labels.classes[:, None]
    targets = _scatter(table[:, split:], entries, quality * (1 - settings.label_smoothing))
    positives = _scatter(targets, entries, (quality > 0) * label_weights[:, None])
    background = _known_ground(levels, head, batch)
    labelled: Tensor | float = 1.0
    if batch.labelled_classes is not None:
        labelled = flatten([_resized(batch.labelled_classes, *one.shape[1:3]) for one in levels])
    entry_weights = torch.where(positives > 0, positives, background * labelled)
    classes = _quality_loss(table[:, split:], targets, settings.fl_gamma) * entry_weights
    if batch.labelled_classes is not None and settings.unlabelled_score < 1:
        excess = _excess_loss(table[:, split:], settings.unlabelled_score)
        classes = classes + excess * background * (entry_weights == 0)
    boxes = labels.boxes[:, None]
    box = _box_loss(selected, cells, boxes, settings.box_loss)
    angled = 1.0 if labels.no_angle is None else (~labels.no_angle[:, None]).float()
    if labels.no_angle is not None and head.oriented:
        box = angled * box + (1 - angled) * _bounds_loss(selected, cells, bounds(boxes))
    if head.dual:
        upright = _box_loss(selected[..., UPRIGHT], cells, bounds(boxes), settings.box_loss)
        box = box + upright * (1 - angled + angled * _SECOND_BOX * _fills_its_bounds(boxes))
    terms = {"box": settings.box * (box * weights).sum(), "cls": settings.cls * classes.sum()}
    if head.oriented:
        angle = _angle_loss(selected[..., BOX_COLUMNS:][..., :ANGLE_COLUMNS], boxes)
        terms["angle"] = settings.angle * (angle * angled * weights).sum()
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


def _known_ground(levels: list[Tensor], head: Dense, batch: Batch) -> Tensor:
    """A (cells, 1) table: 0 on ignored ground, and 1 elsewhere."""
    ground = None if batch.ignored is None else IgnoredGround(batch.ignored)
    known = []
    for logits, stride in zip(levels, head.strides, strict=True):
        mask = logits.new_ones((*logits.shape[:3], 1), dtype=torch.bool)
        if ground:
            mask = ~ground.cells(logits.shape[1], logits.shape[2], stride)[..., None]
        known.append(mask)
    return flatten(known).float()


def _resized(maps: Tensor, rows: int, columns: int) -> Tensor:
    """(B, H, W, classes) maps, read at the centres of another grid's cells."""
    down, across = (
        (2 * torch.arange(new, device=maps.device) + 1) * old // (2 * new)
        for old, new in zip(maps.shape[1:3], (rows, columns), strict=True)
    )
    return maps[:, down[:, None], across]


def _quality_loss(logits: Tensor, targets: Tensor, gamma: float) -> Tensor:
    """Binary cross-entropy; a `gamma` above 0 makes it the quality focal loss (Li et al., 2020)."""
    loss = binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return loss * (logits.sigmoid() - targets).abs().clamp(min=1e-12) ** gamma if gamma else loss


def _excess_loss(logits: Tensor, score: float) -> Tensor:
    """Grows as cross-entropy does once a logit gives more than `score`, and is 0 below that."""
    return score * (1 - score) / 2 * (logits - math.log(score / (1 - score))).relu() ** 2


def _box_loss(logits: Tensor, cells: Cells, targets: Tensor, measure: str) -> Tensor:
    """The IoU loss of each box as if it had its target's angle, which has a term of its own."""
    boxes = decode_boxes(logits, cells.positions, cells.strides, oriented=False)
    aligned = torch.cat([in_frame_of(boxes[..., :2], targets), boxes[..., 2:]], dim=-1)
    return 1 - BOX_MEASURES[measure](aligned, pad(targets[..., 2:4], (2, 0)))


def _bounds_loss(logits: Tensor, cells: Cells, upright: Tensor) -> Tensor:
    """What an upright label says of an oriented box: its centre, and limits to its sides.

    The object lies within the oriented box, and reaches about as far as the ellipse in it. The
    angle is taken as it is, so it learns nothing.
    """
    boxes = decode_boxes(logits, cells.positions, cells.strides, oriented=False)
    angle = decode_angles(logits[..., BOX_COLUMNS:].detach())
    along = torch.stack([angle.cos(), angle.sin()], dim=-1).abs()
    reaches = torch.stack([boxes[..., 2:3] * along, boxes[..., 3:] * along.flip(-1)])
    sides = upright[..., 2:].clamp(min=1)
    too_small = (sides / reaches.sum(dim=0)).log().relu()
    too_large = (_LEAST_REACH * reaches.norm(dim=0) / sides).log().relu()
    off_centre = (boxes[..., :2] - upright[..., :2]).abs() / sides
    return _SECOND_BOX * (too_small + too_large + off_centre).mean(dim=-1)


def _fills_its_bounds(rboxes: Tensor) -> Tensor:
    """Whether the box around an rbox is its object's upright box too, unlike a turned plane's."""
    long, short = rboxes[..., 2], rboxes[..., 3]
    return (long > _OBLONG * short) | (
        long * short > _FILLED * bounds(rboxes)[..., 2:].prod(dim=-1)
    )


def _angle_loss(vectors: Tensor, rboxes: Tensor) -> Tensor:
    """The L1 error of the angle vectors. It counts more for a thin box, as its IoU suffers more."""
    aspect = (rboxes[..., 2] / rboxes[..., 3]).clamp(max=_MAX_ASPECT)
    return (vectors - encode_angles(rboxes)).abs().mean(dim=-1) * aspect.sqrt()
