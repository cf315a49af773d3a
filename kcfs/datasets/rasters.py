"""TIFF files, through GDAL: any depth, band count and compression."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from kcfs.datasets.pixels import Pixels, require_pixel_count, to_rgb
from kcfs.support.errors import InputError

_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
_WARNING_FILTERS = Lock()  # `catch_warnings` is not safe across threads


def raster_size(path: Path) -> tuple[int, int]:
    with _opened(path) as raster:
        raster.read(window=((raster.height - 1, raster.height), (raster.width - 1, raster.width)))
        return raster.width, raster.height


def read_raster(path: Path) -> Pixels:
    """The bands marked red, green and blue, else the first three, else the first as grey."""
    with _opened(path) as raster:
        roles = list(raster.colorinterp)
        if all(colour in roles for colour in _RGB):
            indexes = [roles.index(colour) + 1 for colour in _RGB]
        else:
            indexes = [1, 2, 3] if raster.count >= 3 else [1]
        bands = raster.read(indexes)
        if ColorInterp.alpha in roles:
            valid = raster.read(roles.index(ColorInterp.alpha) + 1) != 0
        else:  # a real pixel may equal the nodata value in some bands, but not in all
            valid = raster.read_masks(indexes).any(axis=0)
        if roles[0] == ColorInterp.palette:
            palette = np.array([rgba[:3] for rgba in raster.colormap(1).values()], np.uint8)
            return to_rgb(palette[bands[0]], valid)
        return to_rgb(np.moveaxis(bands, 0, 2), valid)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with _WARNING_FILTERS, warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            raster = rasterio.open(path.absolute(), driver="GTiff")
        with raster:
            require_pixel_count(path, raster.width, raster.height)
            yield raster
    except RasterioError as error:
        cause = error.__cause__ or error
        raise InputError(path, f"the TIFF is damaged or cut short ({cause}).") from error
