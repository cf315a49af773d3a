"""Greedy non-maximum suppression, in a time that grows with the boxes and not with their pairs."""

from collections.abc import Callable

import torch
from torch import Tensor
from torchvision.ops import batched_nms, box_area

from kcfs.ops.rotated_iou import cores, reaching
from kcfs.ops.sweep import Sweep, paired_areas

# Given rows in pairs, the places of those pairs in which one box suppresses the other.
Clash = Callable[[Tensor, Tensor], Tensor]

_FEW_PAIRS = {"cpu": 5000**2, "cuda": 20_000**2}  # up to which trying them all is quicker
_PAIRS_PER_BOX, _SMALL_SWEEP = 8, 20_000


def upright_nms(boxes: Tensor, scores: Tensor, groups: Tensor, limit: float) -> Tensor:
    """The rows of `xyxy` boxes that torchvision's `batched_nms` keeps, best first."""
    if _are_few(groups):
        kept: Tensor = batched_nms(boxes, scores, groups, limit)
        return kept
    areas = box_area(boxes)
    # torchvision holds a 32-bit IoU against a 64-bit limit.
    rounded = torch.tensor(limit, dtype=boxes.dtype)
    exceeds = torch.ge if float(rounded) > limit else torch.gt

    def clash(first: Tensor, second: Tensor) -> Tensor:
        shared = paired_areas(boxes.index_select(0, first), boxes.index_select(0, second))
        union = areas.index_select(0, first) + areas.index_select(0, second) - shared
        return exceeds(shared / union, rounded).nonzero()[:, 0]

    # Two boxes with an IoU above t still overlap when both shrink to (1 - t) / (1 + t).
    rounding = 1e-5 * boxes.abs().amax(dim=1, keepdim=True)
    inset = ((boxes[:, 2:] - boxes[:, :2]) * (limit / (1 + limit)) - rounding).clamp(min=0)
    return _suppress(boxes + torch.cat([inset, -inset], dim=1), scores, groups, clash)


def rotated_nms(rboxes: Tensor, scores: Tensor, groups: Tensor, limit: float) -> Tensor:
    """The rows that no kept box of their group overlaps by more than `limit`, best first."""
    reach = reaching(rboxes, rboxes, limit)

    def clash(first: Tensor, second: Tensor) -> Tensor:
        places, ious = reach(first, second)
        return places[ious > limit]

    return _suppress(cores(rboxes, limit), scores, groups, clash)


def _are_few(groups: Tensor) -> bool:
    """Whether torchvision is quick: it tries all pairs of a group, and all boxes for each group."""
    most = _FEW_PAIRS.get(groups.device.type, _FEW_PAIRS["cpu"])
    if len(groups) ** 2 <= most:
        return True
    sizes = groups.unique(return_counts=True)[1]
    return int(sizes.square().sum()) + len(sizes) * len(groups) <= most


def _suppress(hulls: Tensor, scores: Tensor, groups: Tensor, clash: Clash) -> Tensor:
    """Only boxes whose `xyxy` hulls overlap can clash.

    Where boxes lie thick, the better half is settled first. What it keeps removes most of the
    rest, which are then never compared with each other.
    """

    def survivors(rows: Tensor) -> Tensor:
        sweep = Sweep(hulls[rows], None, (groups[rows],) * 2)
        if sweep.work() <= _PAIRS_PER_BOX * len(rows) + _SMALL_SWEEP:
            clashes = []
            for one, other in sweep:
                better, worse = one.minimum(other), one.maximum(other)
                clashes.append(torch.stack([better, worse])[:, clash(rows[better], rows[worse])])
            return rows[_greedy(len(rows), torch.cat(clashes, dim=1))]
        kept, rest = survivors(rows[: len(rows) // 2]), rows[len(rows) // 2 :]
        alive = torch.ones_like(rest, dtype=torch.bool)
        for better, worse in Sweep(hulls[kept], hulls[rest], (groups[kept], groups[rest])):
            alive[worse[clash(kept[better], rest[worse])]] = False
        return torch.cat([kept, survivors(rest[alive])])

    return survivors(scores.argsort(descending=True, stable=True))


def _greedy(count: int, clashes: Tensor) -> Tensor:
    """Which boxes are kept, given (2, N) pairs of a better and a worse one."""
    alive = bytearray([1]) * (count + 1)  # torch takes no empty buffer
    for better, worse in zip(*clashes[:, clashes[0].argsort()].tolist(), strict=True):
        if alive[better]:
            alive[worse] = 0
    return torch.frombuffer(alive, dtype=torch.bool)[:count].to(clashes.device)
