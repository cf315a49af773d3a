"""Joining the detections of overlapping windows, so that each object comes out once and whole.

An object belongs to the window whose core holds its centre, which sees all of it unless it
spans the whole overlap. So only two kinds need matching across a seam: objects centred on the
border between two cores, and pieces of long ones.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kcfs.inference.postprocess import NMSConfig
from kcfs.ops.sweep import touching_pairs
from kcfs.structures.arrays import Floats, Ints
from kcfs.structures.boxes import (
    Boxes,
    centres,
    clip_to_window,
    enclosing,
    paired_iou,
    shared_areas,
    sides,
    upright,
)
from kcfs.structures.instances import Instances
from kcfs.structures.windows import Grid

_LEEWAY_PIXELS = 4  # how far two windows may differ about one box
_LEEWAY_SHARE = 0.08  # how far two windows may differ about one box
_SAME_OBJECT = 0.5  # IoU of a piece with the same part of a whole box
_SAME_PIECES = 0.15  # IoU within the overlap; the pieces of a slanted object agree only in part


def owned(found: Instances, grid: Grid, index: int) -> Instances:
    """Drops what another window sees better, such as the fragment of a car."""
    core = grid.core(index)
    middles = centres(found.boxes)
    leeway = _leeway(found.boxes, grid)
    inside = (middles > core[:2] - leeway) & (middles < core[2:] + leeway)
    return found[inside[:, 0] & inside[:, 1]]


def merge_tiles(
    windows: Mapping[int, Instances], grid: Grid, nms: NMSConfig, oriented: bool
) -> Instances:
    """Joins what each window owns, by its index in the grid. The best comes first."""
    windows = {index: found for index, found in windows.items() if len(found)}
    if not windows:
        return Instances.empty(oriented)
    cut = {index: _is_cut(found.boxes, grid, index) for index, found in windows.items()}
    order = sorted(windows)
    counts = (len(windows[index]) for index in order)
    starts = dict(zip(order, accumulate(counts, initial=0), strict=False))
    links = []
    for index in order:
        for other in filter(windows.__contains__, grid.earlier_neighbours(index)):
            seen = [
                _Seen(windows[one], cut[one], np.array(grid.window(one), float))
                for one in (index, other)
            ]
            links += [
                (starts[index] + row, starts[other] + other_row)
                for row, other_row in _matches(seen[0], seen[1], nms)
            ]
    found = Instances.cat([windows[index] for index in order])
    is_cut = np.concatenate([cut[index] for index in order])
    parts = [found[np.setdiff1d(np.arange(len(is_cut)), links)]]
    parts += [_one_of(found[rows], is_cut[rows]) for rows in _groups(links)]
    return Instances.cat(parts).sorted()


def _groups(links: list[tuple[int, int]]) -> list[Ints]:
    """The sets of rows that links join."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and only scenes need it

    rows = DisjointSet(chain.from_iterable(links))
    for link in links:
        rows.merge(*link)
    return [np.array(sorted(group)) for group in rows.subsets()]


class _Seen(NamedTuple):
    found: Instances
    cut: NDArray[np.bool_]
    window: Floats


def _matches(first: _Seen, second: _Seen, nms: NMSConfig) -> Iterator[tuple[int, int]]:
    """Pairs of rows that are one object. Each has one partner at most, so neighbours stay apart."""
    near = [
        np.flatnonzero(shared_areas(one.found.xyxy, other.window) > 0)
        for one, other in ((first, second), (second, first))
    ]
    a = first.found[near[0]]
    b = second.found[near[1]]
    groups = None if nms.agnostic else (a.classes, b.classes)
    rows, columns = touching_pairs(a.xyxy, b.xyxy, groups)
    a = a[rows]
    b = b[columns]
    rows = near[0][rows]
    columns = near[1][columns]
    a_cut = first.cut[rows]
    b_cut = second.cut[columns]
    # A box is compared with a piece by only the part that the piece's window could see.
    a.boxes[b_cut] = clip_to_window(a.boxes[b_cut], second.window)
    b.boxes[a_cut] = clip_to_window(b.boxes[a_cut], first.window)
    agreement = paired_iou(a.boxes, b.boxes)
    needed = np.where(
        a_cut & b_cut,
        _SAME_PIECES,
        np.where(a_cut | b_cut, _SAME_OBJECT, min(nms.iou, _SAME_OBJECT)),
    )
    order = np.lexsort((columns, rows, -agreement * np.minimum(a.scores, b.scores)))
    taken: tuple[set[int], set[int]] = (set(), set())
    for pair in order[(agreement > needed)[order]]:
        row = int(rows[pair])
        column = int(columns[pair])
        if row not in taken[0] and column not in taken[1]:
            taken[0].add(row)
            taken[1].add(column)
            yield row, column


def _one_of(members: Instances, cut: NDArray[np.bool_]) -> Instances:
    """The best whole box or, where there are only pieces, the box around them."""
    rivals = members if cut.all() else members[~cut]
    best = rivals[np.array([rivals.scores.argmax()])]
    return replace(best, boxes=enclosing(members.boxes)) if cut.all() else best


def _is_cut(boxes: Boxes, grid: Grid, index: int) -> NDArray[np.bool_]:
    """Whether each box reaches an edge of its window that is not the scene's."""
    gaps = (upright(boxes) - grid.window(index)) * [1, 1, -1, -1]
    at_edge = gaps < np.tile(_leeway(boxes, grid), 2)
    return np.asarray((at_edge & np.isfinite(grid.core(index))).any(axis=1))


def _leeway(boxes: Boxes, grid: Grid) -> Floats:
    pixels = _LEEWAY_PIXELS / grid.scale
    return np.clip(_LEEWAY_SHARE * sides(upright(boxes)), pixels, 8 * pixels)
