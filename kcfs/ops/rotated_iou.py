"""The exact overlap of rotated boxes."""

from collections.abc import Callable

import torch
from torch import Tensor

from kcfs.ops.sweep import Pairs, Sweep, paired_areas
from kcfs.structures.rboxes import rboxes_to_xyxy, turn

_PAIRS_AT_ONCE = 16_384  # so that the work stays in a CPU's cache
_ROUNDING = 1e-5  # the share of a box that another may seem to cover by only touching it


def rotated_iou(first: Tensor, second: Tensor) -> Tensor:
    """Of (N, 5) pairs of rboxes. It is 0 for a box without area."""
    if first.is_cpu and len(first) > _PAIRS_AT_ONCE:
        parts = first.split(_PAIRS_AT_ONCE), second.split(_PAIRS_AT_ONCE)
        return torch.cat(list(map(rotated_iou, *parts)))
    areas = first[:, 2] * first[:, 3], second[:, 2] * second[:, 3]
    shared, most = _shared_area(first, second), torch.minimum(*areas)
    shared = torch.where(shared > _ROUNDING * most, torch.minimum(shared, most), 0)
    return shared / (areas[0] + areas[1] - shared).clamp(min=torch.finfo(shared.dtype).tiny)


def overlapping(
    first: Tensor, second: Tensor, least: float, groups: Pairs | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The rows of two sets of rboxes whose IoU is `least` or more, and that IoU."""
    reach, found = reaching(first, second, least), []
    for rows, columns in Sweep(cores(first, least), cores(second, least), groups):
        places, ious = reach(rows, columns)
        found.append((rows[places], columns[places], ious))
    rows, columns, ious = map(torch.cat, zip(*found, strict=True))
    return rows, columns, ious


def cores(rboxes: Tensor, least: float) -> Tensor:
    """Upright boxes that overlap wherever the rboxes have an IoU of `least`.

    Up to its middle, the first share t of a rectangle's extent holds at most t of its area.
    """
    share = min(1.01 - min(least, 0.5), 1)
    return rboxes_to_xyxy(rboxes * rboxes.new_tensor([1, 1, share, share, 1]))


def reaching(first: Tensor, second: Tensor, least: float) -> Callable[[Tensor, Tensor], Pairs]:
    """A test of rows in pairs. It gives the places of those that reach `least`, and their IoU."""
    bounds = rboxes_to_xyxy(first), rboxes_to_xyxy(second)
    areas = first[:, 2] * first[:, 3], second[:, 2] * second[:, 3]

    def test(rows: Tensor, columns: Tensor) -> Pairs:
        # Areas and enclosing boxes rule out most pairs cheaply.
        own, theirs = areas[0].index_select(0, rows), areas[1].index_select(0, columns)
        shared = paired_areas(bounds[0].index_select(0, rows), bounds[1].index_select(0, columns))
        most = torch.minimum(shared, torch.minimum(own, theirs))
        places = (1.01 * most >= least * (own + theirs - most)).nonzero()[:, 0]
        ious = rotated_iou(first[rows[places]], second[columns[places]])
        enough = (ious >= least) & (ious > 0)
        return places[enough], ious[enough]

    return test


def _shared_area(first: Tensor, second: Tensor) -> Tensor:
    """Seen from the second box, which is then upright, this is ∮ x dy along the first's outline
    with both coordinates clamped to that box. No step divides by a value that can vanish alone,
    so parallel and shared edges need no cases of their own.
    """
    x, y, width, height, angle = first.T.contiguous()
    other_x, other_y, other_width, other_height, other_angle = second.T.contiguous()
    x, y = turn(x - other_x, y - other_y, -other_angle)
    right, down = turn(
        torch.stack([-width, width, width, -width, -width]) / 2,
        torch.stack([-height, -height, height, height, -height]) / 2,
        angle - other_angle,
    )
    xs, ys = x + right, y + down
    levels = ys.clamp(-other_height / 2, other_height / 2)
    run, rise = xs.diff(dim=0), ys.diff(dim=0)
    rise = torch.where(rise == 0, 1, rise)
    start, end = (
        xs[:-1] + run * ((level - ys[:-1]) / rise).clamp(0, 1)
        for level in (levels[:-1], levels[1:])
    )
    return (_mean_clamped(start, end, other_width / 2) * levels.diff(dim=0)).sum(dim=0)


def _mean_clamped(start: Tensor, end: Tensor, reach: Tensor) -> Tensor:
    """The mean of x clamped to ±reach, as x runs from start to end."""
    low, high = torch.minimum(start, end), torch.maximum(start, end)
    inner_low, inner_high = low.clamp(-reach, reach), high.clamp(-reach, reach)
    span = (high - low).clamp(min=torch.finfo(low.dtype).tiny)
    # The shares of the way before x enters the range, and before it leaves.
    entering, leaving = (((inner - low) / span).clamp(0, 1) for inner in (inner_low, inner_high))
    return torch.lerp(inner_high, inner_low, (entering + leaving) / 2)
