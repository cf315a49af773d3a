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
    """A missed label, a false detection or, if it has both classes, a confusion of the two."""

    sample: Sample
    box: Floats  # xyxy, or corners
    labelled: int | None  # the label's class
    detected: int | None  # the detection's class
    score: float  # for a miss, that of the best detection on it, however low
    near_label: bool = True


def find_mistakes(evaluation: Evaluation) -> list[Mistake]:
    """Lists each image's false positives from the highest score down, and then its misses."""
    images = evaluation.images
    labels = Instances.batched([image.sample.instances for image in images])
    preds = Instances.batched([image.detections.instances for image in images])
    scores = preds.scores
    matched_labels = np.concatenate([image.matched_labels for image in images])
    paired = np.flatnonzero(matched_labels != NO_LABEL)
    taken = matched_labels[paired] + np.searchsorted(labels.images, preds.images[paired])
    best = np.full(len(labels.classes), -np.inf)  # the score of the detection on each label
    best[taken] = scores[paired]
    outcomes = np.concatenate([image.outcomes[:, 0, 0] for image in images])
    wrong = np.flatnonzero((scores > evaluation.confidence) & (outcomes == FP))
    missed = np.concatenate([image.counted[:, 0] for image in images])
    missed &= best <= evaluation.confidence

    groups = preds.images[wrong], labels.images
    near = find_overlaps(preds.boxes[wrong], labels.boxes, groups, _TOUCHING)
    other_class = preds.classes[wrong[near.detections]] != labels.classes[near.labels]
    none = np.zeros_like(missed)
    mixed_up = match_coco(near.take(other_class & missed[near.labels]), 0.5, none, none)
    missed[mixed_up.labels] = False
    true_classes = labels.classes[mixed_up.labels].tolist()
    truth = dict(zip(mixed_up.detections.tolist(), true_classes, strict=True))
    beside = set(near.detections.tolist())

    samples = [image.sample for image in images]
    by_image: list[list[Mistake]] = [[] for _ in images]
    for index, row in enumerate(wrong.tolist()):
        image = preds.images[row]
        classes = truth.get(index), int(preds.classes[row])
        score = float(scores[row])
        alarm = Mistake(samples[image], preds.boxes[row], *classes, score, index in beside)
        by_image[image].append(alarm)
    for row in np.flatnonzero(missed).tolist():
        image = labels.images[row]
        score = max(float(best[row]), 0)
        miss = Mistake(samples[image], labels.boxes[row], int(labels.classes[row]), None, score)
        by_image[image].append(miss)
    return list(chain.from_iterable(by_image))


def confusion_matrix(evaluation: Evaluation, mistakes: list[Mistake]) -> Counter[tuple[int, int]]:
    """Counts objects by (detected, labelled) class. Background is the class after the last."""
    background = len(evaluation.names)
    counts: Counter[tuple[int, int]] = Counter()
    for mistake in mistakes:
        detected = background if mistake.detected is None else mistake.detected
        labelled = background if mistake.labelled is None else mistake.labelled
        counts[detected, labelled] += 1
    for index, record in evaluation.records.items():
        counts[index, index] += int(record.is_tp[record.scores > evaluation.confidence].sum())
    return +counts
