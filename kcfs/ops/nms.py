"""Greedy non-maximum suppression that compares only nearby boxes, and so scales to whole scenes."""

from collections.abc import Callable

import numpy as np
from array_api_compat import array_namespace

from kcfs.ops.rotated_iou import cores, iou_filter
from kcfs.ops.sweep import Sweep
from kcfs.structures.arrays import Array, Flags, Ints, nonzero_rows, take, to_numpy
from kcfs.structures.boxes import shared_areas

# Takes two vectors of box indices, and gives the positions of the pairs that overlap too much.
OverlapTest = Callable[[Array, Array], Array]

_FEW_PAIRS = {"cpu": 5000**2, "cuda": 20_000**2}  # up to which trying them all is quicker
_PAIRS_PER_BOX = 8
_SMALL_SWEEP = 20_000


def upright_nms(boxes: Array, scores: Array, groups: Array, max_iou: float) -> Array:
    """NMS of (N, 4) xyxy boxes within each group. Returns the kept indices, best first.

    It keeps the same boxes as torchvision's `batched_nms`, and also takes NumPy arrays.
    """
    if not isinstance(boxes, np.ndarray) and _are_few(groups):
        from torchvision.ops import batched_nms  # only tensors need it

        return batched_nms(boxes, scores, groups, max_iou)
    xp = array_namespace(boxes)
    sides = boxes[:, 2:] - boxes[:, :2]
    areas = sides[:, 0] * sides[:, 1]
    # torchvision compares a 32-bit IoU with a 64-bit limit.
    rounded = float(xp.asarray(max_iou, dtype=boxes.dtype))

    @np.errstate(invalid="ignore")  # boxes without area have no IoU, and are never too close
    def too_close(first: Array, second: Array) -> Array:
        shared = shared_areas(take(boxes, first), take(boxes, second))
        ious = shared / (take(areas, first) + take(areas, second) - shared)
        return nonzero_rows(ious >= rounded if rounded > max_iou else ious > rounded)

    # Two boxes with an IoU above t still overlap when both shrink to (1 - t) / (1 + t).
    rounding = 1e-5 * xp.max(abs(boxes), axis=1, keepdims=True)
    inset = (sides * (max_iou / (1 + max_iou)) - rounding).clip(min=0)
    return _suppress(boxes + xp.concat([inset, -inset], axis=1), scores, groups, too_close)


def rotated_nms(rboxes: Array, scores: Array, groups: Array, max_iou: float) -> Array:
    """NMS of (N, 5) rboxes within each group. Returns the kept indices, best first.

    A box is dropped if its IoU with a better, kept box is above `max_iou`.
    """
    filter_pairs = iou_filter(rboxes, rboxes, max_iou)

    def too_close(first: Array, second: Array) -> Array:
        positions, ious = filter_pairs(first, second)
        return positions[ious > max_iou]

    return _suppress(cores(rboxes, max_iou), scores, groups, too_close)


def _are_few(groups: Array) -> bool:
    """Whether torchvision is quick: it tries all pairs of a group, and all boxes for each group."""
    limit = _FEW_PAIRS.get(groups.device.type, _FEW_PAIRS["cpu"])
    if len(groups) ** 2 <= limit:
        return True
    sizes = groups.unique(return_counts=True)[1]
    return int(sizes.square().sum()) + len(sizes) * len(groups) <= limit


def _suppress(hulls: Array, scores: Array, groups: Array, too_close: OverlapTest) -> Array:
    """Greedy NMS in which only boxes whose `xyxy` hulls overlap are tested with `too_close`.

    Where boxes are dense, the higher-scoring half is settled first. What it keeps removes most of
    the rest, which are then never compared with each other.
    """
    xp = array_namespace(hulls)

    def survivors(indices: Array) -> Array:
        sweep = Sweep(take(hulls, indices), None, (groups[indices],) * 2)
        if sweep.work() <= _PAIRS_PER_BOX * len(indices) + _SMALL_SWEEP:
            conflicts = []
            for one, other in sweep:
                better = xp.minimum(one, other)
                worse = xp.maximum(one, other)
                positions = too_close(indices[better], indices[worse])
                conflicts.append(xp.stack([better, worse])[:, positions])
            alive = _greedy(len(indices), to_numpy(xp.concat(conflicts, axis=1)))
            return indices[xp.asarray(alive, device=indices.device)]
        kept = survivors(indices[: len(indices) // 2])
        rest = indices[len(indices) // 2 :]
        alive = xp.ones_like(rest, dtype=xp.bool)
        for better, worse in Sweep(hulls[kept], hulls[rest], (groups[kept], groups[rest])):
            alive[worse[too_close(kept[better], rest[worse])]] = False
        return xp.concat([kept, survivors(rest[alive])])

    return survivors(xp.argsort(-scores, stable=True))


def _greedy(count: int, conflicts: Ints) -> Flags:
    """A mask of the kept boxes, given (2, N) conflicting pairs of a better and a worse box."""
    alive = bytearray([1]) * count
    for better, worse in zip(*conflicts[:, conflicts[0].argsort()].tolist(), strict=True):
        if alive[better]:
            alive[worse] = 0
    return np.frombuffer(alive, bool)
