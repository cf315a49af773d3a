"""Which ground an image shows: by its georeference, by its name as a tile, or as a file."""

import hashlib
import re
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from kcfs.data.sample import Place, Sample
from kcfs.structures.arrays import Floats
from kcfs.structures.boxes import corners
from kcfs.structures.homography import image_to_quad, project
from kcfs.structures.windows import Window
from kcfs.support.files import fold_name

if TYPE_CHECKING:
    from kcfs.io.georeference import Georeference

EARTH = 0  # the frame of WGS84
_ROBOFLOW = re.compile(r"(.+?)(?:_(?:jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-z]+")
_DOTA_TILE = re.compile(r"(.+?)__(\d+(?:[.-]\d+)?)__(\d+)___(\d+)(?:\D.*)?")
_SAHI_TILE = re.compile(r"(.+)_(\d+)_(\d+)_(\d+)_(\d+)")
_DEVKIT_SIDE = 1024
_LARGEST_RATE = 16  # the devkit names a tile by its scale, and MMRotate by its side
_SMALLEST_TILE = 32


def mapped_place(georeference: "Georeference") -> Place:
    """A raster's ground on the Earth or, failing that, in its own CRS."""
    if georeference.footprint is None:
        quad = georeference.to_map(_quad((0, 0, *georeference.size)))
        return Place(digest(georeference.crs), quad)
    quad = georeference.footprint.copy()
    quad[:, 0] = np.unwrap(quad[:, 0], period=360)
    return Place(EARTH, quad)


def with_tile_place(sample: Sample) -> Sample:
    """The sample with the `place` that its name gives, if it is a tile without a georeference."""
    if not sample.place and (tile := _tile(sample)):
        scene, window = tile
        return replace(sample, place=Place(digest(scene), corners(window[None])[0]))
    return sample


def place_of(sample: Sample) -> Place:
    """A sample's place. Without a known one it has its own frame, which only its parts share."""
    return sample.place or Place(sample.signature, _quad((0, 0, *sample.size)))


def place_of_window(sample: Sample, window: Window | Floats) -> Place:
    """The ground that a window of a sample shows."""
    return Place(place_of(sample).frame, project(_quad(window), to_ground(sample)))


def to_ground(sample: Sample) -> Floats:
    """The 3×3 homography from a sample's pixels to the coordinates of its place."""
    return image_to_quad(sample.size, place_of(sample).corners)


def between(sample: Sample, other: Sample) -> Floats:
    """The 3×3 homography from one sample's pixels to those of another in the same frame."""
    if sample is other:
        return np.eye(3)
    origin = place_of(other).corners[0]
    own = image_to_quad(sample.size, place_of(sample).corners - origin)
    theirs = image_to_quad(other.size, place_of(other).corners - origin)
    return np.asarray(np.linalg.solve(theirs, own))


def roboflow_source(sample: Sample) -> str | None:
    """The name of the upload that Roboflow made this image from."""
    match = _ROBOFLOW.fullmatch(fold_name(sample.path.stem))
    return match[1] if match else None


def digest(content: object) -> int:
    """A signed 64-bit hash of plain data's `repr`, which is the same in every process."""
    hashed = hashlib.blake2b(repr(content).encode(), digest_size=8)
    return int.from_bytes(hashed.digest(), "little", signed=True)


def _tile(sample: Sample) -> tuple[str, Floats] | None:
    """The scene that a tile's name gives, and the tile's xyxy window in it."""
    source = roboflow_source(sample)  # Roboflow may have resized the tile
    stem = source or fold_name(sample.path.stem)
    if match := _DOTA_TILE.fullmatch(stem):
        rate = float(match[2].replace("-", "."))
        start = np.array([match[3], match[4]], float)
        if rate > _LARGEST_RATE:
            return match[1], np.r_[start, start + rate]
        size = np.maximum(sample.size, _DEVKIT_SIDE if source else 0)
        return (match[1], np.r_[start, start + size] / rate) if rate else None
    if match := _SAHI_TILE.fullmatch(stem):
        window = np.array(match.groups()[1:], float)
        size = window[2:] - window[:2]
        resized_square = source and size[0] == size[1] >= _SMALLEST_TILE
        # Dates and times are four numbers too, but they do not give the image's shape.
        if size.min() >= _SMALLEST_TILE and (resized_square or _same_shape(size, sample)):
            return match[1], window
    return None


def _same_shape(size: Floats, sample: Sample) -> bool:
    return bool(abs(size[0] / size[1] * sample.height - sample.width) <= 1)


def _quad(window: Window | Floats) -> Floats:
    return np.asarray(corners(np.array([window], float))[0])
