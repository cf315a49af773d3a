"""Oriented boxes as (N, 4, 2) corners in NumPy: the form that labels and detections have."""

import numpy as np

from kcfs.structures.arrays import Floats
from kcfs.structures.rboxes import rboxes_at, rboxes_to_quads

Quads = Floats

_ORDERS = ([0, 1, 2, 3], [0, 1, 3, 2], [0, 2, 1, 3])


def edges(quads: Quads) -> Quads:
    """The (N, 4, 2) vectors from each corner to the next."""
    return np.roll(quads, -1, axis=1) - quads


def quad_areas(quads: Quads) -> Floats:
    """The (N,) areas of quads whose edges do not cross."""
    return np.abs(_cross(quads[:, 2] - quads[:, 0], quads[:, 3] - quads[:, 1])) / 2


def untangled(quads: Quads) -> Quads:
    """Reorders the corners of quads whose edges cross, like a bow tie's, so that they do not."""
    steps = edges(quads)
    bends = _cross(steps, np.roll(steps, -1, axis=1))
    crossed = ((bends > 0).sum(axis=1) == 2) & ((bends < 0).sum(axis=1) == 2)
    widest = np.argmax([quad_areas(quads[:, order]) for order in _ORDERS], axis=0)
    return np.take_along_axis(quads, np.array(_ORDERS)[widest * crossed, :, None], axis=1)


def trimmed(quads: Quads, window: Floats) -> Quads:
    """Shrinks each rectangle, keeping its angle, to fit around its part inside an xyxy window."""
    import shapely  # slow to import, and upright boxes do without

    low = quads.min(axis=1)
    high = quads.max(axis=1)
    outside = ((high <= window[:2]) | (low >= window[2:])).any(axis=1)
    cut = ((low < window[:2]) | (high > window[2:])).any(axis=1)
    # What is wholly outside shrinks to a point.
    result = np.where(cut[:, None, None], quads[:, :1].clip(window[:2], window[2:]), quads)
    if not len(rows := np.flatnonzero(cut & ~outside & (quad_areas(quads) > 0))):
        return result
    parts = shapely.intersection(shapely.polygons(quads[rows]), shapely.box(*window))
    has_area = shapely.area(parts) > 0
    rows = rows[has_area]
    points, owners = shapely.get_coordinates(parts[has_area], return_index=True)
    starts = np.searchsorted(owners, np.arange(len(rows)))
    counts = np.bincount(owners)
    outlines = points[starts[:, None] + np.arange(8) % counts[:, None]]  # none has more corners
    across, down = edges(quads[rows])[:, 0].T
    result[rows] = rboxes_to_quads(rboxes_at(outlines, np.arctan2(down, across)))
    return result


def shared_quad_areas(first: Quads, second: Quads) -> Floats:
    """The (N,) intersection areas of paired quads, which need not be rectangles or convex."""
    import shapely

    a, b = (shapely.polygons(quads) for quads in (first, second))
    for polygons in (a, b):
        invalid = ~shapely.is_valid(polygons)
        polygons[invalid] = shapely.make_valid(polygons[invalid])
    return shapely.area(shapely.intersection(a, b))


def rectangle_around(points: Floats) -> Quads:
    """The (4, 2) corners of the smallest rectangle around (K, 2) points, however many they are."""
    import shapely

    shape = shapely.minimum_rotated_rectangle(shapely.multipoints(points))
    return np.resize(shapely.get_coordinates(shape), (4, 2))


def _cross(first: Quads, second: Quads) -> Floats:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
