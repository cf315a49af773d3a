"""Any image, from a thumbnail to a raster larger than memory, behind one way of reading it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kcfs.io.arrays import split_alpha, with_picture_bands
from kcfs.io.images import (
    apply_orientation,
    decode_image,
    header_size,
    is_raster,
    tiff_orientation,
)
from kcfs.io.pixels import (
    Mask,
    MaskedPixels,
    Pixels,
    Stretch,
    fit_stretch,
    fitted_size,
    require_pixel_count,
    resize_mask,
    to_rgb,
)
from kcfs.structures.windows import Size, Window

if TYPE_CHECKING:
    from kcfs.io.georeference import Georeference
    from kcfs.io.rasters.raster import Raster


@dataclass(frozen=True, slots=True)
class ImageFile:
    path: Path
    bands: tuple[int, ...] | None = None  # from 1
    region: Window | None = None  # the part of it that is meant
    stretch: Stretch | None = None  # in place of its own


ImageSource = ImageFile | MaskedPixels | Pixels


class Scene:
    """An image as upright 8-bit RGB, with a mask of the pixels that hold data.

    A raster is read window by window; others are decoded on first use.
    """

    def __init__(self, image: ImageSource) -> None:
        self._image = MaskedPixels(image) if isinstance(image, np.ndarray) else image
        self._raster: Raster | None = None
        self._orientation = 1
        self.file = image if isinstance(image, ImageFile) else None
        self.georeference: Georeference | None = None
        if isinstance(self._image, ImageFile):
            size = self._open(self._image)
            self._region = self._image.region or (0, 0, *size)
        else:
            height, width, _ = self._image.pixels.shape
            self._region = (0, 0, width, height)
        left, top, right, bottom = self._region
        self.size: Size = (right - left, bottom - top)

    @property
    def gsd(self) -> tuple[float, float] | None:
        return self.georeference.gsd if self.georeference else None

    @property
    def has_gaps(self) -> bool:
        """Whether it is a raster that can have nodata."""
        return bool(self._raster and self._raster.has_gaps)

    @property
    def sources(self) -> list[Path]:
        """The other files that its pixels come from, through any depth of VRTs."""
        return self._raster.sources if self._raster else []

    def own_stretch(self) -> Stretch | None:
        """None for 8-bit values."""
        if self._raster:
            return self._raster.own_stretch
        if not self.file:
            return None
        values, valid = split_alpha(decode_image(self.file.path))
        return None if values.dtype == np.uint8 else fit_stretch(values, valid)

    def report_bands(self) -> None:
        """Logs which of a raster's bands are used."""
        if self._raster:
            self._raster.report_bands()

    def require_whole(self) -> None:
        if self._raster:
            self._raster.require_whole()

    def read(
        self, window: Window | None = None, size: Size | None = None, rough: bool = False
    ) -> Pixels:
        """A window (default: all) at a size (default: its own). `rough` is for previews."""
        return self.read_masked(window, size, rough).pixels

    def read_masked(
        self, window: Window | None = None, size: Size | None = None, rough: bool = False
    ) -> MaskedPixels:
        """What `read` gives, and which of those pixels hold data."""
        left, top, right, bottom = window = self._in_image(window)
        size = size or (right - left, bottom - top)
        if self.file:
            require_pixel_count(self.file.path, *size)
        if self._raster and self._orientation == 1:
            return self._raster.read(window, size, rough)
        return self._decoded.cropped(window).resized(size)

    def valid(self, size: Size, window: Window | None = None) -> Mask | None:
        """A coarse (height, width) mask of the pixels that hold data, or None if all do."""
        window = self._in_image(window)
        if self._raster and (self._orientation == 1 or not self.has_gaps):
            return self._raster.valid(window, size)
        valid = self._decoded.cropped(window).valid
        return None if valid is None else resize_mask(valid, size)

    def overview(self, side: int) -> Pixels:
        """All of it, with a long side of `side`."""
        return self.read(size=fitted_size(self.size, side), rough=max(self.size) > 4096)

    def _in_image(self, window: Window | None) -> Window:
        """A window of the region (default: all of it), in the whole image's pixels."""
        x, y, *_ = self._region
        left, top, right, bottom = window or (0, 0, *self.size)
        return (x + left, y + top, x + right, y + bottom)

    def _open(self, image: ImageFile) -> Size:
        if not is_raster(image.path):
            return header_size(image.path)
        from kcfs.io.rasters.raster import Raster  # GDAL is slow to import

        self._raster = Raster(image.path, image.bands, image.stretch)
        self.georeference = self._raster.georeference
        if not self.georeference:  # which, as in a GIS, counts pixels as they are stored
            self._orientation = tiff_orientation(image.path)
        width, height = self._raster.size
        return (height, width) if self._orientation > 4 else (width, height)

    @cached_property
    def _decoded(self) -> MaskedPixels:
        if not isinstance(self._image, ImageFile):
            return self._image
        if not self._raster:
            picture = to_rgb(*split_alpha(decode_image(self._image.path)), self._image.stretch)
            return with_picture_bands(picture, self._image.bands)
        size = self._raster.size
        require_pixel_count(self._image.path, *size)
        pixels, valid = self._raster.read((0, 0, *size), size)
        return MaskedPixels(
            apply_orientation(pixels, self._orientation),
            None if valid is None else apply_orientation(valid, self._orientation),
        )
