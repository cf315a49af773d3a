"""Which anchors and proposals learn from which label."""

import torch
from torch import Generator, Tensor
from torchvision.ops import box_area

from kcfs.ops.rotated_iou import overlapping
from kcfs.ops.sweep import touching_pairs
from kcfs.structures.arrays import take
from kcfs.structures.boxes import shared_areas

BACKGROUND = -1
IGNORED = -2
_ANCHOR_POSITIVE = 0.7
_ANCHOR_NEGATIVE = 0.3
_PROPOSAL_POSITIVE = 0.5
_APART = 8192.0  # pixels between the images of a batch, when they are laid in one column


def assign_anchors(anchors: Tensor, labels: Tensor, images: Tensor, batch: int) -> Tensor:
    """(batch, anchors): a label's row, BACKGROUND or IGNORED. Both sets of boxes are `xyxy`."""
    rows, columns = touching_pairs(anchors, labels)
    shared = shared_areas(take(anchors, rows), take(labels, columns))
    ious = shared / (box_area(anchors)[rows] + box_area(labels)[columns] - shared)
    near = (ious >= _ANCHOR_NEGATIVE).nonzero()[:, 0]
    rows = rows[near]
    columns = columns[near]
    ious = ious[near]
    slots = images[columns] * len(anchors) + rows
    # Each label also claims its best anchors, or a small or slim one would never be learned.
    claims = ious >= _highest(columns, ious, len(labels))[columns] - 1e-6
    positive = claims | (ious >= _ANCHOR_POSITIVE)
    strengths = (ious + claims)[positive]
    columns = columns[positive]
    assigned = _strongest(slots[positive], columns, strengths, batch * len(anchors))
    assigned[slots[assigned[slots] == BACKGROUND]] = IGNORED
    return assigned.view(batch, -1)


def assign_proposals(proposals: Tensor, owners: Tensor, labels: Tensor, images: Tensor) -> Tensor:
    """A label's row or BACKGROUND for each proposal. `owners` are the proposals' images."""

    def apart(rboxes: Tensor, places: Tensor) -> Tensor:
        return torch.cat(
            [rboxes[:, :1], rboxes[:, 1:2] + _APART * places[:, None], rboxes[:, 2:]], 1
        )

    rows, columns, ious = overlapping(
        apart(proposals, owners), apart(labels, images), _PROPOSAL_POSITIVE
    )
    return _strongest(rows, columns, ious, len(proposals))


def subsample_labels(
    assigned: Tensor, count: int, positive_share: float, generator: Generator
) -> Tensor:
    """Up to `count` random places of one image that are not ignored."""

    def some(wanted: Tensor, most: int) -> Tensor:
        rows = wanted.nonzero()[:, 0]
        return rows[torch.randperm(len(rows), generator=generator)[:most].to(rows.device)]

    positives = some(assigned >= 0, int(count * positive_share))
    return torch.cat([positives, some(assigned == BACKGROUND, count - len(positives))])


def _strongest(slots: Tensor, labels: Tensor, strengths: Tensor, count: int) -> Tensor:
    """For each slot the label of its strongest pair, or BACKGROUND."""
    best = strengths == _highest(slots, strengths, count)[slots]
    return slots.new_full((count,), BACKGROUND).scatter_reduce_(
        0, slots[best], labels[best], "amax"
    )


def _highest(groups: Tensor, values: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).scatter_reduce_(0, groups, values, "amax")
