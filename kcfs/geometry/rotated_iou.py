"""The exact overlap of rotated boxes, and suppression by it."""

import torch
from torch import Tensor

from kcfs.geometry.pairs import touching_areas
from kcfs.geometry.rotated import rboxes_to_xyxy, turn

_PAIRS_AT_ONCE = 16_384  # so that the work stays in a CPU's cache
_BLOCK = 2048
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


def overlapping(first: Tensor, second: Tensor, least: float) -> tuple[Tensor, Tensor, Tensor]:
    """The rows of two sets of rboxes whose IoU is `least` or more, and that IoU."""
    rows, columns = _near(first, second, least)
    ious = rotated_iou(first[rows], second[columns])
    enough = (ious >= least) & (ious > 0)
    return rows[enough], columns[enough], ious[enough]


def rotated_nms(rboxes: Tensor, scores: Tensor, groups: Tensor, limit: float) -> Tensor:
    """The rows that no kept box of their group overlaps by more than `limit`, best first."""
    order = scores.argsort(descending=True, stable=True)
    rboxes, groups = rboxes[order], groups[order]
    kept = torch.zeros_like(order, dtype=torch.bool)
    for group in groups.unique():
        rows = (groups == group).nonzero()[:, 0]
        kept[rows[_unsuppressed(rboxes[rows], limit)]] = True
    return order[kept]


def _unsuppressed(rboxes: Tensor, limit: float) -> Tensor:
    """The best boxes come first, and are settled block by block. They remove most of the rest,
    which are then never compared with each other.
    """

    def clashes(better: Tensor, worse: Tensor) -> tuple[Tensor, Tensor]:
        rows, columns = _near(rboxes[better], rboxes[worse], limit)
        first, second = better[rows], worse[columns]
        rivals = (first < second).nonzero()[:, 0]
        rivals = rivals[rotated_iou(rboxes[first[rivals]], rboxes[second[rivals]]) > limit]
        return rows[rivals], columns[rivals]

    rest, kept = torch.arange(len(rboxes), device=rboxes.device), []
    while len(rest):
        block, rest = rest[:_BLOCK], rest[_BLOCK:]
        kept.append(block[_survivors(len(block), *clashes(block, block))])
        rest = rest[_all_but(len(rest), clashes(kept[-1], rest)[1])]
    return torch.cat(kept)


def _near(first: Tensor, second: Tensor, least: float) -> tuple[Tensor, Tensor]:
    """The pairs whose areas and enclosing boxes leave room for an IoU of `least`."""
    rows, columns, shared = touching_areas(rboxes_to_xyxy(first), rboxes_to_xyxy(second))
    areas = (first[:, 2] * first[:, 3])[rows], (second[:, 2] * second[:, 3])[columns]
    most = torch.minimum(shared, torch.minimum(*areas))
    possible = (1.01 * most >= least * (areas[0] + areas[1] - most)).nonzero()[:, 0]
    return rows[possible], columns[possible]


def _survivors(count: int, better: Tensor, worse: Tensor) -> Tensor:
    """Greedy suppression's result, as the state in which just the kept boxes suppress."""
    alive = _all_but(count, worse)
    while not torch.equal(alive, following := _all_but(count, worse[alive[better]])):
        alive = following
    return alive


def _all_but(count: int, rows: Tensor) -> Tensor:
    return rows.new_ones(count, dtype=torch.bool).index_fill_(0, rows, False)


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
