"""Reading a raster around the tiles, strips or sources that GDAL cannot decode."""

from collections.abc import Sequence
from itertools import groupby, product
from pathlib import Path

import numpy as np
from rasterio.enums import Resampling

from kcfs.io.pixels import Stretch, intersection
from kcfs.io.rasters.drivers import reading
from kcfs.io.rasters.raster import Raster, Values
from kcfs.structures.windows import Size, Window, window_size
from kcfs.support.errors import InputError

_VRT_BLOCK = (64, 64)  # a VRT's own blocks say nothing of those of its sources


class DamagedRaster(Raster):
    """A raster whose unreadable blocks count as nodata, and are listed."""

    def __init__(self, path: Path, bands: Sequence[int] | None, stretch: Stretch | None) -> None:
        super().__init__(path, bands, stretch)
        self._block = _VRT_BLOCK if self._file.driver == "VRT" else self._file.block_shapes[0][::-1]
        self._lost: set[tuple[int, int]] = set()  # rows and columns of blocks

    def unread(self) -> list[Window]:
        """The blocks that have failed so far, joined into rectangles."""
        spans: list[list[int]] = []
        above: dict[tuple[int, int, int], list[int]] = {}
        # Along a run of adjacent blocks, the column grows in step with the index.
        keyed = [((row, col - index), col) for index, (row, col) in enumerate(sorted(self._lost))]
        for (row, _), run in groupby(keyed, lambda pair: pair[0]):
            columns = [column for _, column in run]
            left = columns[0]
            right = columns[-1] + 1
            if not (span := above.pop((left, right, row), None)):
                spans.append(span := [left, row, right, row])
            span[3] = row + 1
            above[left, right, row + 1] = span
        bounds = np.minimum(np.reshape(spans, (-1, 4)) * (self._block * 2), self.size * 2)
        return list(map(tuple, bounds.tolist()))

    def touches_unread(self, window: Window) -> bool:
        """Whether a window overlaps a block that has failed to read."""
        columns, rows = self._blocks(window)
        return not self._lost.isdisjoint(product(rows, columns))

    def _values(self, window: Window, size: Size, method: Resampling, keep_rows: bool) -> Values:
        """Reads a window. One that fails is halved again and again, down to single blocks."""
        columns, rows = self._blocks(window)
        if not self._lost.issuperset(product(rows, columns)):
            try:
                return self._checked_values(window, size, method, keep_rows)
            except InputError:
                if len(columns) > 1 or len(rows) > 1:
                    return self._halves(window, size, method, keep_rows)
            try:
                return self._without_overviews(window, size)
            except InputError:
                self._lost.add((rows[0], columns[0]))
        shape = size[::-1]
        return np.zeros((*shape, len(self._bands)), self._dtype), np.zeros(shape, bool)

    def _checked_values(
        self, window: Window, size: Size, method: Resampling, keep_rows: bool
    ) -> Values:
        if self._file.driver == "VRT":
            # A read tells only once of a source that cannot be opened, and then gives zeros.
            with reading(self.path):
                self._file.checksum(self._first_page_bands[0], (window[1::2], window[::2]))
        return super()._values(window, size, method, keep_rows)

    def _halves(self, window: Window, size: Size, method: Resampling, keep_rows: bool) -> Values:
        """Reads a window in two parts, split between blocks, and joins them."""
        blocks = self._blocks(window)
        axis = int(len(blocks[1]) > len(blocks[0]))
        start = window[axis]
        end = window[axis + 2]
        cut = blocks[axis][len(blocks[axis]) // 2] * self._block[axis]
        share = round((cut - start) * size[axis] / (end - start))
        left, top, right, bottom = window
        values = []
        masks = []
        for low, high, length in ((start, cut, share), (cut, end, size[axis] - share)):
            if length:
                part = (left, low, right, high) if axis else (low, top, high, bottom)
                part_size = (size[0], length) if axis else (length, size[1])
                half, valid = self._values(part, part_size, method, keep_rows)
                values.append(half)
                masks.append(np.ones(half.shape[:2], bool) if valid is None else valid)
        return np.concatenate(values, 1 - axis), intersection(np.concatenate(masks, 1 - axis))

    def _without_overviews(self, window: Window, size: Size) -> Values:
        """Reads at full size and then shrinks, as only GDAL's overview may be damaged."""
        width, height = window_size(window)
        values, valid = self._checked_values(window, (width, height), Resampling.nearest, False)
        grid = np.ix_(np.arange(size[1]) * height // size[1], np.arange(size[0]) * width // size[0])
        return values[grid], None if valid is None else valid[grid]

    def _blocks(self, window: Window) -> tuple[range, range]:
        """The columns and the rows of the blocks under a window."""
        left, top, right, bottom = window
        width, height = self._block
        return range(left // width, -(-right // width)), range(top // height, -(-bottom // height))
