"""The polygons of an `--aoi` layer."""

from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from kcfs.io.layers.layer import Layer
from kcfs.io.scenes import ImageFile, ImageSource, Scene
from kcfs.structures.boxes import Boxes, centres
from kcfs.structures.windows import Window
from kcfs.support.errors import InputError
from kcfs.support.progress import log

_EDGE_STEPS = 256  # a long straight edge bends in another CRS


class Outlines:
    """A layer's polygons, to be laid on rasters."""

    def __init__(self, path: Path) -> None:
        self._layer = layer = Layer(path)
        if not (shapely.area(layer.shapes) > 0).any():
            raise InputError(layer.path, "--aoi needs a polygon, and this layer has none.")
        layer.shapes = layer.shapes[shapely.area(layer.shapes) > 0]
        layer.shapes = shapely.segmentize(layer.shapes, shapely.length(layer.shapes) / _EDGE_STEPS)

    def on(self, scene: Scene, path: Path) -> Geometry:
        """Their union in the pixels of the scene at `path`, cut to it."""
        if not scene.georeference:
            raise unplaceable(path)
        return shapely.union_all(self._layer.in_pixels(scene.georeference)[1])


def unplaceable(path: Path) -> InputError:
    """The error for an input that is on no map."""
    return InputError(path, "it has no georeference, so --aoi cannot be placed on it.")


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


class AreaOfInterest(Outlines):
    unplaceable = staticmethod(unplaceable)

    def area(self, scene: Scene, image: ImageSource) -> Area:
        assert isinstance(image, ImageFile)
        if (shape := self.on(scene, image.path)).is_empty:
            log.warning("%s lies wholly outside --aoi.", image.path)
        return Area(shape)
