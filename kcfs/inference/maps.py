"""Detections as a map layer."""

import io
from pathlib import Path

import numpy as np
import pyogrio.raw
import shapely

from kcfs.datasets.georeference import WGS84, Georeference
from kcfs.geometry.boxes import xyxy_to_quads
from kcfs.inference.detections import Detections
from kcfs.support.errors import InputError
from kcfs.support.files import replacing

_DEGREE_DIGITS = 9  # a tenth of a millimetre


def write_layer(path: Path, found: Detections, place: Georeference) -> None:
    """A GeoPackage in the raster's CRS or, by the suffix, GeoJSON in WGS84."""
    geojson = path.suffix.lower() == ".geojson"
    if geojson and place.footprint is None:
        raise InputError(
            found.path or path, "it has no place in WGS84, which GeoJSON needs. Use a GeoPackage."
        )
    crs = WGS84 if geojson else place.crs
    corners = place.to_map(xyxy_to_quads(found.boxes).reshape(-1, 2), crs).reshape(-1, 4, 2)
    content = io.BytesIO()
    pyogrio.raw.write(
        content,
        shapely.to_wkb(shapely.orient_polygons(shapely.polygons(corners))),
        [np.array(found.names, object)[found.classes], found.scores.round(6)],
        ["class", "score"],
        layer=path.stem if geojson else "detections",
        driver="GeoJSON" if geojson else "GPKG",
        geometry_type="Polygon",
        crs=crs,
        layer_options={"RFC7946": "YES", "COORDINATE_PRECISION": _DEGREE_DIGITS} if geojson else {},
    )
    with replacing(path) as file:
        file.write(content.getbuffer())
