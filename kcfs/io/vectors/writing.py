"""Writing detections as a GeoPackage or GeoJSON layer."""

import io
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import shapely

from kcfs.io.georeference import WGS84, Georeference, ground_steps
from kcfs.structures.arrays import Floats
from kcfs.structures.boxes import Boxes, corners
from kcfs.structures.instances import Instances
from kcfs.structures.windows import Window
from kcfs.support.errors import InputError
from kcfs.support.files import atomic_write

Fields = dict[str, Any]  # a layer's attributes: an array of values for each name

_DEGREE_DIGITS = 9  # a tenth of a millimetre


def write_layer(path: Path, found: Instances, names: Sequence[str], place: Georeference) -> None:
    """Writes detections as a GeoPackage in the raster's CRS or, by suffix, GeoJSON in WGS84."""
    if _is_geojson(path) and place.footprint is None:
        cause = "the raster has no place in WGS84, which GeoJSON needs. Use a GeoPackage."
        raise InputError(path, cause)
    fields = {"class": np.array(names, object)[found.classes], "score": found.scores.round(6)}
    if found.oriented:
        fields |= _measures(corners(found.boxes), place)
    _write_boxes(path, "detections", found.boxes, fields, place)


def write_unread(path: Path, windows: Sequence[Window], place: Georeference) -> None:
    """Writes the windows that could not be read as a layer, in the formats of `write_layer`."""
    bounds = np.array(windows)
    fields = dict(zip(("x1", "y1", "x2", "y2"), bounds.T.copy(), strict=True))
    _write_boxes(path, "unread", bounds.astype(float), fields, place)


def _is_geojson(path: Path) -> bool:
    return path.suffix.lower() == ".geojson"


def _write_boxes(path: Path, layer: str, boxes: Boxes, fields: Fields, place: Georeference) -> None:
    """Writes boxes that are in the raster's pixels as polygons on the map."""
    geojson = _is_geojson(path)
    crs = WGS84 if geojson else place.crs
    outlines = place.to_map(corners(boxes).reshape(-1, 2), crs).reshape(-1, 4, 2)
    content = io.BytesIO()
    pyogrio.raw.write(
        content,
        shapely.to_wkb(shapely.orient_polygons(shapely.polygons(outlines))),
        list(fields.values()),
        list(fields),
        layer=path.stem if geojson else layer,
        driver="GeoJSON" if geojson else "GPKG",
        geometry_type="Polygon",
        crs=crs,
        layer_options={"RFC7946": "YES", "COORDINATE_PRECISION": _DEGREE_DIGITS} if geojson else {},
    )
    with atomic_write(path, spare=True) as file:
        file.write(content.getbuffer())


def _measures(quads: Floats, place: Georeference) -> Fields:
    """Each box's length and width in metres, and its long side's bearing from 0° to 180°.

    A map with no place on the Earth gives its own units, and its own north.
    """
    on_earth = place.footprint is not None
    points = [place.to_map(quads[:, corner], WGS84 if on_earth else None) for corner in range(3)]
    steps = np.array(
        [ground_steps(start, end) if on_earth else end - start for start, end in pairwise(points)]
    )
    lengths = np.linalg.norm(steps, axis=2)
    east, north = steps[lengths.argmax(axis=0), np.arange(len(quads))].T
    return {
        "length": lengths.max(axis=0).round(3),
        "width": lengths.min(axis=0).round(3),
        "orientation": (np.degrees(np.arctan2(east, north)) % 180).round(2) % 180,
    }
