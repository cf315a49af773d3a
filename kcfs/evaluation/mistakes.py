"""What went wrong at the evaluation's confidence: for the confusion matrix and the review."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain

import numpy as np

from kcfs.data.sample import Sample
from kcfs.evaluation.evaluator import FP
from kcfs.evaluation.matching import NO_LABEL, find_overlaps, match_coco
from kcfs.evaluation.scores import Evaluation
from kcfs.structures.arrays import Floats
from kcfs.structures.instances import Instances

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
    """Each image's wrong detections from the highest score down, and then its misses."""
    images = evaluation.images
    labels = Instances.batched([image.sample.instances for image in images])
    found = Instances.batched([image.found.instances for image in images])
    scores = found.scores
    partners = np.concatenate([image.partners for image in images])
    paired = np.flatnonzero(partners != NO_LABEL)
    taken = partners[paired] + np.searchsorted(labels.images, found.images[paired])
    best = np.full(len(labels.classes), -np.inf)  # the score of the detection on each label
    best[taken] = scores[paired]
    outcomes = np.concatenate([image.outcomes[:, 0, 0] for image in images])
    wrong = np.flatnonzero((scores > evaluation.confidence) & (outcomes == FP))
    missed = np.concatenate([image.counted[:, 0] for image in images])
    missed &= best <= evaluation.confidence

    near = find_overlaps(
        found.boxes[wrong], labels.boxes, (found.images[wrong], labels.images), _TOUCHING
    )
    other_class = found.classes[wrong[near.detections]] != labels.classes[near.labels]
    none = np.zeros_like(missed)
    mixed_up = match_coco(near.take(other_class & missed[near.labels]), 0.5, none, none)
    missed[mixed_up.labels] = False
    truth = dict(
        zip(mixed_up.detections.tolist(), labels.classes[mixed_up.labels].tolist(), strict=True)
    )
    beside = set(near.detections.tolist())

    by_image: list[list[Mistake]] = [[] for _ in images]
    for place, row in enumerate(wrong.tolist()):
        image = int(found.images[row])
        detected = int(found.classes[row])
        by_image[image].append(
            Mistake(
                images[image].sample,
                found.boxes[row],
                truth.get(place),
                detected,
                float(scores[row]),
                place in beside,
            )
        )
    for row in np.flatnonzero(missed).tolist():
        image = int(labels.images[row])
        labelled = int(labels.classes[row])
        by_image[image].append(
            Mistake(
                images[image].sample, labels.boxes[row], labelled, None, max(float(best[row]), 0)
            )
        )
    return list(chain.from_iterable(by_image))


def confusion_matrix(evaluation: Evaluation, mistakes: list[Mistake]) -> Counter[tuple[int, int]]:
    """Counts by (detected, labelled) class. Background is the class after the last."""
    background = len(evaluation.names)
    counts = Counter(
        (
            background if mistake.detected is None else mistake.detected,
            background if mistake.labelled is None else mistake.labelled,
        )
        for mistake in mistakes
    )
    for index, record in evaluation.records.items():
        counts[index, index] += int(record.right[record.scores > evaluation.confidence].sum())
    return +counts
