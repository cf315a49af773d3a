"""What went wrong at the evaluation's confidence: for the confusion matrix and the review."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kcfs.datasets.sample import Sample
from kcfs.evaluation.evaluator import RIGHT, WRONG, JudgedImage
from kcfs.evaluation.matching import find_overlaps, match_coco
from kcfs.evaluation.scores import Evaluation
from kcfs.geometry.boxes import Floats, Ints

_TOUCHING = 0.1  # IoU


@dataclass(frozen=True, slots=True)
class Mistake:
    """A miss has only a label, a false alarm only a detection, and a mix-up has both."""

    sample: Sample
    box: Floats  # xyxy, or corners
    labelled: int | None
    detected: int | None
    score: float  # for a miss, that of the best detection on it, however low
    near_label: bool = True


def find_mistakes(evaluation: Evaluation) -> list[Mistake]:
    return [
        mistake
        for image in evaluation.images
        for mistake in _mistakes(image, evaluation.confidence)
    ]


def confusion_matrix(evaluation: Evaluation, mistakes: list[Mistake]) -> Ints:
    """Counts by [detected, labelled] class. The last row and column are background."""
    background = len(evaluation.names)
    counts = np.zeros((background + 1, background + 1), np.int64)
    for index, record in evaluation.records.items():
        counts[index, index] = (
            record.outcomes[record.scores > evaluation.confidence, 0, 0] == RIGHT
        ).sum()
    for mistake in mistakes:
        row, column = (
            background if index is None else index for index in (mistake.detected, mistake.labelled)
        )
        counts[row, column] += 1
    return counts


def _mistakes(image: JudgedImage, confidence: float) -> Iterator[Mistake]:
    sample, found = image.sample, image.found
    shown = found.scores > confidence
    wrong = np.flatnonzero(shown & (image.outcomes[:, 0, 0] == WRONG))
    missed = np.setdiff1d(np.flatnonzero(image.counted[:, 0]), image.partners[shown])
    other_class = {
        row: [
            pair for pair in pairs if sample.classes[missed[pair[1]]] != found.classes[wrong[row]]
        ]
        for row, pairs in find_overlaps(found.shapes[wrong], sample.shapes[missed], 0.5).items()
    }
    none = [False] * len(missed)
    mixed_up = match_coco(other_class, 0.5, none, none)
    near = find_overlaps(found.shapes[wrong], sample.shapes, _TOUCHING)
    for row, detection in enumerate(wrong):
        labelled = int(sample.classes[missed[mixed_up[row]]]) if row in mixed_up else None
        detected, score = int(found.classes[detection]), float(found.scores[detection])
        yield Mistake(sample, found.shapes[detection], labelled, detected, score, row in near)
    faint = dict(zip(image.partners.tolist(), found.scores.tolist(), strict=True))
    for label in np.delete(missed, list(mixed_up.values())).tolist():
        yield Mistake(
            sample, sample.shapes[label], int(sample.classes[label]), None, faint.get(label, 0)
        )
