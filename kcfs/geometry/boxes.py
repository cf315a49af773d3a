"""Box conventions.

Coordinates are continuous pixels from the top-left corner, with y pointing down. The box that
covers exactly the first pixel is (0, 0, 1, 1) as `xyxy` and (0.5, 0.5, 1, 1) as `cxcywh`.
A `quad` is four corners, of shape (4, 2).
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def cxcywh_to_xyxy(boxes: Tensor) -> Tensor:
    centre, half = boxes[..., :2], boxes[..., 2:] / 2
    return torch.cat([centre - half, centre + half], dim=-1)


def xyxy_to_cxcywh(boxes: Tensor) -> Tensor:
    low, high = boxes[..., :2], boxes[..., 2:]
    return torch.cat([(low + high) / 2, high - low], dim=-1)


def sides(xyxy: Floats) -> Floats:
    """Widths and heights, (N, 2)."""
    return xyxy[:, 2:] - xyxy[:, :2]


def centres(xyxy: Floats) -> Floats:
    return (xyxy[:, :2] + xyxy[:, 2:]) / 2


def areas(xyxy: Floats) -> Floats:
    return np.asarray(sides(xyxy).prod(axis=1))


def xyxy_to_xywh(xyxy: Floats) -> Floats:
    """COCO's form: left, top, width, height."""
    return np.hstack([xyxy[:, :2], sides(xyxy)])


def xyxy_to_quads(xyxy: Floats) -> Floats:
    return xyxy[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)


def quads_to_xyxy(quads: Floats) -> Floats:
    """The upright boxes that enclose (N, 4, 2) corners."""
    return np.hstack([quads.min(axis=1), quads.max(axis=1)])


def clip(xyxy: Floats, width: float, height: float) -> Floats:
    return np.clip(xyxy, 0, [width, height, width, height])


def within(xyxy: Floats, window: Floats) -> Floats:
    """The part of each box that lies in an xyxy window."""
    return xyxy.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))
