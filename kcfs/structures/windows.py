"""Covering a scene with overlapping windows."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from kcfs.structures.arrays import Floats

Size = tuple[int, int]  # width and height
Window = tuple[int, int, int, int]  # xyxy


def window_size(window: Window) -> Size:
    left, top, right, bottom = window
    return right - left, bottom - top


class Grid:
    """Equal windows, row by row, on a scene of `size` that is seen at the size `scaled`.

    `side`, `overlap` and `multiple` are in scaled pixels, and all results in the scene's own.
    """

    def __init__(
        self, size: Size, scaled: Size, side: int, overlap: int, multiple: int = 1
    ) -> None:
        self.scale: Floats = np.divide(scaled, size)
        across, down = (_spans(length, side, overlap, multiple) for length in scaled)
        self.tile_size: Size = (across[0][1], down[0][1])  # in scaled pixels
        self.columns = _unscaled(across, self.scale[0], size[0])
        self.rows = _unscaled(down, self.scale[1], size[1])
        self._borders = (_borders(self.columns), _borders(self.rows))

    def __len__(self) -> int:
        return len(self.columns) * len(self.rows)

    def window(self, index: int) -> Window:
        row, column = divmod(index, len(self.columns))
        left, right = self.columns[column]
        top, bottom = self.rows[row]
        return left, top, right, bottom

    def core(self, index: int) -> Floats:
        """The part of the plane that this window sees best. It is infinite on the scene's edges."""
        row, column = divmod(index, len(self.columns))
        xs, ys = self._borders
        return np.array([xs[column], ys[row], xs[column + 1], ys[row + 1]])

    def earlier_neighbours(self, index: int) -> Iterator[int]:
        width = len(self.columns)
        row, column = divmod(index, width)
        for down, across in ((0, -1), (-1, -1), (-1, 0), (-1, 1)):
            if row + down >= 0 and 0 <= column + across < width:
                yield index + down * width + across


def _spans(length: int, side: int, overlap: int, multiple: int) -> list[tuple[int, int]]:
    """As few as cover `length`, and no longer than they have to be."""
    if length <= side:
        return [(0, length)]
    count = math.ceil((length - overlap) / (side - overlap))
    span = min(math.ceil((overlap + (length - overlap) / count) / multiple) * multiple, length)
    starts = np.linspace(0, length - span, count).round().astype(int).tolist()
    return [(start, start + span) for start in starts]


def _unscaled(spans: list[tuple[int, int]], scale: float, length: int) -> list[tuple[int, int]]:
    exact = [(start / scale, end / scale) for start, end in spans]
    return [(math.floor(start + 1e-6), min(math.ceil(end - 1e-6), length)) for start, end in exact]


def _borders(spans: list[tuple[int, int]]) -> list[float]:
    return [-math.inf, *((end + start) / 2 for (_, end), (start, _) in pairwise(spans)), math.inf]
