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
from kcfs.structures.arrays import Array, Floats, nonzero_rows
from kcfs.structures.instances import Instances
from kcfs.structures.rboxes import rboxes_to_xyxy
from kcfs.structures.windows import Grid

_PROPOSALS_PER_OBJECT = 8  # with fewer, one object's proposals crowd out another's
# A barely trained head gives any box up to this score, the foreground share of its samples.
_OBJECT_SCORE = 0.25
_NMS_IOU = 0.3
_TOLERANCE = 4  # pixels by which two runs may differ about one box


def decode(table: Array, min_score: float) -> Instances:
    """Turns one image's table into candidates: an rbox for each class above `min_score`."""
    rows, classes = array_namespace(table).nonzero(table[:, 5:] > min_score)
    return Instances(table[rows, :5], classes, table[rows, 5 + classes])


def proposal_shortfall(table: Array, min_score: float) -> float:
    """The factor by which a crowded image needs more proposals, or 1 if it has enough."""
    scores = _best_scores(table)
    capacity = len(table) / _PROPOSALS_PER_OBJECT
    if (scores > _OBJECT_SCORE).sum() <= capacity or scores.max() <= min_score:
        return 1
    return max(len(_distinct_objects(table)) / capacity, 1)


class OrientedRCNNDecoder(Decoder):
    """Decodes an exported Oriented R-CNN.

    An export has a fixed number of proposals, so a crowded image is run again in parts.
    """

    oriented = True

    def predict(self, forward: Forward, pixels: Pixels, min_score: float) -> list[Instances]:
        """Each image's boxes that score above `min_score`, before NMS."""

        def run(images: Pixels) -> Array:
            tables = forward(images)[0].copy()  # the next run reuses the runtime's buffer
            require_finite(tables)
            return tables

        stride = self.metadata["multiple"]
        pairs = zip(pixels, run(pixels), strict=True)
        tables = (_rerun_in_parts(run, image, table, stride, min_score) for image, table in pairs)
        return [decode(table, min_score) for table in tables]


def _rerun_in_parts(
    run: Callable[[Pixels], Array], pixels: Pixels, table: Array, stride: int, min_score: float
) -> Array:
    """Extends a crowded image's table with those of its parts. NMS later removes duplicates."""
    if (factor := proposal_shortfall(table, min_score)) == 1:
        return table
    height, width = pixels.shape[:2]
    # The overlap holds the crowd's objects whole. Larger ones are left to the whole image.
    length = float(np.quantile(_distinct_objects(table)[:, 2], 0.9))
    overlap = stride * math.ceil((length + 4 * _TOLERANCE) / stride)
    side = overlap + stride * math.ceil(math.sqrt(height * width / max(factor, 4)) / stride)
    if side >= max(height, width):
        return table
    grid = Grid((width, height), (width, height), side, overlap, stride)
    tables = [table]
    for index in range(len(grid)):
        left, top, right, bottom = grid.window(index)
        part = pixels[top:bottom, left:right]
        part_table = _rerun_in_parts(run, part, run(part[None])[0], stride, min_score)
        part_table[:, :2] += (left, top)
        tables.append(part_table[_owned_by_part(part_table[:, :5], grid, index)])
    return np.concatenate(tables)


def _owned_by_part(rboxes: Floats, grid: Grid, index: int) -> Array:
    """A mask of the boxes that are centred in a part's core, and clear of its cut edges."""
    core = grid.core(index)
    inwards = np.array([1, 1, -1, -1])
    centred = (np.tile(rboxes[:, :2], 2) - core) * inwards > -_TOLERANCE
    clear = (rboxes_to_xyxy(rboxes) - grid.window(index)) * inwards > _TOLERANCE
    return (centred & (clear | np.isinf(core))).all(axis=1)


def _distinct_objects(table: Array) -> Array:
    """The (N, 5) rboxes of the likely objects in a table, after class-agnostic NMS."""
    scores = _best_scores(table)
    rows = nonzero_rows(scores > _OBJECT_SCORE)
    return table[rows[rotated_nms(table[rows, :5], scores[rows], 0 * rows, _NMS_IOU)], :5]


def _best_scores(table: Array) -> Array:
    return array_namespace(table).max(table[:, 5:], axis=1)


DECODERS = {"OrientedRCNN": OrientedRCNNDecoder}
