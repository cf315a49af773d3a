"""Finding all of a crowd with an oriented export, whose number of proposals is fixed."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from kcfs.io.pixels import Pixels
from kcfs.ops.nms import rotated_nms
from kcfs.structures.rboxes import rboxes_to_xyxy
from kcfs.structures.windows import Grid

_LEEWAY = 4  # pixels by which two looks may differ about one box


def look_closer(
    run: Callable[[Pixels], Tensor], pixels: Pixels, table: Tensor, stride: int, min_score: float
) -> Tensor:
    """One view's (proposals, 5 + classes) output, with that of its parts if it is crowded.

    Each part has all the proposals to itself. Suppression later joins what was seen twice.
    """
    if (factor := shortfall(table, min_score)) == 1:
        return table
    height, width = pixels.shape[:2]
    # The overlap holds the crowd's objects whole. Larger ones are left to the wider look.
    length = float(distinct_objects(table)[:, 2].quantile(0.9))
    overlap = stride * math.ceil((length + 4 * _LEEWAY) / stride)
    side = overlap + stride * math.ceil(math.sqrt(height * width / max(factor, 4)) / stride)
    if side >= max(height, width):
        return table

    def parts(grid: Grid) -> Iterator[Tensor]:
        for index in range(len(grid)):
            left, top, right, bottom = grid.window(index)
            part = pixels[top:bottom, left:right]
            found = look_closer(run, part, run(part[None])[0], stride, min_score).clone()
            found[:, :2] += found.new_tensor([left, top])
            yield found[_seen_best(found[:, :5], grid, index)]

    size = width, height
    return torch.cat([table, *parts(Grid(size, size, side, overlap, stride))])


def _seen_best(rboxes: Tensor, grid: Grid, index: int) -> Tensor:
    """Which boxes are centred in a part's core, and clear of the edges at which it was cut."""
    core, inwards = rboxes.new_tensor(grid.core(index)), rboxes.new_tensor([1, 1, -1, -1])
    centred = (rboxes[:, :2].tile(2) - core) * inwards > -_LEEWAY
    clear = (rboxes_to_xyxy(rboxes) - rboxes.new_tensor(grid.window(index))) * inwards > _LEEWAY
    return (centred & (clear | core.isinf())).all(dim=1)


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
