"""Greedy non-maximum suppression, in a time that grows with the boxes and not with their pairs."""

from collections.abc import Callable

import numpy as np
from array_api_compat import array_namespace

from kcfs.ops.rotated_iou import cores, iou_filter
from kcfs.ops.sweep import Sweep
from kcfs.structures.arrays import Array, Flags, Ints, take, to_numpy, true_rows
from kcfs.structures.boxes import shared_areas

# Given rows in pairs, the places of those pairs in which one box suppresses the other.
Clash = Callable[[Array, Array], Array]

_FEW_PAIRS = {"cpu": 5000**2, "cuda": 20_000**2}  # up to which trying them all is quicker
_PAIRS_PER_BOX = 8
_SMALL_SWEEP = 20_000


def upright_nms(boxes: Array, scores: Array, groups: Array, max_iou: float) -> Array:
    """The rows of `xyxy` boxes that torchvision's `batched_nms` keeps, best first."""
    if not isinstance(boxes, np.ndarray) and _are_few(groups):
        from torchvision.ops import batched_nms  # only tensors need it

        return batched_nms(boxes, scores, groups, max_iou)
    xp = array_namespace(boxes)
    sides = boxes[:, 2:] - boxes[:, :2]
    areas = sides[:, 0] * sides[:, 1]
    # torchvision holds a 32-bit IoU against a 64-bit limit.
    rounded = float(xp.asarray(max_iou, dtype=boxes.dtype))

    def clash(first: Array, second: Array) -> Array:
        shared = shared_areas(take(boxes, first), take(boxes, second))
        ious = shared / (take(areas, first) + take(areas, second) - shared)
        return true_rows(ious >= rounded if rounded > max_iou else ious > rounded)

    # Two boxes with an IoU above t still overlap when both shrink to (1 - t) / (1 + t).
    rounding = 1e-5 * xp.max(abs(boxes), axis=1, keepdims=True)
    inset = (sides * (max_iou / (1 + max_iou)) - rounding).clip(min=0)
    return _suppress(boxes + xp.concat([inset, -inset], axis=1), scores, groups, clash)


def rotated_nms(rboxes: Array, scores: Array, groups: Array, max_iou: float) -> Array:
    """The rows that no kept box of their group overlaps by more than `max_iou`, best first."""
    reaches = iou_filter(rboxes, rboxes, max_iou)

    def clash(first: Array, second: Array) -> Array:
        places, ious = reaches(first, second)
        return places[ious > max_iou]

    return _suppress(cores(rboxes, max_iou), scores, groups, clash)


def _are_few(groups: Array) -> bool:
    """Whether torchvision is quick: it tries all pairs of a group, and all boxes for each group."""
    most = _FEW_PAIRS.get(groups.device.type, _FEW_PAIRS["cpu"])
    if len(groups) ** 2 <= most:
        return True
    sizes = groups.unique(return_counts=True)[1]
    return int(sizes.square().sum()) + len(sizes) * len(groups) <= most


def _suppress(hulls: Array, scores: Array, groups: Array, clash: Clash) -> Array:
    """Greedy NMS, in which only boxes whose `xyxy` hulls overlap can clash.

    Where boxes lie thick, the better half is settled first. What it keeps removes most of the
    rest, which are then never compared with each other.
    """
    xp = array_namespace(hulls)

    def survivors(rows: Array) -> Array:
        sweep = Sweep(take(hulls, rows), None, (groups[rows],) * 2)
        if sweep.work() <= _PAIRS_PER_BOX * len(rows) + _SMALL_SWEEP:
            clashes = []
            for one, other in sweep:
                better = xp.minimum(one, other)
                worse = xp.maximum(one, other)
                clashes.append(xp.stack([better, worse])[:, clash(rows[better], rows[worse])])
            alive = _greedy(len(rows), to_numpy(xp.concat(clashes, axis=1)))
            return rows[xp.asarray(alive, device=rows.device)]
        kept = survivors(rows[: len(rows) // 2])
        rest = rows[len(rows) // 2 :]
        alive = xp.ones_like(rest, dtype=xp.bool)
        for better, worse in Sweep(hulls[kept], hulls[rest], (groups[kept], groups[rest])):
            alive[worse[clash(kept[better], rest[worse])]] = False
        return xp.concat([kept, survivors(rest[alive])])

    return survivors(xp.argsort(-scores, stable=True))


def _greedy(count: int, clashes: Ints) -> Flags:
    """Which boxes are kept, given (2, N) pairs of a better and a worse one."""
    alive = bytearray([1]) * count
    for better, worse in zip(*clashes[:, clashes[0].argsort()].tolist(), strict=True):
        if alive[better]:
            alive[worse] = 0
    return np.frombuffer(alive, bool)
