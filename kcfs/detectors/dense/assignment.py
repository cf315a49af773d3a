"""Task-aligned assignment (TOOD; Feng et al., 2021), among the cells around each object.

No shape depends on the labels' values, so a GPU never waits for the host, and the cost is in
proportion to the number of objects.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from kcfs.detectors.dense.coding import UPRIGHT, decode_boxes
from kcfs.detectors.dense.head import Dense
from kcfs.ops.iou_loss import iou
from kcfs.ops.rotated_iou import rotated_iou
from kcfs.structures.boxes import xyxy_to_cxcywh
from kcfs.structures.instances import Instances
from kcfs.structures.rboxes import rboxes_to_xyxy, rotate

_REACH = 2  # cells on each side of the one that holds an object's centre
_MIN_HALF_SIDE = 0.75  # in cells of the finest level, so that a thin object has candidates too


class Cells(NamedTuple):
    """Some cells for each of N objects."""

    slots: Tensor  # (N, K): the rows of the batch's flattened logits
    positions: Tensor  # (N, K, 2): column and row
    strides: Tensor  # (N, K, 1)

    def take(self, chosen: Tensor) -> "Cells":
        """The cells at (N, k) positions among each object's own."""
        objects = torch.arange(len(chosen), device=chosen.device)[:, None]
        return Cells(*(part[objects, chosen] for part in self))


def flatten(levels: Sequence[Tensor]) -> Tensor:
    """Joins (B, H, W, ...) levels into one table, with a row for each cell: level by level."""
    return torch.cat([level.flatten(0, 2) for level in levels])


def candidates(
    levels: Sequence[Tensor], strides: Sequence[int], labels: Instances
) -> tuple[Cells, Tensor]:
    """The cells around each label's centre on each level, and a mask of those that lie on it.

    The labels' boxes are `cxcywh`, or rboxes.
    """
    boxes = labels.boxes
    steps = torch.arange(-_REACH, _REACH + 1, device=boxes.device)
    offsets = torch.cartesian_prod(steps, steps)
    per_level = []
    start = 0
    for logits, stride in zip(levels, strides, strict=True):
        crops, rows, columns, _ = logits.shape
        positions = (boxes[:, None, :2] / stride).floor().long() + offsets
        column = positions[..., 0].clamp(0, columns - 1)
        row = positions[..., 1].clamp(0, rows - 1)
        exists = (column == positions[..., 0]) & (row == positions[..., 1])
        slots = start + (labels.images[:, None] * rows + row) * columns + column
        per_level.append((slots, positions, torch.full_like(slots, stride)[..., None], exists))
        start += crops * rows * columns
    *parts, exists = (torch.cat(part, dim=1) for part in zip(*per_level, strict=True))
    cells = Cells(*parts)
    away = in_frame_of((cells.positions + 0.5) * cells.strides, boxes[:, None]).abs()
    half_sides = (boxes[:, None, 2:4] / 2).clamp(min=_MIN_HALF_SIDE * min(strides))
    return cells, exists & (away <= half_sides).all(dim=2)


def in_frame_of(points: Tensor, boxes: Tensor) -> Tensor:
    """The offsets of (..., 2) points from the centres of boxes, along each box's own sides."""
    offsets = points - boxes[..., :2]
    if boxes.shape[-1] == 4:
        return offsets
    return torch.stack(rotate(offsets[..., 0], offsets[..., 1], -boxes[..., 4]), dim=-1)


@torch.no_grad()
def assign(
    levels: Sequence[Tensor],
    table: Tensor,
    head: Dense,
    labels: Instances,
    count: int,
    iou_power: float,
    score_power: float,
) -> tuple[Cells, Tensor]:
    """Chooses `count` cells for each label: those whose score and overlap are both highest.

    `table` holds the flattened `levels`. Returns the cells, and the (N, count) scores that they
    should give: 0 for a cell that is not used, and for the best its overlap.
    """
    cells, usable = candidates(levels, head.strides, labels)
    overlaps = _overlaps(table[:, : head.split][cells.slots], cells, head, labels)
    overlaps = overlaps.clamp(min=1e-3) * usable
    scores = table[cells.slots, head.split + labels.classes[:, None]].sigmoid().clamp(min=1e-6)
    alignment, chosen = (scores**score_power * overlaps**iou_power).topk(count, dim=1)
    cells = cells.take(chosen)
    overlaps = overlaps.gather(1, chosen)

    # A cell that several labels want goes to the one that its box overlaps most.
    best = table.new_zeros(len(table))
    best.scatter_reduce_(0, cells.slots.flatten(), overlaps.flatten(), "amax")
    won = overlaps == best[cells.slots]
    alignment = alignment * won
    relative = alignment / alignment.amax(dim=1, keepdim=True).clamp(min=1e-30)
    return cells, relative * (overlaps * won).amax(dim=1, keepdim=True)


def _overlaps(logits: Tensor, cells: Cells, head: Dense, labels: Instances) -> Tensor:
    """The exact IoU of each of N labels with the boxes of its (N, K, columns) logits."""
    boxes = decode_boxes(logits, *cells[1:], head.oriented)
    targets = labels.boxes[:, None]
    if not head.oriented:
        return iou(boxes, targets)
    pairs = (part.flatten(0, 1) for part in (boxes, targets.expand_as(boxes)))
    overlaps = rotated_iou(*pairs).view(boxes.shape[:2])
    if labels.no_angle is None:
        return overlaps
    upright = decode_boxes(logits[..., UPRIGHT], *cells[1:], False) if head.dual else bounds(boxes)
    return torch.where(labels.no_angle[:, None], iou(upright, bounds(targets)), overlaps)


def bounds(rboxes: Tensor) -> Tensor:
    """The `cxcywh` boxes that enclose rboxes."""
    return xyxy_to_cxcywh(rboxes_to_xyxy(rboxes))
