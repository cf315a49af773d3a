"""Matching each image's detections to its labels, and pooling the outcomes by class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kcfs.data.sample import Sample
from kcfs.evaluation.curves import Curves
from kcfs.evaluation.matching import NO_LABEL, find_overlaps
from kcfs.evaluation.protocols import IOU_THRESHOLDS, SIZES, Protocol
from kcfs.inference.detections import Detections
from kcfs.structures.arrays import Flags, Floats, Ints
from kcfs.structures.boxes import Boxes, areas, is_oriented
from kcfs.structures.instances import Instances

# A detection's outcomes: a true positive, a false positive, or neither.
TP = 1
FP = 0
IGNORED = -1
_AREA_RANGES = np.array([(0, np.inf), *SIZES.values()])  # all objects first


@dataclass(frozen=True)
class MatchedImage:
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


class Outcomes:
    """The outcomes of all images, for the `classes` that have objects to find.

    Labels and detections run class by class, and detections from the highest score down.
    """

    def __init__(self, images: Sequence[MatchedImage]) -> None:
        self.image_count = len(images)
        labels = Instances.batched([image.sample.instances for image in images])
        counted = np.concatenate([image.counted for image in images])
        rows = np.flatnonzero(counted[:, 0])
        rows = rows[np.argsort(labels.classes[rows], kind="stable")]
        self.classes, self._label_starts = np.unique(labels.classes[rows], return_index=True)
        self._counted = counted[rows]
        self._label_images = labels.images[rows]

        found = Instances.batched([image.found.instances for image in images])
        rows = np.flatnonzero(np.isin(found.classes, self.classes))
        rows = rows[np.lexsort((-found.scores[rows], found.classes[rows]))]
        self._bounds = np.append(np.searchsorted(found.classes[rows], self.classes), len(rows))
        self._scores = found.scores[rows]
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
                self._scores[start:stop][counts], outcomes[counts] == TP, images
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
            outcomes == TP, detections, self._bounds, np.add.reduceat(labels, self._label_starts)
        )


def match_images(
    pairs: Sequence[tuple[Sample, Detections]], protocol: Protocol, max_size: float | None = None
) -> list[MatchedImage]:
    """Matches all images at once."""
    labels = Instances.batched([sample.instances for sample, _ in pairs])
    found = Instances.batched([detections.instances for _, detections in pairs])
    ranges = np.minimum(_AREA_RANGES, [np.inf, (max_size or np.inf) ** 2])
    ignored = labels.difficult | labels.crowd
    counted = _in_ranges(labels.boxes, ranges) & ~ignored[:, None]
    # A detection that takes no label is wrong only within its own range of areas.
    unmatched = np.where(_in_ranges(found.boxes, ranges), FP, IGNORED).astype(np.int8)
    outcomes = unmatched[..., None].repeat(len(IOU_THRESHOLDS), axis=2)
    partners = np.full(len(outcomes), NO_LABEL)
    groups = found.classes * len(pairs) + found.images, labels.classes * len(pairs) + labels.images
    overlaps = find_overlaps(
        _grown(found.boxes, protocol),
        _grown(labels.boxes, protocol),
        groups,
        0.5,
        ignored if protocol.ignored_are_regions else None,
    )
    for area, counts in enumerate(counted.T):
        for level, threshold in enumerate(IOU_THRESHOLDS.tolist()):
            matched, taken, _ = protocol.match(overlaps, threshold, ~counts, ignored)
            outcomes[matched, area, level] = np.where(counts[taken], TP, IGNORED)
            if area == level == 0:
                partners[matched] = taken - np.searchsorted(labels.images, labels.images[taken])
    if labels.crowd.any() and not protocol.ignored_are_regions:
        regions = labels.boxes[labels.crowd]
        inside = find_overlaps(
            found.boxes,
            regions,
            (groups[0], groups[1][labels.crowd]),
            0.5,
            np.ones(len(regions), bool),
        )
        shares = np.zeros(len(outcomes))
        np.maximum.at(shares, inside.detections, inside.ious)
        outcomes[(outcomes == FP) & (shares[:, None, None] >= IOU_THRESHOLDS)] = IGNORED
    return [
        MatchedImage(sample, detections, outcomes[rows], partners[rows], counted[label_rows])
        for (sample, detections), rows, label_rows in zip(
            pairs, _spans(found, len(pairs)), _spans(labels, len(pairs)), strict=True
        )
    ]


def _grown(boxes: Boxes, protocol: Protocol) -> Boxes:
    inclusive = protocol.inclusive_pixels and not is_oriented(boxes)
    return boxes + np.array([0, 0, 1, 1]) if inclusive else boxes


def _spans(batch: Instances, images: int) -> list[slice]:
    """Each image's rows."""
    starts = np.searchsorted(batch.images, np.arange(images + 1))
    return [slice(*ends) for ends in pairwise(starts.tolist())]


def _in_ranges(boxes: Boxes, ranges: Floats) -> Flags:
    area = areas(boxes)[:, None]
    return (area >= ranges[:, 0]) & (area <= ranges[:, 1])
