"""Suppression gives the plain results without trying all pairs."""

import numpy as np
import pytest
import torch
from torchvision.ops import nms

from kcfs.inference.postprocess import NMSConfig, postprocess
from kcfs.ops.nms import rotated_nms, upright_nms
from kcfs.ops.sweep import Sweep
from kcfs.structures.instances import Instances
from tests.boxes import lattice, random_boxes, random_rboxes
from tests.polygons import iou, polygon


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


@pytest.mark.parametrize("limit", [0.001, 0.1, 0.5])
def test_suppression_is_the_greedy_one(limit, monkeypatch):
    monkeypatch.setattr("kcfs.ops.nms._SMALL_SWEEP", 0)
    monkeypatch.setattr("kcfs.ops.nms._PAIRS_PER_BOX", 1)
    rboxes, groups = random_rboxes(300, 200), torch.arange(300) % 2
    scores = torch.rand(300, generator=torch.Generator().manual_seed(2))
    shapes, kept = [polygon(*rbox) for rbox in rboxes.tolist()], []
    for row in scores.argsort(descending=True).tolist():
        if all(
            iou(shapes[row], shapes[other]) <= limit for other in kept if (row - other) % 2 == 0
        ):
            kept.append(row)
    assert rotated_nms(rboxes, scores, groups, limit).tolist() == kept
    assert rotated_nms(rboxes[:0], scores[:0], groups[:0], limit).tolist() == []


@pytest.mark.parametrize("limit", [0, 0.25, 0.6])
@pytest.mark.parametrize(("side", "classes"), [(8, 1), (100, 3)])
def test_arrays_and_tensors_keep_the_same_upright_boxes(side, classes, limit):
    boxes = random_boxes(2000, side)[0]
    scores = torch.randperm(2000, generator=torch.Generator().manual_seed(0)) / 2000
    tensors = (boxes, scores, torch.arange(2000) % classes)
    found = upright_nms(*(one.numpy() for one in tensors), limit)
    assert isinstance(found, np.ndarray)
    assert 0 < len(found) < 2000
    assert found.tolist() == upright_nms(*tensors, limit).tolist()


@pytest.mark.parametrize("limit", [0.001, 0.1, 0.5])
@pytest.mark.parametrize("count", [0, 300, 3000])
def test_arrays_and_tensors_keep_the_same_rotated_boxes(count, limit):
    scores = torch.rand(count, generator=torch.Generator().manual_seed(2))
    tensors = (random_rboxes(count, 200), scores, torch.arange(count) % 2)
    found = rotated_nms(*(one.numpy() for one in tensors), limit)
    assert isinstance(found, np.ndarray)
    assert 0 < len(found) < count or count == 0
    assert found.tolist() == rotated_nms(*tensors, limit).tolist()
