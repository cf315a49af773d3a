"""Each protocol against a calculation that shares no code with it."""

from itertools import pairwise

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from kcfs.evaluation.mistakes import confusion_matrix, find_mistakes
from kcfs.evaluation.protocols import PROTOCOLS
from kcfs.evaluation.scores import Evaluation
from tests.helpers import NAMES, make_detections, make_sample

BOX, ELSEWHERE = [10, 10, 50, 50], [100, 100, 140, 140]


def noisy_images(seed, counts):
    """Overlapping labels, some difficult, with misses, doubles, mix-ups and false alarms."""
    rng, pairs = np.random.default_rng(seed), []
    for count in counts:
        corners = rng.uniform(0, 100 + 25 * count**0.5, (count, 2))
        boxes, classes = (
            np.hstack(
                [
                    corners,
                    corners + rng.uniform(8, 130, (count, 1)) * rng.uniform(0.7, 1.3, (count, 2)),
                ]
            ),
            rng.integers(2, size=count),
        )
        chosen = rng.integers(count, size=count * 3 // 2) if count else np.zeros(0, int)
        found = boxes[chosen] + rng.normal(0, 0.07, (len(chosen), 4)) * (
            boxes[chosen, 2:3] - boxes[chosen, :1]
        )
        found_classes = np.where(
            rng.random(len(chosen)) < 0.1, 1 - classes[chosen], classes[chosen]
        )
        sample = make_sample(boxes, classes, rng.random(count) < 0.1)
        pairs.append(
            (
                sample,
                make_detections(
                    [*found, ELSEWHERE], rng.random(len(found) + 1), [*found_classes, 0]
                ),
            )
        )
    return pairs


def by_pycocotools(pairs):
    def entry(image, box, category):
        width, height = box[2] - box[0], box[3] - box[1]
        return {
            "image_id": image,
            "category_id": int(category),
            "bbox": [box[0], box[1], width, height],
            "area": width * height,
        }

    labels = [
        entry(image, box, category) | {"iscrowd": int(difficult)}
        for image, (sample, _) in enumerate(pairs)
        for box, category, difficult in zip(
            sample.instances.xyxy, sample.instances.classes, sample.instances.difficult, strict=True
        )
    ]
    results = [
        entry(image, box, category) | {"score": score}
        for image, (_, found) in enumerate(pairs)
        for box, category, score in zip(found.boxes, found.classes, found.scores, strict=True)
    ]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(pairs))],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": [label | {"id": number + 1} for number, label in enumerate(labels)],
    }
    truth.createIndex()
    scorer = COCOeval(truth, truth.loadRes(results), "bbox")
    scorer.params.maxDets = [100_000]
    scorer.evaluate()
    scorer.accumulate()
    return np.ma.masked_less(scorer.eval["precision"][..., 0], 0).mean(axis=1)  # IoU, class, area


def curve_by_hand(pairs, category, voc):
    rows = sorted(
        (-score, image, tuple(box))
        for image, (_, found) in enumerate(pairs)
        for box, score, own in zip(found.boxes, found.scores, found.classes, strict=True)
        if own == category
    )
    total = sum(
        ((sample.instances.classes == category) & ~sample.instances.difficult).sum()
        for sample, _ in pairs
    )
    taken, right, recall, precision = set(), 0, [], []
    for _, image, box in rows:
        sample = pairs[image][0]
        labels = sample.instances.xyxy
        overlap = (
            (np.minimum(labels[:, 2:], box[2:]) - np.maximum(labels[:, :2], box[:2]) + voc)
            .clip(0)
            .prod(1)
        )
        union = (
            (labels[:, 2:] - labels[:, :2] + voc).prod(1)
            + (box[2] - box[0] + voc) * (box[3] - box[1] + voc)
            - overlap
        )
        ious = np.append(overlap / union * (sample.instances.classes == category), 0)
        best = ious.argmax()
        if ious[best] > 0.5 and sample.instances.difficult[best]:
            continue
        if ious[best] > 0.5 and (image, best) not in taken:
            taken.add((image, best))
            right += 1
        recall.append(right / total)
        precision.append(right / (len(precision) + 1))
    return np.array(recall), np.array(precision)


def ap_by_hand(pairs, category, protocol):
    recall, precision = curve_by_hand(pairs, category, voc=protocol != "yolov5")
    if protocol == "voc07":
        return (
            sum(precision[recall >= level].max(initial=0) for level in np.arange(0, 1.1, 0.1)) / 11
        )
    if protocol == "voc12":
        levels = sorted({0, *recall})
        return sum((high - low) * precision[recall >= high].max() for low, high in pairwise(levels))
    xs, ys = [0, *recall, 1], [1, *(precision[row:].max() for row in range(len(precision))), 0]
    points = np.interp(np.linspace(0, 1, 101), xs, ys)
    return (points.sum() - (points[0] + points[-1]) / 2) / 100


@pytest.mark.parametrize(("seed", "counts"), [(0, [5, 0, 30, 12]), (1, [40] * 5), (2, [1500])])
def test_coco_agrees_with_pycocotools(seed, counts):
    pairs = noisy_images(seed, counts)
    scores, expected = Evaluation(pairs, NAMES).scores, by_pycocotools(pairs)
    assert [row.ap50 for row in scores.per_class.values()] == pytest.approx(
        expected[0, :, 0].tolist()
    )
    assert (scores.map75, scores.map50_95) == pytest.approx(
        (expected[5, :, 0].mean(), expected[..., 0].mean())
    )
    assert [row["map50_95"] for row in scores.per_size.values()] == pytest.approx(
        [expected[..., area].mean() for area in (1, 2, 3)]
    )


@pytest.mark.parametrize("protocol", ["voc07", "voc12", "yolov5"])
@pytest.mark.parametrize(("seed", "counts"), [(0, [5, 0, 30, 12]), (2, [1500])])
def test_other_protocols_agree_with_a_plain_loop(protocol, seed, counts):
    pairs = noisy_images(seed, counts)
    found = [row.ap50 for row in Evaluation(pairs, NAMES, protocol).scores.per_class.values()]
    assert found == pytest.approx([ap_by_hand(pairs, category, protocol) for category in (0, 1)])


@pytest.mark.parametrize(
    ("protocol", "perfect", "half"),
    [("coco", 1, 51 / 101), ("voc07", 1, 6 / 11), ("voc12", 1, 0.5), ("yolov5", 0.995, 0.75)],
)
def test_known_values(protocol, perfect, half):
    sample = make_sample([BOX, BOX, ELSEWHERE], [0, 1, 1])
    scores = Evaluation(
        [(sample, make_detections([BOX, BOX], [0.9, 0.8], [0, 1]))], NAMES, protocol
    ).scores
    assert [row.ap50 for row in scores.per_class.values()] == pytest.approx([perfect, half])


@pytest.mark.parametrize("protocol", ["coco", "voc07", "voc12", "yolov5"])
def test_a_class_without_objects_is_undefined_and_one_without_detections_is_zero(protocol):
    names = ["found", "missed", "absent"]
    pair = (
        make_sample([BOX, ELSEWHERE], [0, 1]),
        make_detections([BOX, BOX], [0.9, 0.9], [0, 2], names),
    )
    scores = Evaluation([pair], names, protocol).scores
    assert (scores.per_class["missed"].ap50, scores.per_class["absent"].ap50) == (0, None)
    assert scores.map50 == scores.per_class["found"].ap50 / 2


def test_precision_recall_and_confusion_share_the_threshold_of_best_f1():
    evaluation = Evaluation(pairs := noisy_images(3, [30] * 4), NAMES)
    cells, scores = confusion_matrix(evaluation, find_mistakes(evaluation)), evaluation.scores
    counts = np.array([[cells[row, column] for column in range(3)] for row in range(3)])
    for index, row in enumerate(scores.per_class.values()):
        assert counts[index, index] / counts[index].sum() == pytest.approx(row.precision)
        assert counts[index, index] / counts[:, index].sum() == pytest.approx(row.recall)
    assert counts[0, 1] + counts[1, 0] > 0

    def f1(confidence):
        rows = Evaluation(pairs, NAMES, confidence=confidence).scores.per_class.values()
        return sum(row.precision * row.recall / (row.precision + row.recall) for row in rows)

    assert f1(scores.confidence) >= max(map(f1, (0.01, 0.1, 0.3, 0.5, 0.7)))


def test_the_interval_is_that_of_a_binomial_where_ap_is_a_share():
    # With one object per image and no false alarm, all-point AP is the share that was found.
    pairs = [
        (make_sample([BOX], [0]), make_detections([BOX] * hit, [0.9] * hit, [0] * hit))
        for hit in [0, 1] * 50
    ]
    assert Evaluation(pairs, NAMES, "voc12").map50_interval == pytest.approx(
        (0.402, 0.598), abs=0.015
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_size_limit_ignores_large_objects_and_their_detections(protocol):
    small, missed, large = [0, 0, 20, 20], [50, 50, 70, 70], [100, 100, 200, 200]
    found = make_detections([large, [300, 300, 400, 400], [0, 0, 21, 21]], [0.9, 0.8, 0.7], [0] * 3)
    sample = make_sample([small, missed, large], [0] * 3)
    scores = Evaluation([(sample, found)], NAMES, protocol, max_size=20).scores
    assert (scores.instances, scores.precision, scores.recall) == (2, 1, 0.5)


def test_leaving_images_out_scores_as_if_they_had_never_been_there():
    pairs = noisy_images(4, [12, 0, 20, 7])
    whole = Evaluation(pairs, NAMES)
    rest = Evaluation(pairs[1:3], NAMES, confidence=whole.confidence)
    assert whole.without({0, 3}) == rest.scores != whole.scores
    assert whole.without([0, 2, 3]) is whole.without(range(4)) is None


@pytest.mark.parametrize("protocol", ["coco", "voc07", "voc12", "dota", "yolov5"])
def test_detections_inside_a_crowd_are_no_false_alarms(protocol):
    sample = make_sample([[10, 10, 30, 30], [0, 0, 500, 500]], [0, 0])
    sample = sample.relabelled(crowd=np.array([False, True]))
    boxes = [[100, 100, 120, 120], [600, 600, 620, 620], [11, 11, 31, 31]]
    found = make_detections(boxes, [0.9, 0.8, 0.7], [0, 0, 0])
    scores = Evaluation([(sample, found)], NAMES, protocol, confidence=0.5).scores
    assert (scores.precision, scores.recall) == (0.5, 1)
