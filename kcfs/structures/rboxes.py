"""Rotated boxes.

An `rbox` is (cx, cy, w, h, θ) in pixels and radians, with w ≥ h and θ in [−π/2, π/2). θ turns the
x axis onto the long side, and as y points down, a positive θ looks clockwise. A square has no
long side, so its θ is in [−π/4, π/4).
"""

import math

import torch
from torch import Tensor

_QUARTER_TURN = math.pi / 2
_SAME = 1e-5  # sides or areas that differ by this share differ by rounding alone


def wrap(angles: Tensor, period: float = math.pi) -> Tensor:
    """The equal angles in [−period/2, period/2)."""
    return angles - period * torch.floor(angles / period + 0.5)


def turn(x: Tensor, y: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = angles.cos(), angles.sin()
    return x * cos - y * sin, x * sin + y * cos


def regular(rboxes: Tensor) -> Tensor:
    """The same rectangles, from any sides and angle, in the convention above."""
    x, y, width, height, angle = rboxes.unbind(-1)
    long, short = torch.maximum(width, height), torch.minimum(width, height)
    angle = torch.where(height > width, angle + _QUARTER_TURN, angle)
    angle = torch.where(long - short <= _SAME * long, wrap(angle, _QUARTER_TURN), wrap(angle))
    return torch.stack([x, y, long, short, angle], dim=-1)


def aligned(rboxes: Tensor, angles: Tensor) -> Tensor:
    """The same (N, 5) rectangles, each described by its angle that is nearest to `angles`."""
    turns = ((rboxes[:, 4:] - angles[:, None]) / _QUARTER_TURN).round()
    sides = torch.where(turns % 2 == 1, rboxes[:, [3, 2]], rboxes[:, 2:4])
    return torch.cat([rboxes[:, :2], sides, rboxes[:, 4:] - turns * _QUARTER_TURN], dim=1)


def rboxes_to_quads(rboxes: Tensor) -> Tensor:
    """(..., 4, 2) corners, clockwise on the screen. The first edge runs along w."""
    x, y, width, height, angle = rboxes[..., None].unbind(-2)
    along = torch.cat([-width, width, width, -width], dim=-1) / 2
    across = torch.cat([-height, -height, height, height], dim=-1) / 2
    right, down = turn(along, across, angle)
    return torch.stack([x + right, y + down], dim=-1)


def rboxes_to_xyxy(rboxes: Tensor) -> Tensor:
    """The upright boxes that enclose them."""
    x, y, width, height, angle = rboxes.unbind(-1)
    cos, sin = angle.cos().abs(), angle.sin().abs()
    right, down = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return torch.stack([x - right, y - down, x + right, y + down], dim=-1)


def smallest_rboxes(points: Tensor) -> Tensor:
    """The rectangle of least area around each of (N, K, 2) sets of a few points, in any order."""
    first, second = torch.triu_indices(points.shape[1], points.shape[1], 1, device=points.device)
    step = points[:, second] - points[:, first]
    # One of its sides lies along two of the points. Sorting settles ties whatever their order.
    angles = wrap(torch.atan2(step[..., 1], step[..., 0]), _QUARTER_TURN).sort(dim=1).values
    tried = rboxes_at(points[:, None], angles)
    areas = tried[..., 2] * tried[..., 3]
    best = (areas <= areas.amin(dim=1, keepdim=True) * (1 + _SAME)).byte().argmax(dim=1)
    return regular(tried.take_along_dim(best[:, None, None], dim=1)[:, 0])


def rboxes_at(points: Tensor, angles: Tensor) -> Tensor:
    """The rectangles at these angles around (..., K, 2) points. They are not `regular`."""
    origin = points[..., 0, :]
    xs, ys = (points - origin[..., None, :]).unbind(-1)
    along, across = turn(xs, ys, -angles[..., None])
    (left, right), (top, bottom) = along.aminmax(dim=-1), across.aminmax(dim=-1)
    x, y = turn((left + right) / 2, (top + bottom) / 2, angles)
    return torch.stack(
        [origin[..., 0] + x, origin[..., 1] + y, right - left, bottom - top, angles], dim=-1
    )
