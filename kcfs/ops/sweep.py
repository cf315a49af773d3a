"""Finding the upright boxes that overlap, without testing all pairs."""

from collections.abc import Iterator
from itertools import pairwise

from array_api_compat import array_namespace, to_device

from kcfs.structures.arrays import Array, columns, nonzero_rows, take

Pairs = tuple[Array, Array]  # rows of a first set, and rows of a second

_PAIRS_AT_ONCE = 1 << 18


def touching_pairs(first: Array, second: Array, groups: Pairs | None = None) -> Pairs:
    """The paired rows of two sets of xyxy boxes that overlap and have the same group."""
    batches = zip(*Sweep(first, second, groups), strict=True)
    first_rows, second_rows = map(array_namespace(first).concat, batches)
    return first_rows, second_rows


class Sweep:
    """Iterates over the overlapping pairs of two sets of xyxy boxes, in one or more batches.

    The plane is cut into strips as high as the average box, and each strip is swept from the left.
    Without a second set it gives the pairs within the first, each once and in either order.
    """

    def __init__(self, first: Array, second: Array | None, groups: Pairs | None = None) -> None:
        self._xp = array_namespace(first)
        self._device = first.device
        self._passes: list[tuple[_Strips, _Strips, Array, Array]] = []
        sets = [first] if second is None else [first, second]
        if not all(map(len, sets)):
            return
        if str(self._device).startswith("mps"):  # which has no 64-bit floats
            sets = [boxes.cpu() for boxes in sets]
        xp = self._xp
        together = xp.concat(sets)
        height = max(float((together[:, 3] - together[:, 1]).mean()), 1e-3)
        reach = float(abs(together).max()) + 1
        grouped = zip(sets, groups or (None, None), strict=False)
        strips = [_Strips(boxes, height, reach, group) for boxes, group in grouped]
        a = strips[0]
        b = strips[-1]
        self._first = a
        # Each entry is paired with those whose left edge lies in it.
        if second is None:
            starts = [(a, a, xp.arange(1, len(a.left) + 1, device=a.left.device))]
        else:
            starts = [
                (b, a, xp.searchsorted(a.left, b.left)),
                (a, b, xp.searchsorted(b.left, a.left, side="right")),
            ]
        for outer, inner, start in starts:
            stop = xp.searchsorted(inner.left, outer.right, side="right")
            self._passes.append((outer, inner, start, (stop - start).clip(min=0)))

    def work(self) -> int:
        """The number of candidate pairs that iterating will test."""
        return sum(int(counts.sum()) for *_, counts in self._passes)

    def __iter__(self) -> Iterator[Pairs]:
        if not self._passes:
            none = self._xp.zeros(0, dtype=self._xp.int64, device=self._device)
            yield none, none
        for outer, inner, starts, counts in self._passes:
            for low, high in _batches(counts):
                entries, others = _ranges(starts[low:high], counts[low:high])
                pairs = outer.overlapping_rows(entries + low, inner, others)
                entries, others = (to_device(rows, self._device) for rows in pairs)
                yield (entries, others) if outer is self._first else (others, entries)


class _Strips:
    """An entry for each box in each strip that it crosses: by group, by strip, and from the left.

    No coordinate is as far from 0 as `reach`, so all entries can be sorted along one line.
    """

    def __init__(self, boxes: Array, height: float, reach: float, groups: Array | None) -> None:
        xp = array_namespace(boxes)
        highest, lowest = columns(xp.astype(xp.floor(boxes[:, 1::2] / height), xp.int64))
        rows, strips = _ranges(highest, (lowest + 1 - highest).clip(min=0))
        lines = strips
        if groups is not None:
            lines = lines + to_device(groups, rows.device)[rows] * (2 * int(reach // height) + 4)
        origins = xp.astype(lines, xp.float64) * (4 * reach)
        lefts = origins + boxes[rows, 0]
        order = xp.argsort(lefts, stable=False)
        self.left = take(lefts, order)
        self.rows = take(rows, order)
        self.edges = xp.stack(columns(take(boxes, self.rows)))
        self.right = take(origins, order) + self.edges[2]
        self.begins = take(strips, order) == highest[self.rows]

    def overlapping_rows(self, entries: Array, other: "_Strips", others: Array) -> Pairs:
        """Keeps the pairs of entries whose boxes overlap, and returns those boxes' rows."""
        # A pair meets in each strip that both cross. It counts where the lower of them begins.
        once = take(self.begins, entries) | take(other.begins, others)
        for low, high in ((1, 3), (0, 2)):
            once &= take(self.edges[low], entries) < take(other.edges[high], others)
            once &= take(other.edges[low], others) < take(self.edges[high], entries)
        kept = nonzero_rows(once)
        return take(self.rows, take(entries, kept)), take(other.rows, take(others, kept))


def _batches(counts: Array) -> Iterator[tuple[int, int]]:
    """The starts and ends of runs of rows whose counts add up to about `_PAIRS_AT_ONCE`."""
    xp = array_namespace(counts)
    marks = xp.arange(0, int(counts.sum()), _PAIRS_AT_ONCE, device=counts.device)[1:]
    return pairwise([0, *xp.searchsorted(counts.cumsum(0), marks).tolist(), len(counts)])


def _ranges(starts: Array, counts: Array) -> Pairs:
    """Expands each `range(start, start + count)`. Returns each number's row, and the numbers."""
    xp = array_namespace(counts)
    rows = xp.repeat(xp.arange(len(counts), device=counts.device), counts)
    shifts = starts - (counts.cumsum(0) - counts)
    return rows, xp.arange(len(rows), device=rows.device) + take(shifts, rows)
