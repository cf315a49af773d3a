"""Rotated boxes.

An `rbox` is (cx, cy, w, h, θ) in pixels and radians, with w ≥ h and θ in [−π/2, π/2). θ turns the
x axis onto the long side, and as y points down, a positive θ is clockwise. A square has no
long side, so its θ is in [−π/4, π/4).
"""

import math
from itertools import combinations

from array_api_compat import array_namespace

from kcfs.structures.arrays import Array, columns

_QUARTER_TURN = math.pi / 2
_SAME = 1e-5  # sides or areas that differ by this fraction differ by rounding alone


def wrap_angles(angles: Array, period: float = math.pi) -> Array:
    """Wraps angles, in radians, into [−period/2, period/2)."""
    return angles - period * array_namespace(angles).floor(angles / period + 0.5)


def rotate(x: Array, y: Array, angles: Array) -> tuple[Array, Array]:
    """Turns points about the origin, clockwise on the screen."""
    xp = array_namespace(angles)
    cos = xp.cos(angles)
    sin = xp.sin(angles)
    return x * cos - y * sin, x * sin + y * cos


def normalize_rboxes(rboxes: Array) -> Array:
    """Rewrites (..., 5) rectangles of any sides and angle in this module's convention."""
    xp = array_namespace(rboxes)
    x, y, width, height, angle = columns(rboxes)
    long = xp.maximum(width, height)
    short = xp.minimum(width, height)
    angle = xp.where(height > width, angle + _QUARTER_TURN, angle)
    is_square = long - short <= _SAME * long
    angle = xp.where(is_square, wrap_angles(angle, _QUARTER_TURN), wrap_angles(angle))
    return xp.stack([x, y, long, short, angle], axis=-1)


def align_rboxes(rboxes: Array, angles: Array) -> Array:
    """Rewrites (N, 5) rboxes so that each one's θ is as close as possible to its entry in `angles`.

    A rectangle has four (w, h, θ) descriptions, a quarter turn apart. The result is not normalized.
    """
    xp = array_namespace(rboxes)
    turns = ((rboxes[:, 4:] - angles[:, None]) / _QUARTER_TURN).round()
    sides = xp.where(turns % 2 == 1, rboxes[:, [3, 2]], rboxes[:, 2:4])
    return xp.concat([rboxes[:, :2], sides, rboxes[:, 4:] - turns * _QUARTER_TURN], axis=1)


def rboxes_to_quads(rboxes: Array) -> Array:
    """The (..., 4, 2) corners of rboxes, clockwise on the screen. The first edge runs along w."""
    xp = array_namespace(rboxes)
    x, y, width, height, angle = columns(rboxes[..., None, :])
    along = xp.concat([-width, width, width, -width], axis=-1) / 2
    across = xp.concat([-height, -height, height, height], axis=-1) / 2
    right, down = rotate(along, across, angle)
    return xp.stack([x + right, y + down], axis=-1)


def rboxes_to_xyxy(rboxes: Array) -> Array:
    """The (..., 4) upright boxes that enclose (..., 5) rboxes."""
    xp = array_namespace(rboxes)
    x, y, width, height, angle = columns(rboxes)
    cos = abs(xp.cos(angle))
    sin = abs(xp.sin(angle))
    right = (width * cos + height * sin) / 2
    down = (width * sin + height * cos) / 2
    return xp.stack([x - right, y - down, x + right, y + down], axis=-1)


def min_area_rboxes(points: Array) -> Array:
    """The (N, 5) rboxes of least area around (N, K, 2) sets of a few points, in any order."""
    xp = array_namespace(points)
    first, second = map(list, zip(*combinations(range(points.shape[1]), 2), strict=True))
    right, down = columns(points[:, second] - points[:, first])
    # One of its sides lies along two of the points. Sorting settles ties whatever their order.
    angles = xp.sort(wrap_angles(xp.atan2(down, right), _QUARTER_TURN), axis=1)
    tried = rboxes_at(points[:, None], angles)
    areas = tried[..., 2] * tried[..., 3]
    is_least = areas <= xp.min(areas, axis=1, keepdims=True) * (1 + _SAME)
    best = xp.argmax(xp.astype(is_least, xp.uint8), axis=1)
    return normalize_rboxes(tried[xp.arange(len(best), device=best.device), best])


def rboxes_along_first_edge(quads: Array) -> Array:
    """The (N, 5) rboxes of (N, 4, 2) rectangles, not normalized. `min_area_rboxes` takes any."""
    right, down = columns(quads[:, 1] - quads[:, 0])
    return rboxes_at(quads, array_namespace(quads).atan2(down, right))


def rboxes_at(points: Array, angles: Array) -> Array:
    """The tightest rboxes at the given angles around (..., K, 2) points, not normalized."""
    xp = array_namespace(points)
    origin = points[..., 0, :]
    xs, ys = columns(points - origin[..., None, :])
    along, across = rotate(xs, ys, -angles[..., None])
    left = xp.min(along, axis=-1)
    right = xp.max(along, axis=-1)
    top = xp.min(across, axis=-1)
    bottom = xp.max(across, axis=-1)
    x, y = rotate((left + right) / 2, (top + bottom) / 2, angles)
    centre = [origin[..., 0] + x, origin[..., 1] + y]
    return xp.stack([*centre, right - left, bottom - top, angles], axis=-1)
