"""How stored values become what the network sees."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from kcfs.support.errors import InputError

Pixels = NDArray[np.uint8]  # (H, W, 3), RGB

GREY = 114  # padding, and pixels that hold no data
MAX_PIXELS = 1_000_000_000
STRETCH_PERCENTILES = (0.5, 99.5)
STRETCH_SAMPLE_SIDE = 1000


class Stretch(NamedTuple):
    """The values of one type that become 0 and 255."""

    dtype: str
    low: float
    high: float


def require_pixel_count(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(path, f"{width:,}×{height:,} is over the limit of {MAX_PIXELS:,} pixels.")


def to_rgb(
    stored: NDArray[Any],
    valid: NDArray[np.bool_] | None = None,
    stretch: Stretch | None = None,
) -> Pixels:
    """Converts grey or RGB values of any type, each with or without alpha as the last band.

    8-bit values are kept. Others are stretched between two percentiles of the whole image,
    the same for all bands so that colours keep their balance. A `stretch` for their type wins.
    """
    bands = np.atleast_3d(stored)
    if bands.shape[2] in (2, 4):
        bands, valid = bands[..., :-1], bands[..., -1] != 0
    if bands.dtype.kind == "f":
        valid = np.isfinite(bands).all(axis=2) & (True if valid is None else valid)
    if bands.dtype != np.uint8:
        if not stretch or stretch.dtype != bands.dtype.name:
            stretch = fit_stretch(bands, valid)
        bands = _stretch(bands, stretch.low, stretch.high)
    if bands.shape[2] == 1:
        bands = bands.repeat(3, axis=2)
    if valid is not None and not valid.all():
        bands = np.where(valid[..., None], bands, np.uint8(GREY))
    return np.ascontiguousarray(bands)


def is_blank(pixels: Pixels) -> bool:
    """Whether they are mostly nodata, which `to_rgb` has made grey."""
    return bool((pixels == GREY).all(axis=2).mean() > 0.75)


def fitted_size(size: tuple[int, int], long_side: int) -> tuple[int, int]:
    width, height = (max(round(side * long_side / max(size)), 1) for side in size)
    return width, height


def resize(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    if size == pixels.shape[1::-1]:
        return pixels
    # Bilinear sampling is quicker, but below half size it would skip pixels.
    method = cv2.INTER_AREA if 2 * size[0] < pixels.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, size, interpolation=method), np.uint8)


def fit_stretch(bands: NDArray[Any], valid: NDArray[np.bool_] | None) -> Stretch:
    grid = (slice(None, None, -(-max(bands.shape[:2]) // STRETCH_SAMPLE_SIDE)),) * 2
    values = bands[grid] if valid is None else bands[grid][valid[grid]]
    if not (values := values[np.isfinite(values)]).size:
        return Stretch(bands.dtype.name, 0, 1)
    low, high = np.percentile(values, STRETCH_PERCENTILES).tolist()
    if low == high:
        low, high = float(values.min()), float(values.max())
    return Stretch(bands.dtype.name, low, high)


def _stretch(bands: NDArray[Any], low: float, high: float) -> Pixels:
    stretched = np.empty(bands.shape, np.uint8)
    for row, source in zip(stretched, bands, strict=True):  # by rows, to need no float copy
        row[:] = np.nan_to_num(np.interp(source, [low, high], [0, 255])).round()
    return stretched
