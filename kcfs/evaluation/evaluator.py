"""Matching each image's detections to its labels, and pooling the outcomes by class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kcfs.datasets.sample import Sample
from kcfs.evaluation.matching import NO_LABEL, find_overlaps
from kcfs.evaluation.protocols import IOU_THRESHOLDS, SIZES, Protocol
from kcfs.geometry.boxes import Boxes, Floats, Ints, areas
from kcfs.inference.detections import Detections

RIGHT, WRONG, IGNORED = 1, 0, -1
_AREA_RANGES = np.array([(0, np.inf), *SIZES.values()])  # all objects first


@dataclass(frozen=True)
class JudgedImage:
    sample: Sample
    found: Detections
    outcomes: NDArray[np.int8]  # (detections, area ranges, IoU thresholds)
    partners: Ints  # (detections,) the label taken at IoU 0.5, or NO_LABEL
    counted: NDArray[np.bool_]  # (labels, area ranges)


@dataclass(frozen=True)
class ClassRecord:
    """One class over all images. Its detections run from the highest score down."""

    scores: Floats
    outcomes: NDArray[np.int8]
    detection_images: Ints
    counted: NDArray[np.bool_]
    label_images: Ints

    def instances(self, area: int = 0) -> int:
        return int(self.counted[:, area].sum())

    def curve(
        self, area: int = 0, threshold: int = 0, repeats: Ints | None = None
    ) -> tuple[Floats, Floats]:
        """Recall and precision after each detection. `repeats` counts images several times."""
        outcomes, labels = self.outcomes[:, area, threshold], self.counted[:, area]
        if repeats is not None:
            outcomes = outcomes.repeat(repeats[self.detection_images])
            labels = labels.repeat(repeats[self.label_images])
        right = np.cumsum(outcomes[outcomes != IGNORED] == RIGHT)
        return right / labels.sum(), right / np.arange(1, len(right) + 1)

    def at(self, confidences: Floats) -> tuple[Floats, Floats]:
        """Recall and precision at IoU 0.5, of the detections above each confidence."""
        kept = np.searchsorted(-self.scores[self.outcomes[:, 0, 0] != IGNORED], -confidences)
        recall, precision = self.curve()
        return np.r_[0, recall][kept], np.r_[0, precision][kept]


def judge(
    sample: Sample, found: Detections, protocol: Protocol, max_size: float | None = None
) -> JudgedImage:
    ranges = np.minimum(_AREA_RANGES, [np.inf, (max_size or np.inf) ** 2])
    ignored = sample.difficult | sample.crowd
    counted = _in_ranges(sample.shapes, ranges) & ~ignored[:, None]
    # A detection that takes no label is wrong only within its own range of areas.
    unmatched = np.where(_in_ranges(found.shapes, ranges), WRONG, IGNORED).astype(np.int8)
    outcomes = unmatched[..., None].repeat(len(IOU_THRESHOLDS), axis=2)
    partners = np.full(len(found), NO_LABEL)
    grown = np.array([0, 0, 1, 1]) if protocol.inclusive_pixels and not found.oriented else 0
    for index in np.intersect1d(sample.classes, found.classes):
        rows = np.flatnonzero(found.classes == index)
        labels = np.flatnonzero(sample.classes == index)
        regions = ignored[labels] if protocol.ignored_are_regions else None
        overlaps = find_overlaps(
            found.shapes[rows] + grown, sample.shapes[labels] + grown, 0.5, regions
        )
        shared = ignored[labels].tolist()
        for area, counts in enumerate(counted[labels].T):
            for level, threshold in enumerate(IOU_THRESHOLDS.tolist()):
                matches = protocol.match(overlaps, threshold, (~counts).tolist(), shared)
                matched, taken = rows[list(matches)], list(matches.values())
                outcomes[matched, area, level] = np.where(counts[taken], RIGHT, IGNORED)
                if area == level == 0:
                    partners[matched] = labels[taken]
    return JudgedImage(sample, found, outcomes, partners, counted)


def pool(images: Sequence[JudgedImage]) -> dict[int, ClassRecord]:
    """A record for each class that has objects to find."""
    scores = np.concatenate([image.found.scores for image in images])
    outcomes = np.concatenate([image.outcomes for image in images])
    counted = np.concatenate([image.counted for image in images])
    found_classes = np.concatenate([image.found.classes for image in images])
    label_classes = np.concatenate([image.sample.classes for image in images])
    found_images = np.repeat(np.arange(len(images)), [len(image.found) for image in images])
    label_images = np.repeat(np.arange(len(images)), [len(image.counted) for image in images])
    records = {}
    for index in np.unique(label_classes[counted[:, 0]]).tolist():
        rows, labels = np.flatnonzero(found_classes == index), label_classes == index
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        records[index] = ClassRecord(
            scores[rows], outcomes[rows], found_images[rows], counted[labels], label_images[labels]
        )
    return records


def _in_ranges(boxes: Boxes, ranges: Floats) -> NDArray[np.bool_]:
    area = areas(boxes)[:, None]
    return (area >= ranges[:, 0]) & (area <= ranges[:, 1])
