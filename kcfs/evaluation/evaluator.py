"""Matching each image's detections to its labels, and pooling the outcomes by class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kcfs.data.sample import Sample
from kcfs.evaluation.curves import Curves
from kcfs.evaluation.matching import NO_LABEL, Flags, find_overlaps
from kcfs.evaluation.protocols import IOU_THRESHOLDS, SIZES, Protocol
from kcfs.inference.detections import Detections
from kcfs.structures.boxes import Boxes, Floats, Ints, areas, is_oriented

RIGHT, WRONG, IGNORED = 1, 0, -1
_AREA_RANGES = np.array([(0, np.inf), *SIZES.values()])  # all objects first


class Objects(NamedTuple):
    """The labels, or the detections, of several images, one image after another."""

    shapes: Boxes
    classes: Ints
    images: Ints
    spans: list[slice]  # each image's rows

    @classmethod
    def of(cls, parts: Sequence[Sample] | Sequence[Detections]) -> "Objects":
        counts = [len(part.classes) for part in parts]
        # An image without objects may have no corners where the others have.
        shapes = [part.shapes for part in parts if len(part.classes)] or [parts[0].shapes]
        return cls(
            np.concatenate(shapes),
            np.concatenate([part.classes for part in parts]).astype(np.int64),
            np.repeat(np.arange(len(parts)), counts),
            _spans(counts),
        )


@dataclass(frozen=True)
class JudgedImage:
    sample: Sample
    found: Detections
    outcomes: NDArray[np.int8]  # (detections, area ranges, IoU thresholds)
    partners: Ints  # (detections,) the label taken at IoU 0.5, or NO_LABEL
    counted: Flags  # (labels, area ranges)


@dataclass(frozen=True)
class ClassRecord:
    """One class over all images, at IoU 0.5. Its detections run from the highest score down."""

    scores: Floats
    right: Flags
    label_images: Ints

    def curve(self) -> tuple[Floats, Floats]:
        """Recall and precision after each detection."""
        right = np.cumsum(self.right)
        return right / len(self.label_images), right / np.arange(1, len(right) + 1)

    def at(self, confidences: Floats) -> tuple[Floats, Floats]:
        """Recall and precision of the detections above each confidence."""
        kept = np.searchsorted(-self.scores, -confidences)
        recall, precision = self.curve()
        return np.append(0, recall)[kept], np.append(0, precision)[kept]


class Pool:
    """The outcomes of all images, for the `classes` that have objects to find.

    Labels and detections run class by class, and detections from the highest score down.
    """

    def __init__(self, images: Sequence[JudgedImage]) -> None:
        self.image_count = len(images)
        labels = Objects.of([image.sample for image in images])
        counted = np.concatenate([image.counted for image in images])
        rows = np.flatnonzero(counted[:, 0])
        rows = rows[np.argsort(labels.classes[rows], kind="stable")]
        self.classes, self._label_starts = np.unique(labels.classes[rows], return_index=True)
        self._counted = counted[rows]
        self._label_images = labels.images[rows]

        found = Objects.of([image.found for image in images])
        scores = np.concatenate([image.found.scores for image in images])
        rows = np.flatnonzero(np.isin(found.classes, self.classes))
        rows = rows[np.lexsort((-scores[rows], found.classes[rows]))]
        self._bounds = np.append(np.searchsorted(found.classes[rows], self.classes), len(rows))
        self._scores = scores[rows]
        self._images = found.images[rows]
        outcomes = np.concatenate([image.outcomes for image in images])
        self._outcomes = np.ascontiguousarray(outcomes[rows].transpose(1, 2, 0))

    @cached_property
    def records(self) -> dict[int, ClassRecord]:
        records = {}
        label_images = np.split(self._label_images, self._label_starts[1:])
        for index, (start, stop), images in zip(
            self.classes.tolist(), pairwise(self._bounds), label_images, strict=False
        ):
            outcomes = self._outcomes[0, 0, start:stop]
            counts = outcomes != IGNORED
            records[index] = ClassRecord(
                self._scores[start:stop][counts], outcomes[counts] == RIGHT, images
            )
        return records

    def curves(self, area: int = 0, threshold: int = 0, repeats: Ints | None = None) -> Curves:
        """Those of the classes with objects in a range of areas.

        `repeats` counts images several times.
        """
        outcomes = self._outcomes[area, threshold]
        detections = (outcomes != IGNORED).astype(np.int64)
        labels = self._counted[:, area].astype(np.int64)
        if repeats is not None:
            detections *= repeats[self._images]
            labels *= repeats[self._label_images]
        return Curves.of(
            outcomes == RIGHT, detections, self._bounds, np.add.reduceat(labels, self._label_starts)
        )


def judge(
    pairs: Sequence[tuple[Sample, Detections]], protocol: Protocol, max_size: float | None = None
) -> list[JudgedImage]:
    """Matches all images at once."""
    labels = Objects.of([sample for sample, _ in pairs])
    found = Objects.of([detections for _, detections in pairs])
    ranges = np.minimum(_AREA_RANGES, [np.inf, (max_size or np.inf) ** 2])
    ignored = np.concatenate([sample.difficult | sample.crowd for sample, _ in pairs])
    counted = _in_ranges(labels.shapes, ranges) & ~ignored[:, None]
    # A detection that takes no label is wrong only within its own range of areas.
    unmatched = np.where(_in_ranges(found.shapes, ranges), WRONG, IGNORED).astype(np.int8)
    outcomes = unmatched[..., None].repeat(len(IOU_THRESHOLDS), axis=2)
    partners = np.full(len(outcomes), NO_LABEL)
    groups = found.classes * len(pairs) + found.images, labels.classes * len(pairs) + labels.images
    overlaps = find_overlaps(
        _grown(found.shapes, protocol),
        _grown(labels.shapes, protocol),
        groups,
        0.5,
        ignored if protocol.ignored_are_regions else None,
    )
    for area, counts in enumerate(counted.T):
        for level, threshold in enumerate(IOU_THRESHOLDS.tolist()):
            matched, taken, _ = protocol.match(overlaps, threshold, ~counts, ignored)
            outcomes[matched, area, level] = np.where(counts[taken], RIGHT, IGNORED)
            if area == level == 0:
                partners[matched] = taken - np.searchsorted(labels.images, labels.images[taken])
    crowds = np.concatenate([sample.crowd for sample, _ in pairs])
    if crowds.any() and not protocol.ignored_are_regions:
        regions = labels.shapes[crowds]
        inside = find_overlaps(
            found.shapes, regions, (groups[0], groups[1][crowds]), 0.5, np.ones(len(regions), bool)
        )
        shares = np.zeros(len(outcomes))
        np.maximum.at(shares, inside.detections, inside.ious)
        outcomes[(outcomes == WRONG) & (shares[:, None, None] >= IOU_THRESHOLDS)] = IGNORED
    return [
        JudgedImage(sample, detections, outcomes[rows], partners[rows], counted[label_rows])
        for (sample, detections), rows, label_rows in zip(
            pairs, found.spans, labels.spans, strict=True
        )
    ]


def _grown(boxes: Boxes, protocol: Protocol) -> Boxes:
    inclusive = protocol.inclusive_pixels and not is_oriented(boxes)
    return boxes + np.array([0, 0, 1, 1]) if inclusive else boxes


def _spans(counts: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *counts]).tolist())]


def _in_ranges(boxes: Boxes, ranges: Floats) -> Flags:
    area = areas(boxes)[:, None]
    return (area >= ranges[:, 0]) & (area <= ranges[:, 1])
