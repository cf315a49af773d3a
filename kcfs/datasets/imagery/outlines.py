"""The polygons of an `--aoi` layer."""

from pathlib import Path

import shapely
from shapely import Geometry

from kcfs.datasets.imagery.layers import Layer
from kcfs.datasets.imagery.scenes import Scene
from kcfs.support.errors import InputError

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
