"""Suppression, seams and scoring give the plain results without trying all pairs."""

import runpy
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from torchvision.ops import box_iou, nms

from kcfs.evaluation.mistakes import confusion_matrix, find_mistakes
from kcfs.evaluation.protocols import PROTOCOLS
from kcfs.evaluation.scores import Evaluation
from kcfs.inference.merging import merge_tiles
from kcfs.inference.postprocess import NMSConfig, postprocess
from kcfs.ops.nms import upright_nms
from kcfs.ops.sweep import Sweep, touching_pairs
from kcfs.structures.instances import Instances
from kcfs.structures.windows import Grid
from tests.evaluation.test_protocols import noisy_images
from tests.helpers import NAMES, ROOT, make_detections, make_sample


def random_boxes(count, side):
    """On whole pixels, so that IoUs tie with limits; of many sizes, some without area, one huge."""
    rng = torch.Generator().manual_seed(0)
    starts = torch.randint(-side, side, (count, 2), generator=rng)
    boxes = torch.cat([starts, starts + torch.randint(7, (count, 2), generator=rng) ** 2], dim=1)
    boxes[0] = torch.tensor([-side, -side, side, side])
    return boxes.float(), torch.randint(50, (count,), generator=rng) / 50


def lattice(count):
    """Boxes that lie apart, 100 to a row."""
    corners = 10.0 * np.column_stack(np.divmod(np.arange(count), 100))
    return np.hstack([corners, corners + 8])


def peak_mib(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("limit", [0, 0.25, 0.45, 0.6, 1])
@pytest.mark.parametrize(("side", "classes"), [(8, 1), (100, 3), (30, 200)])
def test_upright_suppression_keeps_what_torchvision_keeps(side, classes, limit, monkeypatch):
    monkeypatch.setattr("kcfs.ops.nms._are_few", lambda _: False)
    (boxes, scores), groups = random_boxes(2000, side), torch.arange(2000) % classes
    members = [(groups == group).nonzero()[:, 0] for group in range(classes)]
    wanted = torch.cat([rows[nms(boxes[rows], scores[rows], limit)] for rows in members]).tolist()
    wanted.sort(key=lambda row: (-scores[row].item(), row))
    assert upright_nms(boxes, scores, groups, limit).tolist() == wanted


def test_the_pairs_tried_in_suppression_grow_with_the_boxes(monkeypatch):
    tried, batches = [], Sweep.__iter__
    monkeypatch.setattr(Sweep, "__iter__", lambda self: tried.append(self.work()) or batches(self))
    boxes = torch.from_numpy(lattice(100)).float().repeat(300, 1)
    candidates = Instances(boxes, torch.zeros(30_000).long(), torch.linspace(1, 0, 30_000))
    assert len(postprocess(candidates, NMSConfig(confidence=0, iou=0.6)).scores) == 100
    assert 0 < sum(tried) < 5 * 30_000


def test_pairs_keep_to_their_groups_in_any_number_of_batches(monkeypatch):
    monkeypatch.setattr("kcfs.ops.sweep._PAIRS_AT_ONCE", 50)
    boxes, groups = random_boxes(600, 40)[0] + torch.tensor([0, 0, 1, 1]), torch.arange(600) % 3
    found = torch.stack(touching_pairs(*boxes.split(300), groups.split(300)), dim=1).tolist()
    wanted = (box_iou(*boxes.split(300)) > 0) & (groups[:300, None] == groups[300:])
    assert sorted(found) == wanted.nonzero().tolist()


def test_a_crowded_seam_needs_no_table_of_all_pairs():
    grid, boxes = Grid((2000, 1000), (2000, 1000), 1280, 400), lattice(2000) + np.tile([900, 0], 2)
    found = Instances(boxes, np.zeros(2000, np.int64), np.full(2000, 0.5))
    merged, mib = peak_mib(
        lambda: merge_tiles({0: found, 1: found}, grid, NMSConfig(confidence=0, iou=0.45), False)
    )
    assert sorted(merged.boxes.tolist()) == sorted(boxes.tolist())
    assert mib < 60


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_resampling_scores_as_its_images_would(protocol, monkeypatch):
    monkeypatch.setattr("kcfs.evaluation.scores._RESAMPLINGS", 5)
    pairs, rng = noisy_images(5, [6, 0, 1, 15, 9]), np.random.default_rng(0)
    drawn = ([pairs[row] for row in rng.integers(5, size=5)] for _ in range(5))
    assert Evaluation(pairs, NAMES, protocol).resampled_map50 == pytest.approx(
        [Evaluation(images, NAMES, protocol).scores.map50 for images in drawn], abs=1e-12
    )


def test_the_confusion_of_ten_thousand_classes_is_as_large_as_what_occurs():
    names, boxes = [str(index) for index in range(10_000)], lattice(4)
    found = make_detections(boxes[1:], [0.9] * 3, [5, 9999, 7], names)
    evaluation = Evaluation([(make_sample(boxes[:3], [1, 5, 6]), found)], names)
    cells, mib = peak_mib(lambda: confusion_matrix(evaluation, find_mistakes(evaluation)))
    assert mib < 10
    assert cells == {(10_000, 1): 1, (5, 5): 1, (9999, 6): 1, (7, 10_000): 1}


def test_evaluation_imports_without_pycocotools(monkeypatch):
    for name in {"pycocotools", *(name for name in sys.modules if name.startswith("pycocotools"))}:
        monkeypatch.setitem(sys.modules, name, None)
    for path in (ROOT / "kcfs/evaluation").glob("*.py"):
        runpy.run_path(path)
