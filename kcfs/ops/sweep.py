"""Finding the upright boxes that touch, without looking at all pairs."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor

Pairs = tuple[Tensor, Tensor]  # rows of a first set, and rows of a second

_PAIRS_AT_ONCE = 1 << 18


def touching_pairs(first: Tensor, second: Tensor, groups: Pairs | None = None) -> Pairs:
    """The rows of two sets of `xyxy` boxes that overlap, and whose `groups` are the same."""
    rows, columns = map(torch.cat, zip(*Sweep(first, second, groups), strict=True))
    return rows, columns


def touching_areas(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """As `touching_pairs`, with the area that each pair shares."""
    rows, columns = touching_pairs(first, second)
    return rows, columns, paired_areas(first.index_select(0, rows), second.index_select(0, columns))


def paired_areas(first: Tensor, second: Tensor) -> Tensor:
    """The area that each pair of `xyxy` boxes shares."""
    a, b = first.T, second.T
    width, height = ((a[n + 2].minimum(b[n + 2]) - a[n].maximum(b[n])).clamp(min=0) for n in (0, 1))
    return width * height


class Sweep:
    """The overlapping pairs of two sets of `xyxy` boxes, in one or more batches of bounded size.

    The plane is cut into strips as high as the average box, and each strip is swept from the left.
    Without a second set it gives the pairs within the first, each once and in either order.
    """

    def __init__(self, first: Tensor, second: Tensor | None, groups: Pairs | None = None) -> None:
        self._device = first.device
        self._passes: list[tuple[_Strips, _Strips, Tensor, Tensor]] = []
        sets = [first] if second is None else [first, second]
        if not all(map(len, sets)):
            return
        if self._device.type == "mps":  # which has no 64-bit floats
            sets = [boxes.cpu() for boxes in sets]
        together = torch.cat(sets)
        height = together[:, 1::2].diff().mean().clamp(min=1e-3)
        reach = float(together.abs().max()) + 1
        strips = [
            _Strips(boxes, height, reach, own)
            for boxes, own in zip(sets, groups or (None, None), strict=False)
        ]
        a, b = strips[0], strips[-1]
        self._first = a
        # Each entry meets those whose left edge lies in it.
        if second is None:
            starts = [(a, a, torch.arange(1, len(a.left) + 1, device=a.left.device))]
        else:
            starts = [
                (b, a, torch.searchsorted(a.left, b.left)),
                (a, b, torch.searchsorted(b.left, a.left, right=True)),
            ]
        for outer, inner, start in starts:
            stop = torch.searchsorted(inner.left, outer.right, right=True)
            self._passes.append((outer, inner, start, (stop - start).clamp(min=0)))

    def work(self) -> int:
        """How many pairs it has to look at."""
        return sum(int(counts.sum()) for *_, counts in self._passes)

    def __iter__(self) -> Iterator[Pairs]:
        if not self._passes:
            none = torch.zeros(0, dtype=torch.int64, device=self._device)
            yield none, none
        for outer, inner, starts, counts in self._passes:
            for low, high in _batches(counts):
                own, theirs = _ranges(starts[low:high], counts[low:high])
                own, theirs = (
                    rows.to(self._device) for rows in outer.meets(own + low, inner, theirs)
                )
                yield (own, theirs) if outer is self._first else (theirs, own)


class _Strips:
    """An entry for each box in each strip that it crosses: by group, by strip, and from the left.

    No coordinate is as far from 0 as `reach`, so all entries can be sorted along one line.
    """

    def __init__(self, boxes: Tensor, height: Tensor, reach: float, groups: Tensor | None) -> None:
        highest, lowest = (boxes[:, 1::2] / height).floor().long().unbind(1)
        rows, strips = _ranges(highest, (lowest + 1 - highest).clamp(min=0))
        lines = strips.double()
        if groups is not None:
            lines += groups.to(rows.device)[rows].double() * (2 * (reach // float(height)) + 4)
        origins = lines * (4 * reach)
        self.left, order = (origins + boxes[rows, 0]).sort()
        self.rows = rows[order]
        self.edges = boxes.index_select(0, self.rows).T.contiguous()
        self.right = origins[order] + self.edges[2]
        self.begins = strips[order] == highest[self.rows]

    def meets(self, own: Tensor, other: "_Strips", theirs: Tensor) -> Pairs:
        """The rows of those pairs of entries that overlap."""
        # A pair meets in each strip that both cross. It counts where the lower of them begins.
        once = self.begins.index_select(0, own) | other.begins.index_select(0, theirs)
        for low, high in ((1, 3), (0, 2)):
            once &= self.edges[low].index_select(0, own) < other.edges[high].index_select(0, theirs)
            once &= other.edges[low].index_select(0, theirs) < self.edges[high].index_select(0, own)
        kept = once.nonzero()[:, 0]
        return (
            self.rows.index_select(0, own.index_select(0, kept)),
            other.rows.index_select(0, theirs.index_select(0, kept)),
        )


def _batches(counts: Tensor) -> Iterator[tuple[int, int]]:
    """Runs of rows whose counts add up to about `_PAIRS_AT_ONCE`."""
    totals = counts.cumsum(0)
    marks = torch.arange(0, int(counts.sum()), _PAIRS_AT_ONCE, device=counts.device)[1:]
    return pairwise([0, *torch.searchsorted(totals, marks).tolist(), len(counts)])


def _ranges(starts: Tensor, counts: Tensor) -> Pairs:
    """For each number in each range: the range's row, and the number."""
    rows = torch.repeat_interleave(counts)
    shifts = starts - (counts.cumsum(0) - counts)
    return rows, torch.arange(len(rows), device=rows.device) + shifts.index_select(0, rows)
