"""Which detection counts for which label, by the rule of each benchmark.

A matcher takes one image's detections of one class, from the highest score down, each with the
labels that it overlaps. It maps detections to the labels that they take. A `shared` label can be
taken many times.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from pycocotools.mask import iou as pairwise_iou

from kcfs.geometry.boxes import (
    Boxes,
    Floats,
    areas,
    is_oriented,
    shared_areas,
    upright,
    xyxy_to_xywh,
)
from kcfs.geometry.pairs import touching_pairs
from kcfs.geometry.quads import shared_quad_areas

NO_LABEL = -1
Overlaps = dict[int, list[tuple[float, int]]]  # detection → (IoU, label) pairs
Matcher = Callable[[Overlaps, float, Sequence[bool], Sequence[bool]], dict[int, int]]

_PAIRS_AT_ONCE = 1_000_000


def find_overlaps(
    detections: Boxes, labels: Boxes, least: float, regions: NDArray[np.bool_] | None = None
) -> Overlaps:
    """The pairs with an IoU of `least` or more. On a region it is the share of the detection."""
    overlaps: Overlaps = defaultdict(list)
    if is_oriented(labels):
        for row, label, iou in _polygon_overlaps(detections, labels, least, regions):
            overlaps[row].append((iou, label))
    elif len(labels):
        crowd = np.zeros(len(labels), np.uint8) if regions is None else regions.astype(np.uint8)
        step = max(_PAIRS_AT_ONCE // len(labels), 1)
        for start in range(0, len(detections), step):
            part = xyxy_to_xywh(detections[start : start + step])
            ious = pairwise_iou(part, xyxy_to_xywh(labels), crowd)
            for row, label in np.argwhere(ious >= least).tolist():
                overlaps[start + row].append((float(ious[row, label]), label))
    return dict(overlaps)


def _polygon_overlaps(
    detections: Boxes, labels: Boxes, least: float, regions: NDArray[np.bool_] | None
) -> list[tuple[int, int, float]]:
    bounds = upright(detections), upright(labels)
    rows, columns = (part.numpy() for part in touching_pairs(*map(torch.from_numpy, bounds)))
    own, theirs = areas(detections)[rows], areas(labels)[columns]
    on_region = np.zeros(len(rows), bool) if regions is None else regions[columns]

    def overlap(shared: Floats) -> Floats:
        return np.asarray(shared / np.where(on_region, own, own + theirs - shared).clip(1e-12))

    most = np.minimum(shared_areas(bounds[0][rows], bounds[1][columns]), np.minimum(own, theirs))
    near, shared = overlap(most) >= least - 1e-9, np.zeros(len(rows))
    shared[near] = shared_quad_areas(detections[rows[near]], labels[columns[near]])
    found = zip(rows.tolist(), columns.tolist(), overlap(shared).tolist(), strict=True)
    return sorted(pair for pair in found if pair[2] >= least)


def match_coco(
    overlaps: Overlaps, threshold: float, ignored: Sequence[bool], shared: Sequence[bool]
) -> dict[int, int]:
    """A detection takes the best label that is still free, and an ignored one only failing that."""
    matches, taken = {}, set()
    for detection, pairs in overlaps.items():
        free = [
            (not ignored[label], iou, label)
            for iou, label in pairs
            if iou >= threshold and label not in taken
        ]
        if free:
            matches[detection] = label = max(free)[2]
            if not shared[label]:
                taken.add(label)
    return matches


def match_yolov5(
    overlaps: Overlaps, threshold: float, _ignored: Sequence[bool], shared: Sequence[bool]
) -> dict[int, int]:
    """A detection tries only its best label, and fails if that is taken."""
    matches, taken = {}, set()
    for detection, pairs in overlaps.items():
        iou, label = max(pairs, key=lambda pair: pair[0])
        if iou >= threshold and label not in taken:
            matches[detection] = label
            if not shared[label]:
                taken.add(label)
    return matches


def match_voc(
    overlaps: Overlaps, threshold: float, ignored: Sequence[bool], shared: Sequence[bool]
) -> dict[int, int]:
    """As YOLOv5, but the IoU must exceed the threshold."""
    return match_yolov5(overlaps, math.nextafter(threshold, 1), ignored, shared)
