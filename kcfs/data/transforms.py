"""Transforms that act on an image and its boxes together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from kcfs.data.ignore import IgnoreMask, or_blank, with_boxes
from kcfs.io.pixels import GREY, Pixels
from kcfs.structures.boxes import (
    Boxes,
    Floats,
    Ints,
    areas,
    centres,
    clip,
    corners,
    is_oriented,
    moved,
    sides,
    upright,
)
from kcfs.structures.quads import shared_quad_areas
from kcfs.structures.windows import Size

_MIN_SIDE = 2.0


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """The part of a recipe that shapes the views; data/hyps/default.yaml explains each key."""

    crop: int
    on_object: float
    balance: float
    min_visible: float
    ignore_cut: bool
    mosaic: float
    mixup: float
    scale: float
    translate: float
    degrees: float
    shear: float
    perspective: float
    fliplr: float
    flipud: float
    transpose: float
    hsv_h: float
    hsv_s: float
    hsv_v: float


@dataclass(frozen=True)
class View:
    pixels: Pixels
    boxes: Boxes
    classes: Ints
    ignored: IgnoreMask | None = None  # where nothing is learned as background

    @property
    def size(self) -> Floats:
        """Width and height."""
        return np.array(self.pixels.shape[1::-1], np.float64)


def translation(offset: Floats) -> Floats:
    return np.array([[1, 0, offset[0]], [0, 1, offset[1]], [0, 0, 1]], np.float64)


def random_distortion(settings: Augmentation, rng: Generator) -> Floats:
    """A 3×3 matrix that zooms, turns, shears and mirrors about the origin."""
    zoom = 1 + rng.uniform(-1, 1) * settings.scale
    turn = np.radians(rng.uniform(-1, 1) * settings.degrees)
    shear_x, shear_y = np.tan(np.radians(rng.uniform(-1, 1, 2) * settings.shear))
    rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    mirror = np.diag(np.where(rng.random(2) < [settings.fliplr, settings.flipud], -1, 1))
    if rng.random() < settings.transpose:
        mirror = mirror[::-1]
    matrix = np.eye(3)
    matrix[:2, :2] = mirror @ [[1, shear_x], [shear_y, 1]] @ rotation * zoom
    matrix[2, :2] = rng.uniform(-1, 1, 2) * settings.perspective
    return matrix


def warp(
    view: View,
    matrix: Floats,
    width: int,
    height: int,
    min_visible: float,
    unturned: Ints | None = None,
    ignore_cut: bool = False,
) -> View:
    """Applies a 3×3 matrix. A box stays if `min_visible` of it is still in view.

    With `ignore_cut`, what shows of the others becomes ignored ground.
    Oriented boxes of the `unturned` classes stay upright squares, which is how they are labelled.
    """
    size = (width, height)
    pixels = _resample(view.pixels, matrix, size, GREY)
    ignored = None if view.ignored is None else _resample(view.ignored, matrix, size, 0)
    points = corners(view.boxes) @ matrix[:, :2].T + matrix[:, 2]
    whole = points[..., :2] / points[..., 2:].clip(1e-6)
    whole = whole if is_oriented(view.boxes) else upright(whole)
    if unturned is not None:
        rows = np.isin(view.classes, unturned)
        middles, reach = centres(whole[rows]), np.sqrt(areas(whole[rows]))[:, None] / 2
        whole[rows] = corners(np.hstack([middles - reach, middles + reach]))
    boxes = clip(whole, width, height)
    seen = areas(boxes)
    if is_oriented(boxes):  # of which a cut one holds more than is in view
        cut = np.flatnonzero((seen > 0) & (boxes != whole).any(axis=(1, 2)))
        seen[cut] = shared_quad_areas(whole[cut], corners(np.array([[0.0, 0, width, height]])))
    # An object larger than the view is judged by the most of it that could be seen.
    most = np.minimum(sides(whole), max(width, height)).prod(axis=1)
    sliver = (sides(boxes) < np.minimum(sides(whole), _MIN_SIDE) - 1e-6).any(axis=1)
    kept = (seen > min_visible * most) & ~sliver
    if ignore_cut:
        ignored = with_boxes(ignored, boxes[~kept & (seen > 0)], size)
    return View(pixels, boxes[kept], view.classes[kept], ignored)


def _resample(image: Pixels, matrix: Floats, size: Size, border: int) -> Pixels:
    # OpenCV counts from the centre of the first pixel, and boxes from its corner.
    half = np.full(2, 0.5)
    centred = translation(-half) @ matrix @ translation(half)
    if centred[2, :2].any():
        warped = cv2.warpPerspective(image, centred, size, borderValue=(border,) * 3)
    else:
        warped = cv2.warpAffine(image, centred[:2], size, borderValue=(border,) * 3)
    return np.asarray(warped, np.uint8)


def round_classes(boxes: Boxes, classes: Ints) -> Ints:
    """Those whose oriented labels are nearly all upright squares, such as storage tanks."""
    bounds = upright(boxes)
    lengths = np.sort(sides(bounds), axis=1)
    plain = (areas(boxes) > 0.9 * areas(bounds)) & (lengths[:, 0] > 0.75 * lengths[:, 1])
    return np.flatnonzero(np.bincount(classes, plain) > 0.7 * np.bincount(classes))


def paste(pieces: Sequence[tuple[View, int, int]], side: int) -> View:
    """Lays views on a grey square, each with its top-left corner at the given x and y."""
    canvas = np.full((side, side, 3), GREY, np.uint8)
    ignored = None
    for view, x, y in pieces:
        _lay(view.pixels, canvas, x, y)
        if view.ignored is not None:
            ignored = or_blank(ignored, (side, side))
            _lay(view.ignored, ignored, x, y)
    boxes = clip(np.vstack([moved(view.boxes, shift=(x, y)) for view, x, y in pieces]), side, side)
    return View(canvas, boxes, np.concatenate([view.classes for view, _, _ in pieces]), ignored)


def _lay(image: Pixels, canvas: Pixels, x: int, y: int) -> None:
    part = image[max(-y, 0) : canvas.shape[0] - y, max(-x, 0) : canvas.shape[1] - x]
    canvas[max(y, 0) :, max(x, 0) :][: part.shape[0], : part.shape[1]] = part


def blend(first: View, second: View, share: float) -> View:
    pixels = cv2.addWeighted(first.pixels, share, second.pixels, 1 - share, 0)
    masks = [view.ignored for view in (first, second) if view.ignored is not None]
    return View(
        np.asarray(pixels, np.uint8),
        np.vstack([first.boxes, second.boxes]),
        np.concatenate([first.classes, second.classes]),
        np.max(masks, axis=0) if masks else None,
    )


def recolour(view: View, settings: Augmentation, rng: Generator) -> View:
    """Multiplies hue, saturation and value by random gains."""
    spread = np.array([settings.hsv_h, settings.hsv_s, settings.hsv_v])
    if not spread.any():
        return view
    table = np.arange(256)[:, None] * (1 + rng.uniform(-1, 1, 3) * spread)
    table[:, 0] %= 180  # OpenCV's hue is in units of two degrees
    hsv = cv2.LUT(
        cv2.cvtColor(view.pixels, cv2.COLOR_RGB2HSV), table.clip(0, 255).astype(np.uint8)[None]
    )
    return replace(view, pixels=np.asarray(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), np.uint8))
