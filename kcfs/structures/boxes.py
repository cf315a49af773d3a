"""Box conventions.

Coordinates are continuous pixels from the top-left corner, with y pointing down. The box that
covers exactly the first pixel is (0, 0, 1, 1) as `xyxy` and (0.5, 0.5, 1, 1) as `cxcywh`.
A `quad` is four corners, of shape (4, 2).

`Boxes` are either upright, as (N, 4) xyxy, or oriented, as (N, 4, 2) quads. Code that goes through
the functions here serves both.
"""

from typing import TYPE_CHECKING

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import ArrayLike

from kcfs.structures import quads
from kcfs.structures.arrays import Array, Flags, Floats, columns

if TYPE_CHECKING:
    from shapely import Geometry

Boxes = Floats


def cxcywh_to_xyxy(boxes: Array) -> Array:
    """Converts (..., 4) centres and sizes to corners."""
    centre = boxes[..., :2]
    half = boxes[..., 2:] / 2
    return array_namespace(boxes).concat([centre - half, centre + half], axis=-1)


def xyxy_to_cxcywh(boxes: Array) -> Array:
    """Converts (..., 4) corners to centres and sizes."""
    low = boxes[..., :2]
    high = boxes[..., 2:]
    return array_namespace(boxes).concat([(low + high) / 2, high - low], axis=-1)


def xyxy_to_xywh(xyxy: Floats) -> Floats:
    """Converts (N, 4) corners to COCO's form: left, top, width and height."""
    return np.hstack([xyxy[:, :2], sides(xyxy)])


def is_oriented(boxes: Boxes) -> bool:
    """Whether boxes are (N, 4, 2) quads rather than (N, 4) xyxy."""
    return boxes.ndim == 3


def corners(boxes: Boxes) -> Floats:
    """The (N, 4, 2) corners of boxes. An upright box's run clockwise from its top left."""
    return boxes if is_oriented(boxes) else boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)


def upright(boxes: Boxes) -> Floats:
    """The (N, 4) xyxy boxes that enclose boxes of either kind."""
    if not is_oriented(boxes):
        return boxes
    xp = array_namespace(boxes)
    return xp.concat([xp.min(boxes, axis=1), xp.max(boxes, axis=1)], axis=1)


def sides(boxes: Boxes) -> Floats:
    """The (N, 2) widths and heights of boxes, measured along each box's own edges."""
    if is_oriented(boxes):
        return np.linalg.norm(quads.edges(boxes)[:, :2], axis=2)
    return boxes[:, 2:] - boxes[:, :2]


def lengths(boxes: Boxes) -> Floats:
    """The (N,) longer sides of boxes."""
    return sides(boxes).max(axis=1)


def centres(boxes: Boxes) -> Floats:
    """The (N, 2) centres of boxes: the mean of each box's corners."""
    return corners(boxes).mean(axis=1)


def areas(boxes: Boxes) -> Floats:
    """The (N,) areas of boxes."""
    return quads.quad_areas(boxes) if is_oriented(boxes) else sides(boxes).prod(axis=1)


def moved(boxes: Boxes, scale: ArrayLike = 1, shift: ArrayLike = 0) -> Boxes:
    """Scales boxes and then shifts them. Each argument is one number, or an x and a y."""
    return np.add(np.multiply(boxes.reshape(-1, 2), scale), shift).reshape(boxes.shape)


def clip_to_window(boxes: Boxes, window: Floats) -> Boxes:
    """Clips boxes to an xyxy window. An oriented box keeps its angle, so may still overhang."""
    if is_oriented(boxes):
        return quads.trimmed(boxes, window)
    return boxes.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))


def clip(boxes: Boxes, width: float, height: float) -> Boxes:
    """Clips boxes to an image of this size, as `clip_to_window` does."""
    return clip_to_window(boxes, np.array([0, 0, width, height], np.float64))


def enclosing(boxes: Boxes) -> Boxes:
    """The smallest box of the same kind that holds all the boxes, as an array of one row."""
    points = boxes.reshape(1, -1, 2)
    if is_oriented(boxes):
        return quads.rectangle_around(points[0])[None]
    return upright(points)


def paired_iou(first: Boxes, second: Boxes) -> Floats:
    """The (N,) IoU of each box in `first` with the box in the same row of `second`."""
    shared = (quads.shared_quad_areas if is_oriented(first) else shared_areas)(first, second)
    return shared / (areas(first) + areas(second) - shared + 1e-12)


def shared_areas(first: Array, second: Array) -> Array:
    """The intersection areas of (..., 4) xyxy boxes, which are broadcast against each other."""
    xp = array_namespace(first)
    low = xp.maximum(first[..., :2], second[..., :2])
    high = xp.minimum(first[..., 2:], second[..., 2:])
    width, height = columns((high - low).clip(min=0))
    return width * height


def centred_in(boxes: Boxes, area: "Geometry") -> Flags:
    """An (N,) mask of the boxes whose centre lies in a shapely geometry, or on its edge."""
    import shapely  # slow to import, and most images are used whole

    return shapely.intersects_xy(area, centres(boxes))
