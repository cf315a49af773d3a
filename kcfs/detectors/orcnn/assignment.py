"""Which anchors and proposals learn from which label."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor
from torchvision.ops import box_area

from kcfs.geometry.pairs import touching_areas
from kcfs.geometry.rotated_iou import overlapping

BACKGROUND, IGNORED = -1, -2
_ANCHOR_POSITIVE, _ANCHOR_NEGATIVE = 0.7, 0.3
_APART = 8192.0  # pixels between the images of a batch, when they are laid in one column


def assign_anchors(
    anchors: Tensor, labels: Tensor, images: Tensor, batch: int, claim: float = 1
) -> Tensor:
    """(batch, anchors): a label's row, BACKGROUND or IGNORED. Both sets of boxes are `xyxy`.

    A label also gets the anchors that have the share `claim` of its best one's IoU, or a small or
    slim one would never be learned.
    """
    rows, columns, shared = touching_areas(anchors, labels)
    ious = shared / (box_area(anchors)[rows] + box_area(labels)[columns] - shared)
    near = (ious >= _ANCHOR_NEGATIVE).nonzero()[:, 0]
    rows, columns, ious = rows[near], columns[near], ious[near]
    slots = images[columns] * len(anchors) + rows
    claims = ious >= claim * _highest(columns, ious, len(labels))[columns] - 1e-6
    positive = claims | (ious >= _ANCHOR_POSITIVE)
    strengths, columns = (ious + claims)[positive], columns[positive]
    assigned = _strongest(slots[positive], columns, strengths, batch * len(anchors))
    assigned[slots[assigned[slots] == BACKGROUND]] = IGNORED
    return assigned.view(batch, -1)


def assign_proposals(
    proposals: Tensor, owners: Tensor, labels: Tensor, images: Tensor, least: float
) -> tuple[Tensor, Tensor]:
    """For each proposal the row of a label that it overlaps by `least`, and their IoU, or else
    BACKGROUND and 0. `owners` are the proposals' images.
    """

    def apart(rboxes: Tensor, places: Tensor) -> Tensor:
        return torch.cat(
            [rboxes[:, :1], rboxes[:, 1:2] + _APART * places[:, None], rboxes[:, 2:]], 1
        )

    rows, columns, ious = overlapping(apart(proposals, owners), apart(labels, images), least)
    return _strongest(rows, columns, ious, len(proposals)), _highest(rows, ious, len(proposals))


def sample(kinds: Sequence[Tensor], count: int, share: float, generator: Generator) -> Tensor:
    """Up to `count` random places from several masks: `share` from each, the rest from the last."""

    def some(wanted: Tensor, most: int) -> Tensor:
        rows = wanted.nonzero()[:, 0]
        return rows[torch.randperm(len(rows), generator=generator)[:most].to(rows.device)]

    first = torch.cat([some(kind, int(count * share)) for kind in kinds[:-1]])
    return torch.cat([first, some(kinds[-1], count - len(first))])


def _strongest(slots: Tensor, labels: Tensor, strengths: Tensor, count: int) -> Tensor:
    """For each slot the label of its strongest pair, or BACKGROUND."""
    best = strengths == _highest(slots, strengths, count)[slots]
    return slots.new_full((count,), BACKGROUND).scatter_reduce_(
        0, slots[best], labels[best], "amax"
    )


def _highest(groups: Tensor, values: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).scatter_reduce_(0, groups, values, "amax")
