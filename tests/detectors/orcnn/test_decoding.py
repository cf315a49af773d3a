"""An oriented model finds more objects in a tile than it has proposals."""

import numpy as np
import pytest
import torch

import kcfs
from kcfs.detectors.base import to_input
from kcfs.detectors.orcnn.decoding import OrientedRCNNDecoder
from kcfs.inference.backends.exported import ExportedBackend
from kcfs.inference.backends.pytorch import TorchBackend
from kcfs.inference.backends.runtimes import Runtime
from kcfs.inference.postprocess import NMSConfig, postprocess
from kcfs.inference.tta import TTABackend
from tests.helpers import write

CPU, PROPOSALS = torch.device("cpu"), 200


@pytest.fixture
def detector(tmp_path):
    """Weights set by hand, which find white cells of a map at stride 4."""
    graph = {
        "nc": 1,
        "backbone": [[-1, 1, "nn.MaxPool2d", [4]]],
        "head": [[[0], 1, "OrientedRCNN", ["nc", 1, 1, PROPOSALS]]],
    }
    built = kcfs.build(write(tmp_path / "dots.yaml", graph)).eval().requires_grad_(False)
    for parameter in built.parameters():
        parameter.zero_()
    head = built.head
    head.rpn.weight[0, 0, 1, 1] = head.rpn_logits.weight[1, 0] = head.fc2.weight[0] = 1
    head.rpn_offsets.bias.view(3, 6)[:] = torch.tensor([0.5, 0.5, 0, 0, 1, 1])
    head.fc1.weight[0] = 1 / head.fc1.in_features
    head.class_logits.weight[0] = 200
    head.class_logits.bias[0] = -105
    return built


def dots(across):
    """A tile of 320 px, and the centres of its objects."""
    pixels = np.zeros((1, 320, 320, 3), np.uint8)
    corners = [(4 + 16 * x, 4 + 16 * y) for x in range(across) for y in range(across)]
    for x, y in corners:
        pixels[0, y : y + 4, x : x + 4] = 255
    return pixels, [[x + 2, y + 2] for x, y in corners]


def as_export(detector):
    """An export computes `forward`, and no more."""
    runtime = Runtime(lambda pixels: [detector(to_input(pixels, CPU)).numpy()], None)
    return ExportedBackend(runtime, OrientedRCNNDecoder({"multiple": detector.stride}))


def as_checkpoint(detector):
    return TorchBackend(detector, CPU, noamp=True)


def centres(candidates):
    found = postprocess(candidates, NMSConfig(confidence=0, iou=0.1))
    return sorted(found.boxes.mean(axis=1).round().tolist())


@pytest.mark.parametrize("opened", [as_checkpoint, as_export])
def test_each_object_of_a_crowd_is_found_once_whatever_shares_its_batch(detector, opened):
    (few, some), (many, crowd) = dots(2), dots(20)
    found = opened(detector).predict(np.concatenate([few, many]), 0.5)
    assert list(map(centres, found)) == [some, crowd]
    assert detector(to_input(many, CPU)).shape == (1, PROPOSALS, 6)


def test_augment_keeps_the_crowd(detector):
    pixels, crowd = dots(20)
    [found] = TTABackend(as_checkpoint(detector)).predict(pixels, 0.2)
    distances = torch.cdist(torch.tensor(crowd).float(), torch.as_tensor(found.boxes[:, :2]))
    assert distances.amin(dim=1).max() < 2


@pytest.mark.parametrize("opened", [as_checkpoint, as_export])
def test_an_ordinary_tile_passes_the_roi_head_once(detector, opened, monkeypatch):
    counts, roi_head = [], type(detector.head).roi_head
    monkeypatch.setattr(
        type(detector.head),
        "roi_head",
        lambda *given: counts.append(len(given[2])) or roi_head(*given),
    )
    pixels, objects = dots(5)
    assert centres(opened(detector).predict(pixels, 0.001)[0]) == objects
    assert counts == [PROPOSALS]
