"""The exact overlap of rotated boxes."""

from collections.abc import Callable

import numpy as np
from array_api_compat import array_namespace

from kcfs.ops.sweep import Pairs, Sweep
from kcfs.structures.arrays import Array, columns, nonzero_rows, take
from kcfs.structures.boxes import shared_areas
from kcfs.structures.rboxes import rboxes_to_xyxy, rotate

_PAIRS_AT_ONCE = 16_384  # so that the work stays in a CPU's cache
_ROUNDING = 1e-5  # the fraction of a box that another may seem to cover by only touching it


def rotated_iou(first: Array, second: Array) -> Array:
    """The (N,) IoU of paired (N, 5) rboxes. It is 0 for a box without area."""
    xp = array_namespace(first)
    if str(first.device) == "cpu" and len(first) > _PAIRS_AT_ONCE:
        parts = (np.s_[row : row + _PAIRS_AT_ONCE] for row in range(0, len(first), _PAIRS_AT_ONCE))
        return xp.concat([rotated_iou(first[part], second[part]) for part in parts])
    areas = first[:, 2] * first[:, 3], second[:, 2] * second[:, 3]
    shared = _shared_area(first, second)
    max_shared = xp.minimum(*areas)
    shared = xp.where(shared > _ROUNDING * max_shared, xp.minimum(shared, max_shared), 0)
    return shared / (areas[0] + areas[1] - shared).clip(min=_tiny(shared))


def overlapping(
    first: Array, second: Array, min_iou: float, groups: Pairs | None = None
) -> tuple[Array, Array, Array]:
    """Finds the overlapping pairs between two sets of rboxes whose IoU is at least `min_iou`.

    Returns their rows in `first`, their rows in `second`, and their IoU. With `groups`, which holds
    an integer for each box of each set, only boxes of the same group are paired.
    """
    filter_pairs = iou_filter(first, second, min_iou)
    batches = []
    for rows, others in Sweep(cores(first, min_iou), cores(second, min_iou), groups):
        positions, ious = filter_pairs(rows, others)
        batches.append((rows[positions], others[positions], ious))
    rows, others, ious = map(array_namespace(first).concat, zip(*batches, strict=True))
    return rows, others, ious


def cores(rboxes: Array, min_iou: float) -> Array:
    """Shrunken xyxy hulls of rboxes, which overlap whenever the rboxes' IoU reaches `min_iou`.

    Up to its middle, the first share t of a rectangle's extent holds at most t of its area.
    """
    share = min(1.01 - min(min_iou, 0.5), 1)
    parts = [rboxes[:, :2], rboxes[:, 2:4] * share, rboxes[:, 4:]]
    return rboxes_to_xyxy(array_namespace(rboxes).concat(parts, axis=1))


def iou_filter(first: Array, second: Array, min_iou: float) -> Callable[[Array, Array], Pairs]:
    """Builds a function that keeps the candidate pairs whose IoU is positive and reaches `min_iou`.

    It takes paired rows of `first` and `second`, and returns the positions of the kept pairs and
    their IoU.
    """
    xp = array_namespace(first)
    bounds = rboxes_to_xyxy(first), rboxes_to_xyxy(second)
    areas = first[:, 2] * first[:, 3], second[:, 2] * second[:, 3]

    def filter_pairs(rows: Array, others: Array) -> Pairs:
        # Areas and enclosing boxes rule out most pairs cheaply.
        area = take(areas[0], rows)
        other_area = take(areas[1], others)
        shared = shared_areas(take(bounds[0], rows), take(bounds[1], others))
        max_shared = xp.minimum(shared, xp.minimum(area, other_area))
        positions = nonzero_rows(1.01 * max_shared >= min_iou * (area + other_area - max_shared))
        ious = rotated_iou(take(first, rows[positions]), take(second, others[positions]))
        enough = (ious >= min_iou) & (ious > 0)
        return positions[enough], ious[enough]

    return filter_pairs


@np.errstate(over="ignore")  # a quotient that overflows is clipped at once
def _shared_area(first: Array, second: Array) -> Array:
    """The area in which pairs of rboxes overlap.

    Seen from the second box, which is then upright, this is ∮ x dy along the first's outline
    with both coordinates clamped to that box. No step divides by a value that can vanish alone,
    so parallel and shared edges need no cases of their own.
    """
    xp = array_namespace(first)
    x, y, width, height, angle = xp.stack(columns(first))
    other_x, other_y, other_width, other_height, other_angle = xp.stack(columns(second))
    x, y = rotate(x - other_x, y - other_y, -other_angle)
    along = xp.stack([-width, width, width, -width, -width]) / 2
    across = xp.stack([-height, -height, height, height, -height]) / 2
    right, down = rotate(along, across, angle - other_angle)
    xs = x + right
    ys = y + down
    levels = ys.clip(-other_height / 2, other_height / 2)
    run = xs[1:] - xs[:-1]
    rise = ys[1:] - ys[:-1]
    rise = xp.where(rise == 0, 1, rise)
    start = xs[:-1] + run * ((levels[:-1] - ys[:-1]) / rise).clip(0, 1)
    end = xs[:-1] + run * ((levels[1:] - ys[:-1]) / rise).clip(0, 1)
    return (_mean_clamped(start, end, other_width / 2) * (levels[1:] - levels[:-1])).sum(0)


def _mean_clamped(start: Array, end: Array, reach: Array) -> Array:
    """The mean of x clamped to ±reach, as x runs from start to end."""
    xp = array_namespace(start)
    low = xp.minimum(start, end)
    high = xp.maximum(start, end)
    inner_low = low.clip(-reach, reach)
    inner_high = high.clip(-reach, reach)
    span = (high - low).clip(min=_tiny(low))
    # The shares of the way before x enters the range, and before it leaves.
    entering, leaving = (((inner - low) / span).clip(0, 1) for inner in (inner_low, inner_high))
    return inner_high + (inner_low - inner_high) * ((entering + leaving) / 2)


def _tiny(array: Array) -> float:
    return float(array_namespace(array).finfo(array.dtype).smallest_normal)
