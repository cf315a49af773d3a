"""Which detection counts for which label, by the rule of each benchmark.

A matcher takes the overlaps of detections that run from the highest score down within each image,
and gives those in which the detection takes the label. A `shared` label can be taken many times.
"""

import math
from collections.abc import Callable
from itertools import starmap
from typing import NamedTuple

import numpy as np

from kcfs.ops.sweep import Sweep
from kcfs.structures.arrays import Flags, Floats, Ints
from kcfs.structures.boxes import Boxes, areas, is_oriented, shared_areas, sides, upright
from kcfs.structures.quads import shared_quad_areas

NO_LABEL = -1

_POLYGONS_AT_ONCE = 2048  # so that the work stays in a CPU's cache


class Overlaps(NamedTuple):
    """Pairs of a detection's row and a label's, with their IoU."""

    detections: Ints
    labels: Ints
    ious: Floats

    def take(self, rows: Flags | Ints) -> "Overlaps":
        return Overlaps(self.detections[rows], self.labels[rows], self.ious[rows])


Matcher = Callable[[Overlaps, float, Flags, Flags], Overlaps]


def find_overlaps(
    detections: Boxes,
    labels: Boxes,
    groups: tuple[Ints, Ints],
    least: float,
    regions: Flags | None = None,
) -> Overlaps:
    """The pairs of one group with an IoU of `least` or more, by detection and from its best down.

    On a region it is the share of the detection.
    """
    bounds = upright(detections), upright(labels)
    sizes = areas(detections), areas(labels)
    # pycocotools adds each width to its left edge again, and that rounding can decide a match.
    edges = [np.hstack([own[:, :2], own[:, :2] + sides(own)]) for own in bounds]

    def enough(rows: Ints, columns: Ints) -> Overlaps:
        own = sizes[0][rows]
        theirs = sizes[1][columns]
        on_region = False if regions is None else regions[columns]

        def overlap(shared: Floats) -> Floats:
            return np.asarray(shared / np.where(on_region, own, own + theirs - shared).clip(1e-12))

        shared = shared_areas(edges[0][rows], edges[1][columns])
        if is_oriented(labels) and len(rows):
            near = overlap(np.minimum(shared, np.minimum(own, theirs))) >= least - 1e-9
            shared = np.zeros(len(rows))
            for some in np.array_split(np.flatnonzero(near), len(rows) // _POLYGONS_AT_ONCE + 1):
                shared[some] = shared_quad_areas(detections[rows[some]], labels[columns[some]])
        ious = overlap(shared)
        return Overlaps(rows, columns, ious).take(ious >= least)

    parts = list(starmap(enough, Sweep(*bounds, groups)))
    found = Overlaps(*map(np.concatenate, zip(*parts, strict=True)))
    return found.take(np.lexsort((-found.labels, -found.ious, found.detections)))


def match_coco(overlaps: Overlaps, threshold: float, ignored: Flags, shared: Flags) -> Overlaps:
    """A detection takes the best label that is still free, and an ignored one only failing that."""
    enough = overlaps.take(overlaps.ious >= threshold)
    preference = 2 * enough.detections + ignored[enough.labels]
    return _first_come(enough.take(np.argsort(preference, kind="stable")), shared)


def match_yolov5(overlaps: Overlaps, threshold: float, _ignored: Flags, shared: Flags) -> Overlaps:
    """A detection tries only its best label, the first of equals, and fails if that is taken."""
    starts = np.flatnonzero(np.diff(overlaps.detections, prepend=-1))
    best = overlaps.take(starts)
    equal = overlaps.ious == best.ious.repeat(np.diff(starts, append=len(overlaps.ious)))
    best = overlaps.take(starts + np.add.reduceat(equal, starts, dtype=np.int64) - 1)
    return _first_come(best.take(best.ious >= threshold), shared)


def match_voc(overlaps: Overlaps, threshold: float, ignored: Flags, shared: Flags) -> Overlaps:
    """As YOLOv5, but the IoU must exceed the threshold."""
    return match_yolov5(overlaps, math.nextafter(threshold, 1), ignored, shared)


def _first_come(wishes: Overlaps, shared: Flags) -> Overlaps:
    """Each detection in turn gets the first of its wishes whose label is free."""
    granted = []
    taken = bytearray(len(shared))
    served = -1
    rows = zip(wishes.detections.tolist(), wishes.labels.tolist(), strict=True)
    once = (~shared).tobytes()
    for row, (detection, label) in enumerate(rows):
        if detection != served and not taken[label]:
            granted.append(row)
            served = detection
            taken[label] = once[label]
    return wishes.take(np.array(granted, np.int64))
