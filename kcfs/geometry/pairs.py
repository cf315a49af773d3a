"""Finding the upright boxes that touch, without looking at all pairs."""

import torch
from torch import Tensor

_STRIP = 2.0**24  # more than any coordinate, so that strips can be sorted along one line


def touching_pairs(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of two sets of `xyxy` boxes that overlap.

    The plane is cut into strips as high as the average box, and each strip is swept from the left.
    """
    if not (len(first) and len(second)):
        return (first.new_zeros(0, dtype=torch.int64),) * 2
    device = first.device
    if device.type == "mps":  # which has no 64-bit floats
        first, second = first.cpu(), second.cpu()
    height = torch.cat([first, second])[:, 1::2].diff().mean().clamp(min=1e-3)
    a, b = _Strips(first, height), _Strips(second, height)
    a_later, b_earlier = a.starting_within(b, inclusive=True)
    b_later, a_earlier = b.starting_within(a, inclusive=False)
    in_a, in_b = torch.cat([a_later, a_earlier]), torch.cat([b_earlier, b_later])
    # A pair meets in each strip that both cross. It counts where the lower of them begins.
    once = a.begins[in_a] | b.begins[in_b]
    once &= (a.top[in_a] < b.bottom[in_b]) & (b.top[in_b] < a.bottom[in_a])
    return a.rows[in_a[once]].to(device), b.rows[in_b[once]].to(device)


def touching_areas(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """As `touching_pairs`, with the area that each pair shares."""
    rows, columns = touching_pairs(first, second)
    a, b = first.index_select(0, rows).T, second.index_select(0, columns).T
    width, height = (a[n + 2].minimum(b[n + 2]) - a[n].maximum(b[n]) for n in (0, 1))
    return rows, columns, width * height


class _Strips:
    """An entry for each box in each strip that it crosses, by strip and then from the left."""

    def __init__(self, boxes: Tensor, height: Tensor) -> None:
        highest, lowest = (boxes[:, 1::2] / height).floor().long().unbind(1)
        rows, strips = _ranges(highest, lowest + 1)
        self.left, order = (strips.double() * _STRIP + boxes[rows, 0]).sort()
        self.rows, strips = rows[order], strips[order]
        self.right = strips.double() * _STRIP + boxes[self.rows, 2]
        self.top, self.bottom = boxes[self.rows, 1], boxes[self.rows, 3]
        self.begins = strips == highest[self.rows]

    def starting_within(self, other: "_Strips", inclusive: bool) -> tuple[Tensor, Tensor]:
        """Pairs of an own entry and one of `other` that its left edge lies in."""
        theirs, own = _ranges(
            torch.searchsorted(self.left, other.left, right=not inclusive),
            torch.searchsorted(self.left, other.right),
        )
        return own, theirs


def _ranges(starts: Tensor, stops: Tensor) -> tuple[Tensor, Tensor]:
    """For each number in each range: the range's row, and the number."""
    counts = (stops - starts).clamp(min=0)
    rows = torch.repeat_interleave(counts)
    shifts = starts - (counts.cumsum(0) - counts)
    return rows, torch.arange(len(rows), device=rows.device) + shifts[rows]
