"""Any image, from a thumbnail to a raster larger than memory, behind one way of reading it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kcfs.datasets.imagery.images import (
    apply_orientation,
    decode_image,
    header_size,
    is_raster,
    tiff_orientation,
)
from kcfs.datasets.imagery.pixels import (
    Pixels,
    Stretch,
    fit_stretch,
    fitted_size,
    require_pixel_count,
    resize,
    to_rgb,
)
from kcfs.geometry.windows import Size, Window

if TYPE_CHECKING:
    from kcfs.datasets.imagery.georeference import Georeference
    from kcfs.datasets.imagery.rasters import Raster


@dataclass(frozen=True, slots=True)
class ImageFile:
    path: Path
    bands: tuple[int, ...] | None = None  # from 1
    region: Window | None = None  # the part of it that is meant
    stretch: Stretch | None = None  # in place of its own


ImageSource = ImageFile | Pixels


class Scene:
    """Upright 8-bit RGB. A raster is read window by window; others are decoded on first use."""

    def __init__(self, image: ImageSource) -> None:
        self._image = image
        self._raster: Raster | None = None
        self._orientation = 1
        self.georeference: Georeference | None = None
        if isinstance(image, ImageFile):
            size = self._open(image)
            self._region = image.region or (0, 0, *size)
        else:
            self._region = (0, 0, image.shape[1], image.shape[0])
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
        """The other files that it is made of."""
        return self._raster.sources if self._raster else []

    def own_stretch(self) -> Stretch | None:
        """None for 8-bit values."""
        if self._raster:
            return self._raster.own_stretch
        values = (
            decode_image(self._image.path) if isinstance(self._image, ImageFile) else self._image
        )
        return (
            None if values.dtype == np.uint8 else fit_stretch(np.atleast_3d(values)[..., :3], None)
        )

    def require_whole(self) -> None:
        if self._raster:
            self._raster.require_whole()

    def read(
        self, window: Window | None = None, size: Size | None = None, rough: bool = False
    ) -> Pixels:
        """A window (default: all) at a size (default: its own). `rough` is for previews."""
        (x, y, *_), (left, top, right, bottom) = self._region, window or (0, 0, *self.size)
        size = size or (right - left, bottom - top)
        if isinstance(self._image, ImageFile):
            require_pixel_count(self._image.path, *size)
        if self._raster and self._orientation == 1:
            return self._raster.read((x + left, y + top, x + right, y + bottom), size, rough)
        return resize(self._decoded[y + top : y + bottom, x + left : x + right], size)

    def overview(self, side: int) -> Pixels:
        """All of it, with a long side of `side`."""
        return self.read(size=fitted_size(self.size, side), rough=max(self.size) > 4096)

    def _open(self, image: ImageFile) -> Size:
        if not is_raster(image.path):
            return header_size(image.path)
        from kcfs.datasets.imagery.rasters import Raster  # GDAL is slow to import

        self._raster = Raster(image.path, image.bands, image.stretch)
        self.georeference = self._raster.georeference
        if not self.georeference:  # which, as in a GIS, counts pixels as they are stored
            self._orientation = tiff_orientation(image.path)
        width, height = self._raster.size
        return (height, width) if self._orientation > 4 else (width, height)

    @cached_property
    def _decoded(self) -> Pixels:
        if not isinstance(self._image, ImageFile):
            return self._image
        if not self._raster:
            pixels = to_rgb(decode_image(self._image.path), stretch=self._image.stretch)
            bands = self._image.bands
            # A picture made from more bands already shows the right ones.
            return (
                pixels[..., np.resize(bands, 3) - 1].copy() if bands and max(bands) <= 3 else pixels
            )
        size = self._raster.size
        require_pixel_count(self._image.path, *size)
        return apply_orientation(self._raster.read((0, 0, *size), size), self._orientation)
