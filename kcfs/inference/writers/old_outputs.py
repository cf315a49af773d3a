"""Telling what `detect.py` wrote from a user's files, in a run folder that has no list of them."""

from pathlib import Path

import cv2
import numpy as np

from kcfs.io.images import WRITABLE_SUFFIXES
from kcfs.support.errors import InputError
from kcfs.support.files import MIB

_HEADER = 160  # bytes, which take in a JPEG's quantisation tables
_LARGEST_PICTURE = 64 * MIB


def looks_like_output(path: Path) -> bool:
    """Whether a picture, a video or a map layer is encoded just as `detect.py` writes them."""
    suffix = path.suffix.lower()
    if suffix in (".gpkg", ".geojson"):
        return _has_our_fields(path)
    if suffix == ".mp4":
        codec = cv2.VideoCapture(str(path.absolute())).get(cv2.CAP_PROP_FOURCC)
        return codec in (cv2.VideoWriter.fourcc(*"mp4v"), cv2.VideoWriter.fourcc(*"FMP4"))
    if suffix not in WRITABLE_SUFFIXES or not 0 < path.stat().st_size < _LARGEST_PICTURE:
        return False
    content = path.read_bytes()
    try:
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
        if pixels is None:
            return False
        _, again = cv2.imencode(".jpg" if suffix == ".mpo" else suffix, pixels)
    except cv2.error:
        return False
    return again[:_HEADER].tobytes() == content[:_HEADER]


def _has_our_fields(path: Path) -> bool:
    from kcfs.io.vectors.layer import VectorLayer  # GDAL is slow to import

    try:
        fields = set(VectorLayer(path).fields)
    except InputError:
        return False
    return fields - {"length", "width", "orientation"} == {"class", "score"}
