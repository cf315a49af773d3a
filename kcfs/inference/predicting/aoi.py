"""Limiting detection to the polygons of `--aoi`."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from kcfs.datasets.imagery.layers import Layer
from kcfs.datasets.imagery.scenes import ImageFile, ImageSource, Scene
from kcfs.geometry.boxes import Boxes, centres
from kcfs.geometry.windows import Window
from kcfs.support.errors import InputError
from kcfs.support.progress import log

_EDGE_STEPS = 256  # a long straight edge bends in another CRS


class Area:
    """Polygons in one scene's pixels."""

    def __init__(self, shapes: NDArray[Any]) -> None:
        self._shape = shapely.union_all(shapes)
        shapely.prepare(self._shape)

    def touches(self, window: Window) -> bool:
        return bool(self._shape.intersects(shapely.box(*window)))

    def holds(self, boxes: Boxes) -> NDArray[np.bool_]:
        """Whether each box's centre is inside."""
        return np.asarray(shapely.intersects_xy(self._shape, centres(boxes)))


class AreaOfInterest:
    def __init__(self, path: Path) -> None:
        self._layer = layer = Layer(path)
        if not (shapely.area(layer.shapes) > 0).any():
            raise InputError(layer.path, "--aoi needs a polygon, and this layer has none.")
        layer.shapes = layer.shapes[shapely.area(layer.shapes) > 0]
        layer.shapes = shapely.segmentize(layer.shapes, shapely.length(layer.shapes) / _EDGE_STEPS)

    @staticmethod
    def unplaceable(path: Path) -> InputError:
        return InputError(path, "it has no georeference, so --aoi cannot be placed on it.")

    def on(self, scene: Scene, image: ImageSource) -> Area:
        assert isinstance(image, ImageFile)
        if not scene.georeference:
            raise self.unplaceable(image.path)
        _, shapes = self._layer.in_pixels(scene.georeference)
        if not len(shapes):
            log.warning("%s lies wholly outside --aoi.", image.path)
        return Area(shapes)
