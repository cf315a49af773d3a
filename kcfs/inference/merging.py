"""Merging the detections of overlapping tiles, so that each object comes out once and whole.

An object belongs to the tile whose core holds its centre, which sees all of it unless it spans the
whole overlap. So only two kinds need matching across a seam: objects centred on the border between
two cores, and pieces of long ones.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kcfs.inference.postprocess import NMSConfig, suppress
from kcfs.io.preprocessing import Scaling
from kcfs.ops.components import components, rows_by_number
from kcfs.ops.sweep import touching_pairs
from kcfs.structures.arrays import Flags, Floats, Ints
from kcfs.structures.boxes import (
    centres,
    clip_to_window,
    enclosing,
    lengths,
    paired_iou,
    shared_areas,
)
from kcfs.structures.instances import Instances
from kcfs.structures.rboxes import rboxes_along_first_edge
from kcfs.structures.windows import Grid

# Two tiles may disagree about a box by this share of its sides, and by at least this many pixels.
_TOLERANCE_SHARE = 0.08
_TOLERANCE_PIXELS = 4
_SAME_OBJECT = 0.5  # IoU of a piece with the same part of a whole box
_SAME_PIECES = 0.15  # IoU within the overlap; the pieces of a slanted object agree only in part


class _TileResult(NamedTuple):
    """One tile's detections, with what matching them to a neighbour's needs."""

    instances: Instances
    cut: Flags  # which boxes reach an edge of the tile that is not the scene's
    window: Floats  # xyxy in the scene
    start: int  # the row of its first box among those of all tiles


def keep_owned(instances: Instances, grid: Grid, index: int) -> Instances:
    """Keeps a tile's boxes that are centred in its core. Another tile sees the rest better."""
    core = grid.core(index)
    middles = centres(instances.boxes)
    tolerance = _tolerance(instances.xyxy, grid)
    inside = (middles > core[:2] - tolerance) & (middles < core[2:] + tolerance)
    return instances[inside[:, 0] & inside[:, 1]]


def merge_tiles(
    windows: Mapping[int, Instances], grid: Grid, nms: NMSConfig, oriented: bool
) -> Instances:
    """Merges what each tile owns, given by its index in the grid, and sorts it by score."""
    tiles: dict[int, _TileResult] = {}
    links: list[tuple[int, int]] = []
    total = 0
    for index in sorted(index for index, instances in windows.items() if len(instances)):
        instances = windows[index]
        cut = _is_cut(instances, grid, index)
        tiles[index] = _TileResult(instances, cut, np.array(grid.window(index), float), total)
        total += len(instances)
        for other in filter(tiles.__contains__, grid.earlier_neighbours(index)):
            links += _matches(tiles[index], tiles[other], nms)
    if not tiles:
        return Instances.empty(oriented)
    merged = Instances.cat([tile.instances for tile in tiles.values()])
    is_cut = np.concatenate([tile.cut for tile in tiles.values()])
    parts = [merged[np.setdiff1d(np.arange(total), links)]]
    parts += [_merge_group(merged[rows], is_cut[rows]) for rows in _groups(links)]
    return Instances.cat(parts).sorted()


def merge_passes(
    passes: Sequence[Instances], grids: Sequence[Grid], scaling: Scaling, nms: NMSConfig
) -> Instances:
    """Keeps from each pass the lengths that it answers for, and suppresses what two have found."""
    if len(passes) == 1:
        return passes[0]
    own = [of_pass(found, grids, scaling, coarseness) for coarseness, found in enumerate(passes)]
    merged = Instances.cat(own)
    if sum(map(bool, own)) < 2:
        return merged
    boxes = rboxes_along_first_edge(merged.boxes) if merged.oriented else merged.boxes
    return merged[suppress(replace(merged, boxes=boxes), nms)]


def of_pass(
    found: Instances, grids: Sequence[Grid], scaling: Scaling, coarseness: int
) -> Instances:
    """The objects whose lengths one of an image's passes answers for."""
    own = lengths(found.boxes) * grids[coarseness].scale.mean()
    return found[replace(scaling, passes=len(grids)).finds(own, coarseness)]


def _groups(links: list[tuple[int, int]]) -> list[Ints]:
    """The connected components of the linked rows."""
    rows, ends = np.unique(np.array(links, np.int64).ravel(), return_inverse=True)
    roots = components(len(rows), [(ends[::2], ends[1::2])])
    return [rows[members] for members in rows_by_number(roots).values()]


def _matches(first: _TileResult, second: _TileResult, nms: NMSConfig) -> Iterator[tuple[int, int]]:
    """Yields the pairs of boxes in two tiles that are one object, as rows among all tiles' boxes.

    Each box has one partner at most, so that neighbouring objects stay apart.
    """
    a_rows = np.flatnonzero(shared_areas(first.instances.xyxy, second.window) > 0)
    b_rows = np.flatnonzero(shared_areas(second.instances.xyxy, first.window) > 0)
    a = first.instances[a_rows]
    b = second.instances[b_rows]
    rows, columns = touching_pairs(a.xyxy, b.xyxy, None if nms.agnostic else (a.classes, b.classes))
    a = a[rows]
    b = b[columns]
    a_rows = a_rows[rows]
    b_rows = b_rows[columns]
    a_cut = first.cut[a_rows]
    b_cut = second.cut[b_rows]
    # A box is compared with a piece by only the part that the piece's tile could see.
    a.boxes[b_cut] = clip_to_window(a.boxes[b_cut], second.window)
    b.boxes[a_cut] = clip_to_window(b.boxes[a_cut], first.window)
    ious = paired_iou(a.boxes, b.boxes)
    thresholds = np.where(a_cut | b_cut, _SAME_OBJECT, min(nms.iou, _SAME_OBJECT))
    thresholds[a_cut & b_cut] = _SAME_PIECES
    order = np.lexsort((b_rows, a_rows, -ious * np.minimum(a.scores, b.scores)))
    taken: set[int] = set()
    for pair in order[(ious > thresholds)[order]]:
        link = (first.start + int(a_rows[pair]), second.start + int(b_rows[pair]))
        if taken.isdisjoint(link):
            taken.update(link)
            yield link


def _merge_group(members: Instances, cut: Flags) -> Instances:
    """One object from its boxes: the best whole one or, of only pieces, the box around them."""
    candidates = members if cut.all() else members[~cut]
    best = candidates[np.array([candidates.scores.argmax()])]
    if not cut.all():
        return best
    tight = None if best.tight_xyxy is None else enclosing(members.tight_xyxy)
    return replace(best, boxes=enclosing(members.boxes), tight_xyxy=tight)


def _is_cut(instances: Instances, grid: Grid, index: int) -> Flags:
    """Whether each box reaches an edge of its tile that is not the scene's."""
    xyxy = instances.xyxy
    at_edge = (xyxy - grid.window(index)) * [1, 1, -1, -1] < np.tile(_tolerance(xyxy, grid), 2)
    return np.asarray((at_edge & np.isfinite(grid.core(index))).any(axis=1))


def _tolerance(xyxy: Floats, grid: Grid) -> Floats:
    """How far two tiles may disagree about each box: (N, 2) scene pixels in x and y."""
    pixels = _TOLERANCE_PIXELS / grid.scale
    return np.clip(_TOLERANCE_SHARE * (xyxy[:, 2:] - xyxy[:, :2]), pixels, 8 * pixels)
