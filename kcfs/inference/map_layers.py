"""Detections as a map layer."""

import io
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyogrio.raw
import shapely

from kcfs.datasets.imagery.georeference import WGS84, Georeference, ground_steps
from kcfs.geometry.boxes import Floats
from kcfs.support.errors import InputError
from kcfs.support.files import replacing

if TYPE_CHECKING:
    from kcfs.inference.detections import Detections

_DEGREE_DIGITS = 9  # a tenth of a millimetre


def write_layer(path: Path, found: "Detections", place: Georeference) -> None:
    """A GeoPackage in the raster's CRS or, by the suffix, GeoJSON in WGS84."""
    geojson = path.suffix.lower() == ".geojson"
    if geojson and place.footprint is None:
        raise InputError(
            found.path or path, "it has no place in WGS84, which GeoJSON needs. Use a GeoPackage."
        )
    crs = WGS84 if geojson else place.crs
    corners = place.to_map(found.corners.reshape(-1, 2), crs).reshape(-1, 4, 2)
    fields = {"class": np.array(found.names, object)[found.classes], "score": found.scores.round(6)}
    if found.oriented:
        fields |= _measures(found.corners, place)
    content = io.BytesIO()
    pyogrio.raw.write(
        content,
        shapely.to_wkb(shapely.orient_polygons(shapely.polygons(corners))),
        list(fields.values()),
        list(fields),
        layer=path.stem if geojson else "detections",
        driver="GeoJSON" if geojson else "GPKG",
        geometry_type="Polygon",
        crs=crs,
        layer_options={"RFC7946": "YES", "COORDINATE_PRECISION": _DEGREE_DIGITS} if geojson else {},
    )
    with replacing(path) as file:
        file.write(content.getbuffer())


def _measures(corners: Floats, place: Georeference) -> dict[str, Floats]:
    """Metres on the ground, and the long side's degrees clockwise from north, from 0 to 180.

    A map with no place on the Earth gives its own units, and its own north.
    """
    on_earth = place.footprint is not None
    points = [place.to_map(corners[:, corner], WGS84 if on_earth else None) for corner in range(3)]
    steps = np.array(
        [ground_steps(start, end) if on_earth else end - start for start, end in pairwise(points)]
    )
    lengths = np.linalg.norm(steps, axis=2)
    east, north = steps[lengths.argmax(axis=0), np.arange(len(corners))].T
    return {
        "length": lengths.max(axis=0).round(3),
        "width": lengths.min(axis=0).round(3),
        "orientation": (np.degrees(np.arctan2(east, north)) % 180).round(2) % 180,
    }
