"""Reading what is intact of a damaged raster, and listing what is not."""

from typing import TYPE_CHECKING

from kcfs.io.pixels import MaskedPixels
from kcfs.io.scenes import ImageSource, Scene
from kcfs.structures.windows import Size, Window
from kcfs.support.errors import InputError

if TYPE_CHECKING:
    from kcfs.io.rasters.damaged import DamagedRaster


class SalvagedScene(Scene):
    """A scene of a whole image, in which the parts that cannot be read count as nodata."""

    def __init__(self, image: ImageSource) -> None:
        super().__init__(image)
        self.error: InputError | None = None  # the error that started the salvage
        self._damaged: DamagedRaster | None = None
        if self.sources:  # a read does not always report a missing source
            try:
                self.check_intact()
            except InputError as error:
                self._start_salvage(error)

    def unread(self) -> list[Window]:
        """The xyxy windows that have failed to read so far."""
        return self._damaged.unread() if self._damaged else []

    def touches_unread(self, window: Window) -> bool:
        """Whether a window overlaps a part that has failed to read."""
        return bool(self._damaged and self._damaged.touches_unread(window))

    def read_masked(
        self, window: Window | None = None, size: Size | None = None, rough: bool = False
    ) -> MaskedPixels:
        """Reads a window as `Scene` does. If that fails, reads around the damage instead."""
        try:
            return super().read_masked(window, size, rough)
        except InputError as error:
            self._start_salvage(error)
        return super().read_masked(window, size, rough)

    def _start_salvage(self, error: InputError) -> None:
        """Switches to the slower `DamagedRaster`, or raises `error` if that cannot help."""
        file = self.file
        if self._damaged or not file or not self._raster or self._orientation != 1:
            raise error
        from kcfs.io.rasters.damaged import DamagedRaster  # GDAL is slow to import

        self.error = error
        self._raster = self._damaged = DamagedRaster(file.path, file.bands, file.stretch)
