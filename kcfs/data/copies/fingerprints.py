"""Fingerprints, by which copies of an image are known. Checkpoints keep them for good.

A fingerprint says where an image is lighter or darker than its surroundings:

1. The upright image is made grey, loses any letterbox bars, and is stretched to 140 px square.
2. A border of flat black, white or padding grey is left out.
3. The rest is smoothed (a Gaussian of sigma 1.8 px) and averaged in 35×35 cells.
4. Each cell loses the plane that fits its surroundings (a Gaussian of sigma 1.6 cells). It becomes
   1 or −1 if what is left is over half of what is usual there, and otherwise 0.
5. Row by row, five cells make a byte: the sum of (cell + 1) × 3^place.

Fingerprints are compared by correlation, so a library that rounds differently does no harm.
A change to these steps would leave the fingerprints in existing checkpoints without a match.
"""

import hashlib
from contextlib import nullcontext
from threading import Lock

import cv2
import numpy as np
from numpy.typing import NDArray

from kcfs.data.copies.cache import cached, cached_for_file
from kcfs.data.copies.neighbours import link_across, link_within
from kcfs.data.copies.registration import SIDE, Patterns
from kcfs.io.images import is_jpeg, jpeg_preview
from kcfs.io.pixels import MAX_PIXELS
from kcfs.io.scenes import ImageFile, Scene
from kcfs.structures.arrays import Ints

Grey = NDArray[np.float32]  # (H, W), from 0 to 255

_PLACES = 3 ** np.arange(5)
_DIGITS = (np.arange(256)[:, None] // _PLACES % 3 - 1).astype(np.int8)
FINGERPRINT_BYTES = SIDE**2 // len(_PLACES)

_SEARCHES = "copies-2"  # a cache, whose number must rise whenever the matching changes
_SQUARE = 4 * SIDE  # pixels
_PREVIEW = 2 * _SQUARE
_HUGE = 25_000_000  # pixels
_ONE_HUGE_IMAGE = Lock()  # threads must not each hold gigabytes
_PADDING_GREYS = (114, 127, 128)
_FLAT_BACKGROUND = 0.1
_SMOOTHING = 1.8  # in pixels, so that a shift by part of a cell changes little
_WHITE = 253
_FLAT = 2  # grey levels by which JPEG disturbs a flat area
_FAINTEST = 0.25  # grey levels
_FEWEST_CELLS = 60  # a lone speck on a flat ground makes fewer, and is like any other
_SURROUNDINGS = 1.6  # a Gaussian's sigma, in cells


def fingerprint(file: ImageFile) -> NDArray[np.uint8] | None:
    """The image's fingerprint, whatever its bands and stretch. Lost pixels are an error.

    A flat image has none, nor has a huge georeferenced raster, which is known by its ground.
    """
    plain = ImageFile(file.path, region=file.region)
    if file.region or file.path.suffix.lower() == ".vrt":  # whose sources can change
        packed = _compute(plain)
    else:
        packed = cached_for_file("fingerprints-2", file.path, lambda: _compute(plain))
    return np.frombuffer(packed, np.uint8) if packed else None


def find_copies(
    prints: NDArray[np.uint8], others: NDArray[np.uint8] | None = None
) -> tuple[Ints, Ints]:
    """Pairs of rows that are copies of one another.

    With `others`, each row of `prints` that has a copy among them is paired with one.
    Without, the connected components of the pairs are the groups of copies.
    """
    rows = np.concatenate([prints] if others is None else [prints, others])
    key = f"{len(prints)} {others is None} {hashlib.blake2b(rows.tobytes()).hexdigest()}"

    def search() -> bytes:
        patterns = Patterns(_DIGITS[rows].reshape(-1, SIDE, SIDE))
        link = link_within if others is None else link_across
        return link(patterns.descriptors(), len(prints), patterns.match).astype("<i4").tobytes()

    found = cached(_SEARCHES, key, key, search) if len(prints) else b""
    first, second = np.frombuffer(found, "<i4").astype(np.int64).reshape(-1, 2).T
    return first, second if others is None else second - len(prints)


def _compute(file: ImageFile) -> bytes:
    if (grey := _preview(file)) is None:
        return b""
    height, width = np.minimum(grey.shape, _PREVIEW).tolist()
    grey = np.asarray(cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
    cells = _pattern(grey)
    if np.count_nonzero(cells) < _FEWEST_CELLS:
        return b""
    return bytes(((cells + 1).reshape(-1, len(_PLACES)) @ _PLACES).astype(np.uint8))


def _preview(file: ImageFile) -> NDArray[np.uint8] | None:
    """The image in grey and at a reduced size, unless it is too large to be worth reading."""
    if is_jpeg(file.path) and not file.region:
        return jpeg_preview(file.path, _SQUARE)
    scene = Scene(file)
    width, height = scene.size
    if width * height > (_HUGE if scene.georeference else MAX_PIXELS):
        return None
    factor = max(min(width, height) // _PREVIEW, 1)  # a whole one, so that pixels are averaged
    with _ONE_HUGE_IMAGE if width * height > _HUGE else nullcontext():
        pixels = scene.read(size=(width // factor, height // factor))
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8)


def _pattern(grey: NDArray[np.uint8]) -> NDArray[np.int8]:
    square = _resized(_without_bars(grey).astype(np.float32), _SQUARE)
    valid = _inside_border(square)
    sums, weights = (_resized(_blurred(one, _SMOOTHING), SIDE) for one in (square * valid, valid))
    cells = sums / weights.clip(1e-6)
    weights[weights < 0.5] = 0
    detail = (cells - _local_planes(cells, weights)) * weights
    usual = _blurred(np.abs(detail), _SURROUNDINGS)
    stands_out = np.abs(detail) > np.maximum(usual / 2, _FAINTEST)
    return np.asarray(np.sign(detail) * stands_out, np.int8)


def _local_planes(cells: Grey, weights: Grey) -> Grey:
    """What a plane through its surroundings gives for each cell.

    A plain mean would be biased at a border, and so find an edge in every smooth gradient.
    """
    y, x = np.indices(cells.shape)
    terms = np.dstack([np.ones_like(x), x, y, cells, x * x, x * y, y * y, x * cells, y * cells])
    sums = _blurred(terms * weights[..., None], _SURROUNDINGS).transpose(2, 0, 1)
    mean_x, mean_y, mean, xx, xy, yy, xv, yv = sums[1:] / np.maximum(sums[0], 1e-9)
    xx = xx - mean_x**2 + 0.01  # keeps a lone row or column solvable
    yy = yy - mean_y**2 + 0.01
    xy = xy - mean_x * mean_y
    xv = xv - mean_x * mean
    yv = yv - mean_y * mean
    rise = (yy * xv - xy * yv) * (x - mean_x) + (xx * yv - xy * xv) * (y - mean_y)
    return np.asarray(mean + rise / (xx * yy - xy**2), np.float32)


def _without_bars(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Cuts off the flat margins that end in a straight edge."""
    for _ in range(4):  # twice each way, for an image with a margin inside a letterbox
        top = _bar_height(grey)
        bottom = _bar_height(grey[::-1])
        # A letterbox has two alike. One white bar is more likely to be burnt-out concrete.
        if abs(top - bottom) > 2:
            top = 0 if grey[0].mean() > _WHITE else top
            bottom = 0 if grey[-1].mean() > _WHITE else bottom
        if len(grey) - top - bottom >= SIDE // 2:
            grey = grey[top : len(grey) - bottom]
        grey = grey.T
    return grey


def _bar_height(grey: NDArray[np.uint8]) -> int:
    if grey[0].std() > _FLAT:
        return 0
    differences = np.abs(grey - grey[0].mean(dtype=np.float32))
    by_row = differences.mean(axis=1)
    if not len(changed := np.flatnonzero(by_row > _FLAT)):
        return 0
    # Ringing and blending spread the edge over a few rows. It lies where they are half way.
    near = by_row[changed[0] : changed[0] + 8]
    height = int(changed[0] + np.argmax(near > near.max() / 2))
    straight = (differences[height : height + 3] > _FLAT).mean() > 0.6
    abrupt = by_row[: max(height - 3, 1)].mean() < near.max() / 8
    return height if straight and abrupt else 0


def _inside_border(square: Grey) -> Grey:
    """1 well inside the convex hull of all that is not nodata, whose outline images share."""
    fills = (square <= 1) | (square > _WHITE) | np.isin(square.round(2), _PADDING_GREYS)
    flat = cv2.erode(fills.astype(np.uint8), np.ones((7, 7), np.uint8))
    if not flat.any() or flat.all():
        return np.ones_like(square)
    hull = np.zeros_like(square)
    cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(1 - flat)), [1])
    if flat[hull > 0].mean() > _FLAT_BACKGROUND:  # it lies between objects, and is no border
        return np.ones_like(square)
    return np.asarray(cv2.erode(hull, np.ones((13, 13), np.uint8)), np.float32)


def _resized(grey: Grey, side: int) -> Grey:
    return np.asarray(cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA), np.float32)


def _blurred(values: Grey, sigma: float) -> Grey:
    return np.asarray(cv2.GaussianBlur(values, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT))
