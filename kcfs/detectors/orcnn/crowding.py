"""Telling when a view holds too many objects for its number of proposals."""

import torch
from torch import Tensor

from kcfs.geometry.nms import rotated_nms

_PROPOSALS_PER_OBJECT = 8  # with fewer, one object's proposals crowd out another's
_PLAUSIBLE = 0.25  # a young head gives any box up to this score: the share of objects it learns on
_SAME_OBJECT = 0.3  # IoU


def distinct_objects(table: Tensor) -> Tensor:
    """An rbox for each object in one view's (proposals, 5 + classes) output."""
    scores = table[:, 5:].amax(dim=1)
    rows = (scores > _PLAUSIBLE).nonzero()[:, 0]
    kept = rotated_nms(table[rows, :5], scores[rows], torch.zeros_like(rows), _SAME_OBJECT)
    return table[rows[kept], :5]


def shortfall(table: Tensor, min_score: float) -> float:
    """How many times its proposals a view needs for the objects seen so far: 1 if they suffice."""
    scores, room = table[:, 5:].amax(dim=1), len(table) / _PROPOSALS_PER_OBJECT
    if (scores > _PLAUSIBLE).sum() <= room or scores.max() <= min_score:
        return 1
    return max(len(distinct_objects(table.detach())) / room, 1)
