"""How stored values become what the network sees."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import DTypeLike, NDArray

from kcfs.structures.arrays import Array
from kcfs.structures.windows import Size, Window

Pixels = NDArray[np.uint8]  # (H, W, 3), RGB
Mask = NDArray[np.bool_]  # (H, W), true where a pixel holds data

GREY = 114  # what the network sees of padding and of nodata; real pixels may have it too
DIVISOR = 255
MAX_PIXELS = 1_000_000_000
STRETCH_PERCENTILES = (0.5, 99.5)
STRETCH_SAMPLE_SIDE = 1000
_FILL_MAGNITUDE = np.float32(1e30)  # floats past it are fill values, such as −FLT_MAX


class MaskedPixels(NamedTuple):
    """An image's pixels, and which of them hold data. Those that do not are `GREY`."""

    pixels: Pixels
    valid: Mask | None = None  # None if all do

    def cropped(self, window: Window) -> "MaskedPixels":
        left, top, right, bottom = window
        part = np.s_[top:bottom, left:right]
        return MaskedPixels(self.pixels[part], None if self.valid is None else self.valid[part])

    def resized(self, size: Size) -> "MaskedPixels":
        valid = None if self.valid is None else resize_mask(self.valid, size)
        return MaskedPixels(resize(self.pixels, size), valid)


class Stretch(NamedTuple):
    """The values of one type that become 0 and 255."""

    dtype: str
    low: float
    high: float

    @classmethod
    def from_values(cls, bands: NDArray[Any], valid: NDArray[np.bool_] | None) -> Self:
        grid = (slice(None, None, -(-max(bands.shape[:2]) // STRETCH_SAMPLE_SIDE)),) * 2
        values = bands[grid] if valid is None else bands[grid][valid[grid]]
        if not values.size:
            return cls(bands.dtype.name, 0, 0)
        low, high = np.percentile(values, STRETCH_PERCENTILES).tolist()
        if low == high:
            return cls(bands.dtype.name, float(values.min()), float(values.max()))
        return cls(bands.dtype.name, low, high)

    @staticmethod
    def sample_size(size: Size) -> Size:
        return fitted_size(size, min(STRETCH_SAMPLE_SIDE, max(size)))

    def fits(self, dtype: DTypeLike) -> bool:
        """Whether it is meant for this type. A float means the same at any precision."""
        own = np.dtype(self.dtype)
        other = np.dtype(dtype)
        return own.name == other.name or own.kind == other.kind == "f"

    def apply(self, bands: NDArray[Any]) -> Pixels:
        stretched = np.empty(bands.shape, np.uint8)
        for row, source in zip(stretched, bands, strict=True):  # by rows, to need no float copy
            row[:] = np.nan_to_num(np.interp(source, [self.low, self.high], [0, 255])).round()
        return stretched


def to_rgb(
    values: NDArray[Any], valid: Mask | None = None, stretch: Stretch | None = None
) -> MaskedPixels:
    """Converts (H, W, 1) grey or (H, W, 3) RGB values of any type.

    8-bit values are kept. Others are stretched between two percentiles of the whole image,
    the same for all bands so that colours keep their balance. A `stretch` for their type wins.
    """
    valid = intersection(valid, measured(values))
    if values.dtype != np.uint8:
        if not stretch or not stretch.fits(values.dtype):
            stretch = Stretch.from_values(values, valid)
        values = stretch.apply(values)
    if values.shape[2] == 1:
        values = values.repeat(3, axis=2)
    if valid is not None:
        values = np.where(valid[..., None], values, np.uint8(GREY))
    return MaskedPixels(np.ascontiguousarray(values), valid)


def measured(values: NDArray[Any]) -> Mask | None:
    """The pixels of (H, W, bands) values that are neither NaN nor a fill value."""
    if values.dtype.kind != "f":
        return None
    return np.asarray((np.abs(values) < _FILL_MAGNITUDE).all(axis=2))


def intersection(*masks: Mask | None) -> Mask | None:
    """The pixels that are valid in all the masks, or None if that is every pixel."""
    partial = [mask for mask in masks if mask is not None and not mask.all()]
    return reduce(np.logical_and, partial) if partial else None


def is_mostly_nodata(valid: Mask | None) -> bool:
    """Whether a box with these pixels lies on nodata, rather than beside it."""
    return valid is not None and bool(valid.mean() < 0.25)


def fitted_size(size: Size, long_side: int) -> Size:
    width, height = (max(round(side * long_side / max(size)), 1) for side in size)
    return width, height


def resize(pixels: Pixels, size: Size) -> Pixels:
    if size == pixels.shape[1::-1]:
        return pixels
    # Bilinear sampling is quicker, but below half size it would skip pixels.
    method = cv2.INTER_AREA if 2 * size[0] < pixels.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, size, interpolation=method), np.uint8)


def resize_mask(valid: Mask, size: Size) -> Mask | None:
    resized = cv2.resize(valid.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
    return intersection(resized.view(np.bool_))


def normalize(pixels: Array) -> Array:
    """Bytes as the 32-bit floats from 0 to 1 that a network takes."""
    if isinstance(pixels, np.ndarray):
        return np.divide(pixels, DIVISOR, dtype=np.float32)
    return pixels / DIVISOR


def stride_padding(sides: Sequence[int], stride: int) -> list[int]:
    """The pixels that each side lacks to be a multiple of a network's stride."""
    return [-side % stride for side in sides]


def pad_to_stride(pixels: Pixels, stride: int, centred: bool) -> tuple[Pixels, tuple[int, int]]:
    """Pads with grey, all round or only below and to the right. Also gives the image's x and y."""
    rows, columns = stride_padding(pixels.shape[:2], stride)
    top, left = (rows // 2, columns // 2) if centred else (0, 0)
    margins = (top, rows - top, left, columns - left)
    padded = cv2.copyMakeBorder(pixels, *margins, cv2.BORDER_CONSTANT, value=(GREY,) * 3)
    return np.asarray(padded, np.uint8), (left, top)
