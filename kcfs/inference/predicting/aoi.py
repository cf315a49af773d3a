"""Limiting detection to the polygons of `--aoi`."""

from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from kcfs.datasets.imagery.outlines import Outlines, unplaceable
from kcfs.datasets.imagery.scenes import ImageFile, ImageSource, Scene
from kcfs.geometry.boxes import Boxes, centres
from kcfs.geometry.windows import Window
from kcfs.support.progress import log


class Area:
    """Polygons in one scene's pixels."""

    def __init__(self, shape: shapely.Geometry) -> None:
        self._shape = shape
        shapely.prepare(self._shape)

    def touches(self, window: Window) -> bool:
        return bool(self._shape.intersects(shapely.box(*window)))

    def holds(self, boxes: Boxes) -> NDArray[np.bool_]:
        """Whether each box's centre is inside."""
        return np.asarray(shapely.intersects_xy(self._shape, centres(boxes)))


class AreaOfInterest:
    def __init__(self, path: Path) -> None:
        self._outlines = Outlines(path)

    unplaceable = staticmethod(unplaceable)

    def on(self, scene: Scene, image: ImageSource) -> Area:
        assert isinstance(image, ImageFile)
        if (shape := self._outlines.on(scene, image.path)).is_empty:
            log.warning("%s lies wholly outside --aoi.", image.path)
        return Area(shape)
