"""Box coders: rotated boxes as offsets from upright anchors, and from rotated proposals."""

import math

import torch
from torch import Tensor

from kcfs.structures.boxes import xyxy_to_cxcywh
from kcfs.structures.rboxes import (
    align_rboxes,
    normalize_rboxes,
    rboxes_to_quads,
    rboxes_to_xyxy,
    rotate,
)

_MIDPOINT_STD = 0.5
_SHIFT_STD = 0.1
_SIZE_STD = 0.2
_ANGLE_STD = 0.1
_MAX_LOG_RATIO = math.log(1000 / 16)
_TIED = 0.1  # pixels within which two corners are both the top one


def encode_midpoints(rboxes: Tensor, anchors: Tensor) -> Tensor:
    """Encodes (N, 5) rboxes as (N, 6) midpoint offsets from `cxcywh` anchors.

    Four offsets give the enclosing upright box. The last two say where the top corner and the
    rightmost corner lie along its edges.
    """
    bounds = rboxes_to_xyxy(rboxes)
    centre, size = xyxy_to_cxcywh(bounds).split(2, dim=1)
    xs, ys = rboxes_to_quads(rboxes).unbind(2)
    corner = xs.masked_fill(ys > bounds[:, 1:2] + _TIED, -math.inf).argmax(dim=1, keepdim=True)
    # Seeking the rightmost by itself could, at a slight angle, give the opposite corner.
    top = xs.gather(1, corner)
    rightmost = ys.gather(1, (corner + 1) % 4)
    slides = (torch.cat([top, rightmost], dim=1) - centre) / size / _MIDPOINT_STD
    shift = (centre - anchors[:, :2]) / anchors[:, 2:]
    ratio = size / anchors[:, 2:]
    return torch.cat([shift, ratio.log(), slides], dim=1)


def decode_midpoints(offsets: Tensor, anchors: Tensor) -> Tensor:
    """Decodes (..., 6) midpoint offsets from `cxcywh` anchors into (..., 5) rboxes."""
    centre = anchors[..., :2] + offsets[..., :2] * anchors[..., 2:]
    size = anchors[..., 2:] * _ratios(offsets[..., 2:4])
    alpha, beta = ((offsets[..., 4:] * _MIDPOINT_STD).clamp(-0.5, 0.5) * size).unbind(-1)
    width, height = size.unbind(-1)
    # These two corners and their mirror images make a parallelogram. With its diagonals
    # stretched to one length it is a rectangle, which their directions describe.
    top = torch.atan2(-height / 2, alpha)
    right = torch.atan2(beta, width / 2)
    diagonal = torch.maximum(4 * alpha**2 + height**2, width**2 + 4 * beta**2).sqrt()
    half = (right - top) / 2
    sides = [diagonal * half.cos().abs(), diagonal * half.sin().abs()]
    return normalize_rboxes(torch.cat([centre, torch.stack([*sides, top + half], dim=-1)], dim=-1))


def encode_refinements(rboxes: Tensor, proposals: Tensor, pred_deltas: Tensor) -> Tensor:
    """Encodes (N, 5) rboxes as (N, 5) offsets from rotated proposals.

    A rectangle has four (w, h, θ) descriptions. The one closest in angle to the prediction
    `pred_deltas` is encoded. An upright square is often proposed as a diamond, which a turn either
    way would correct. Choosing by the proposal's angle would ask for each turn half the time, and
    so teach neither.
    """
    right, down = (rboxes[:, :2] - proposals[:, :2]).unbind(1)
    along, across = rotate(right, down, -proposals[:, 4])
    aligned = align_rboxes(rboxes, proposals[:, 4] + pred_deltas[:, 4] * _ANGLE_STD)
    angle = aligned[:, 4:] - proposals[:, 4:]
    shift = torch.stack([along, across], 1) / proposals[:, 2:4]
    ratio = aligned[:, 2:4] / proposals[:, 2:4]
    return torch.cat([shift / _SHIFT_STD, ratio.log() / _SIZE_STD, angle / _ANGLE_STD], dim=1)


def decode_refinements(offsets: Tensor, proposals: Tensor) -> Tensor:
    """Applies (..., 5) offsets to rotated proposals, and returns (..., 5) rboxes."""
    along, across = (offsets[..., :2] * _SHIFT_STD * proposals[..., 2:4]).unbind(-1)
    centre = proposals[..., :2] + torch.stack(rotate(along, across, proposals[..., 4]), dim=-1)
    size = proposals[..., 2:4] * _ratios(offsets[..., 2:4] * _SIZE_STD)
    angle = proposals[..., 4:] + offsets[..., 4:] * _ANGLE_STD
    return normalize_rboxes(torch.cat([centre, size, angle], -1))


def _ratios(logs: Tensor) -> Tensor:
    return logs.clamp(-_MAX_LOG_RATIO, _MAX_LOG_RATIO).exp()
