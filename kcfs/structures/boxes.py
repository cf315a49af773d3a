"""Box conventions.

Coordinates are continuous pixels from the top-left corner, with y pointing down. The box that
covers exactly the first pixel is (0, 0, 1, 1) as `xyxy` and (0.5, 0.5, 1, 1) as `cxcywh`.
A `quad` is four corners, of shape (4, 2).

`Boxes` are either upright, as (N, 4) xyxy, or oriented, as (N, 4, 2) quads. Code that goes through
the functions here serves both.
"""

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from kcfs.structures import quads

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Boxes = Floats


def cxcywh_to_xyxy(boxes: Tensor) -> Tensor:
    centre, half = boxes[..., :2], boxes[..., 2:] / 2
    return torch.cat([centre - half, centre + half], dim=-1)


def xyxy_to_cxcywh(boxes: Tensor) -> Tensor:
    low, high = boxes[..., :2], boxes[..., 2:]
    return torch.cat([(low + high) / 2, high - low], dim=-1)


def xyxy_to_xywh(xyxy: Floats) -> Floats:
    """COCO's form: left, top, width, height."""
    return np.hstack([xyxy[:, :2], sides(xyxy)])


def is_oriented(boxes: Boxes) -> bool:
    return boxes.ndim == 3


def corners(boxes: Boxes) -> Floats:
    """(N, 4, 2)"""
    return boxes if is_oriented(boxes) else boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)


def upright(boxes: Boxes) -> Floats:
    """The xyxy boxes that enclose them."""
    return np.hstack([boxes.min(axis=1), boxes.max(axis=1)]) if is_oriented(boxes) else boxes


def sides(boxes: Boxes) -> Floats:
    """(N, 2) widths and heights, along each box's own edges."""
    if is_oriented(boxes):
        return np.asarray(np.linalg.norm(quads.edges(boxes)[:, :2], axis=2))
    return boxes[:, 2:] - boxes[:, :2]


def centres(boxes: Boxes) -> Floats:
    return np.asarray(corners(boxes).mean(axis=1))


def areas(boxes: Boxes) -> Floats:
    return quads.quad_areas(boxes) if is_oriented(boxes) else np.asarray(sides(boxes).prod(axis=1))


def moved(boxes: Boxes, scale: ArrayLike = 1, shift: ArrayLike = 0) -> Boxes:
    """Scaled and then shifted, each by one number or by an x and a y."""
    return np.add(np.multiply(boxes.reshape(-1, 2), scale), shift).reshape(boxes.shape)


def within(boxes: Boxes, window: Floats) -> Boxes:
    """The part of each box that lies in an xyxy window. An oriented one keeps its angle."""
    if is_oriented(boxes):
        return quads.trimmed(boxes, window)
    return boxes.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))


def clip(boxes: Boxes, width: float, height: float) -> Boxes:
    return within(boxes, np.array([0, 0, width, height], np.float64))


def around(boxes: Boxes) -> Boxes:
    """The one smallest box of their kind that holds them all."""
    points = boxes.reshape(1, -1, 2)
    if is_oriented(boxes):
        return quads.rectangle_around(points[0])[None]
    return upright(points)


def paired_iou(first: Boxes, second: Boxes) -> Floats:
    shared = (quads.shared_quad_areas if is_oriented(first) else shared_areas)(first, second)
    return shared / (areas(first) + areas(second) - shared + 1e-12)


def shared_areas(first: Floats, second: Floats) -> Floats:
    """Of xyxy boxes, which are broadcast against each other."""
    low, high = np.maximum(first, second)[..., :2], np.minimum(first, second)[..., 2:]
    return np.asarray((high - low).clip(0).prod(axis=-1))
