"""From Oriented R-CNN's table of proposals to boxes, in PyTorch or in NumPy.

A table has a row for each proposal of one image: an rbox, then each class's probability.
"""

import math
from collections.abc import Callable

import numpy as np
from array_api_compat import array_namespace

from kcfs.detectors.decoding import Decoder, Forward, require_finite
from kcfs.io.pixels import Pixels
from kcfs.ops.nms import rotated_nms
from kcfs.structures.arrays import Array, Floats, true_rows
from kcfs.structures.instances import Instances
from kcfs.structures.rboxes import rboxes_to_xyxy
from kcfs.structures.windows import Grid

_PROPOSALS_PER_OBJECT = 8  # with fewer, one object's proposals crowd out another's
_PLAUSIBLE = 0.25  # a young head gives any box up to this score: the share of objects it learns on
_SAME_OBJECT = 0.3  # IoU
_LEEWAY = 4  # pixels by which two runs may differ about one box


def decode(table: Array, min_score: float) -> Instances:
    """One image's boxes. A box is a candidate for every class that scores enough."""
    rows, classes = array_namespace(table).nonzero(table[:, 5:] > min_score)
    return Instances(table[rows, :5], classes, table[rows, 5 + classes])


def proposal_shortfall(table: Array, min_score: float) -> float:
    """How many times its proposals an image needs for the objects seen so far: 1 if enough."""
    scores = _best_scores(table)
    room = len(table) / _PROPOSALS_PER_OBJECT
    if (scores > _PLAUSIBLE).sum() <= room or scores.max() <= min_score:
        return 1
    return max(len(_distinct_objects(table)) / room, 1)


class OrientedRCNNDecoder(Decoder):
    """An export has a fixed number of proposals, so a crowded image is run again in parts."""

    oriented = True

    def predict(self, forward: Forward, pixels: Pixels, min_score: float) -> list[Instances]:
        """Each image's boxes that score above `min_score`, before NMS."""

        def run(images: Pixels) -> Array:
            tables = forward(images)[0].copy()  # the next run reuses the runtime's buffer
            require_finite(tables)
            return tables

        stride = self.metadata["multiple"]
        return [
            decode(_with_parts(run, image, table, stride, min_score), min_score)
            for image, table in zip(pixels, run(pixels), strict=True)
        ]


def _with_parts(
    run: Callable[[Pixels], Array], pixels: Pixels, table: Array, stride: int, min_score: float
) -> Array:
    """An image's table, with those of its parts if it is crowded. NMS later joins the doubles."""
    if (factor := proposal_shortfall(table, min_score)) == 1:
        return table
    height, width = pixels.shape[:2]
    # The overlap holds the crowd's objects whole. Larger ones are left to the whole image.
    length = float(np.quantile(_distinct_objects(table)[:, 2], 0.9))
    overlap = stride * math.ceil((length + 4 * _LEEWAY) / stride)
    side = overlap + stride * math.ceil(math.sqrt(height * width / max(factor, 4)) / stride)
    if side >= max(height, width):
        return table
    grid = Grid((width, height), (width, height), side, overlap, stride)
    tables = [table]
    for index in range(len(grid)):
        left, top, right, bottom = grid.window(index)
        part = pixels[top:bottom, left:right]
        found = _with_parts(run, part, run(part[None])[0], stride, min_score)
        found[:, :2] += (left, top)
        tables.append(found[_seen_best(found[:, :5], grid, index)])
    return np.concatenate(tables)


def _seen_best(rboxes: Floats, grid: Grid, index: int) -> Array:
    """Which boxes are centred in a part's core, and clear of the edges at which it was cut."""
    core = grid.core(index)
    inwards = np.array([1, 1, -1, -1])
    centred = (np.tile(rboxes[:, :2], 2) - core) * inwards > -_LEEWAY
    clear = (rboxes_to_xyxy(rboxes) - grid.window(index)) * inwards > _LEEWAY
    return (centred & (clear | np.isinf(core))).all(axis=1)


def _distinct_objects(table: Array) -> Array:
    """An rbox for each object in a table."""
    scores = _best_scores(table)
    rows = true_rows(scores > _PLAUSIBLE)
    return table[rows[rotated_nms(table[rows, :5], scores[rows], 0 * rows, _SAME_OBJECT)], :5]


def _best_scores(table: Array) -> Array:
    return array_namespace(table).max(table[:, 5:], axis=1)


DECODER = OrientedRCNNDecoder
