"""Each protocol against a calculation that shares no code with it."""

import json
from itertools import pairwise

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import kcfs
from kcfs.evaluation.scores import Evaluation
from tests.boxes import BOX, ELSEWHERE, noisy_images
from tests.helpers import NAMES, make_detections, make_sample, shared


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


@pytest.mark.parametrize("protocol", ["coco", "voc07", "voc12", "dota", "yolov5"])
def test_detections_inside_a_crowd_are_no_false_alarms(protocol):
    sample = make_sample([[10, 10, 30, 30], [0, 0, 500, 500]], [0, 0])
    sample = sample.relabelled(crowd=np.array([False, True]))
    boxes = [[100, 100, 120, 120], [600, 600, 620, 620], [11, 11, 31, 31]]
    found = make_detections(boxes, [0.9, 0.8, 0.7], [0, 0, 0])
    scores = Evaluation([(sample, found)], NAMES, protocol, confidence=0.5).scores
    assert (scores.precision, scores.recall) == (0.5, 1)


@pytest.mark.parametrize(("protocol", "key"), [(None, "voc07"), ("voc12", "voc12")])
def test_scores_are_the_dota_devkits(protocol, key):
    found = shared("expected/dota-task1")
    run = kcfs.validate(
        data=shared("data/dota-sample"), predictions=found, protocol=protocol, noplots=True
    )
    aps = {name: row["ap50"] for name, row in run.metrics["per_class"].items()}
    assert aps == pytest.approx(json.loads((found / "ap50.json").read_text())[key], abs=1e-4)
    assert run.metrics["protocol"] == (protocol or "dota")
