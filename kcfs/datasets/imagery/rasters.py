"""TIFF, JPEG 2000 and VRT files, through GDAL: any size, depth, band count and compression."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from kcfs.datasets.imagery.georeference import Georeference
from kcfs.datasets.imagery.pixels import (
    STRETCH_SAMPLE_SIDE,
    Pixels,
    Stretch,
    fit_stretch,
    fitted_size,
    resize,
    to_rgb,
)
from kcfs.geometry.windows import Size, Window
from kcfs.support.errors import InputError
from kcfs.support.files import MIB

MAX_SIDE = 1_000_000
_DRIVERS = {".vrt": "VRT", ".jp2": "JP2OpenJPEG"}
_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
_CACHE_BYTES = (32 * MIB, 768 * MIB)  # GDAL's own default grows to 5% of all memory
_WARNING_FILTERS = Lock()  # `catch_warnings` is not safe across threads
_STRETCHES: dict[tuple[object, ...], Stretch] = {}  # training opens a scene many times


class Raster:
    """An open file, for one thread at a time."""

    def __init__(
        self, path: Path, bands: Sequence[int] | None = None, stretch: Stretch | None = None
    ) -> None:
        self.path = path
        with self._reading(), _WARNING_FILTERS, warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            self._file = rasterio.open(
                path.absolute(), driver=_DRIVERS.get(path.suffix.lower(), "GTiff")
            )
            self.georeference = Georeference.of(self._file)
        self.size: Size = (self._file.width, self._file.height)
        if max(self.size) > MAX_SIDE:
            raise InputError(
                path, f"a side of {max(self.size):,} is over the limit of {MAX_SIDE:,} pixels."
            )
        self._stretch = stretch if stretch and stretch.dtype == self._file.dtypes[0] else None
        self.has_gaps = any(flags != [MaskFlags.all_valid] for flags in self._file.mask_flag_enums)
        self.sources = [Path(name) for name in self._file.files[1:]]
        self._roles = list(self._file.colorinterp)
        self._bands = list(bands or self._colour_bands())
        if max(self._bands) > self._file.count:
            raise InputError(
                path,
                f"it has no band {max(self._bands)}, only {self._file.count}. Choose with --bands.",
            )
        if "complex" in self._file.dtypes[0]:
            raise InputError(path, "its values are complex numbers. Save their amplitude instead.")

    def require_whole(self) -> None:
        """A file that is cut short lacks its last pixel."""
        width, height = self.size
        self._values((width - 1, height - 1, width, height), (1, 1), Resampling.nearest)

    def read(self, window: Window, size: Size, rough: bool = False) -> Pixels:
        """The window at `size`. Shrinking it much never holds all its pixels in memory."""
        palette = self._roles[0] == ColorInterp.palette
        full = (window[2] - window[0], window[3] - window[1])
        shrunk = 2 * size[0] < full[0] or (rough and size[0] < full[0])
        method = Resampling.nearest if rough or palette else Resampling.average
        values, valid = self._values(window, size if shrunk else full, method, keep_rows=not rough)
        if palette:
            colours = np.array([rgba[:3] for rgba in self._file.colormap(1).values()], np.uint8)
            values = colours[values[..., 0]]
        return resize(to_rgb(values, valid, self._stretch or self.own_stretch), size)

    def _colour_bands(self) -> list[int]:
        """Those marked red, green and blue, else the first three, else the first as grey."""
        if all(colour in self._roles for colour in _RGB):
            return [self._roles.index(colour) + 1 for colour in _RGB]
        return [1, 2, 3] if self._file.count >= 3 else [1]

    @cached_property
    def own_stretch(self) -> Stretch | None:
        """Of the whole scene, so that no window is stretched differently."""
        if self._file.dtypes[0] == "uint8":
            return None
        status = self.path.stat()
        key = (self.path.absolute(), status.st_size, status.st_mtime_ns, *self._bands)
        if key not in _STRETCHES:
            size = fitted_size(self.size, min(STRETCH_SAMPLE_SIDE, max(self.size)))
            _STRETCHES[key] = fit_stretch(
                *self._values((0, 0, *self.size), size, Resampling.nearest)
            )
        return _STRETCHES[key]

    def _values(
        self, window: Window, size: Size, method: Resampling, keep_rows: bool = False
    ) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
        """(H, W, bands) as stored, and which pixels hold data."""
        file, (left, top, right, bottom) = self._file, window
        part = {"window": ((top, bottom), (left, right)), "out_shape": size[::-1]}
        # Strips span the scene, so a row of windows must not have to decode them again each time.
        in_strips = file.block_shapes[0][1] >= file.width or file.driver == "VRT"
        row_bytes = (file.count + 1) * np.dtype(file.dtypes[0]).itemsize * file.width
        with self._reading((bottom - top) * row_bytes if in_strips and keep_rows else 0):
            values = np.dstack(file.read(self._bands, resampling=method, **part))
            flags = file.mask_flag_enums[self._bands[0] - 1]
            alpha = (
                self._roles.index(ColorInterp.alpha) + 1 if ColorInterp.alpha in self._roles else 0
            )
            if alpha and alpha not in self._bands:
                return values, file.read(alpha, **part) != 0
            if MaskFlags.nodata in flags:  # a real pixel may have this value in some bands
                return values, (values != values.dtype.type(file.nodata)).any(axis=2)
            if flags == [MaskFlags.per_dataset]:
                return values, file.read_masks(self._bands[0], **part) != 0
            return values, None

    @contextmanager
    def _reading(self, cache_bytes: int = 0) -> Iterator[None]:
        cache_bytes = min(max(cache_bytes, _CACHE_BYTES[0]), _CACHE_BYTES[1])
        try:
            # With more threads, a VRT reads a missing source as black and reports no error.
            with rasterio.Env(
                GDAL_CACHEMAX=cache_bytes, GDAL_VRT_ENABLE_PYTHON="NO", VRT_NUM_THREADS=1
            ):
                yield
        except (RasterioError, CPLE_BaseError) as error:
            raise InputError(
                self.path, f"the raster is damaged or cut short ({error.__cause__ or error})."
            ) from error
