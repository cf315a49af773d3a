"""A ResNet's stem runs in strips, which bounds a scene's memory."""

import numpy as np
import pytest
import torch

import kcfs
from kcfs.detectors.base import to_input
from kcfs.inference.backends.pytorch import TorchBackend
from tests.helpers import write

CPU = torch.device("cpu")


@pytest.mark.parametrize("name", ["resnet18", "resnet10t"])
def test_a_stem_never_holds_a_whole_tile_and_gives_the_same(name, tmp_path, monkeypatch):
    backbone = [[-1, 1, "Timm", [name, [4]]], [0, 1, "Pick", [0]]]
    head = [[[1], 1, "Detect", ["nc", "anchors"]]]
    graph = {"nc": 2, "anchors": 1, "backbone": backbone, "head": head}
    detector = kcfs.build(write(tmp_path / "stem.yaml", graph)).eval().requires_grad_(False)
    pixels = np.random.default_rng(0).integers(256, size=(2, 772, 16, 3), dtype=np.uint8)
    wanted = detector.predict(to_input(pixels, CPU), 0)
    backend = TorchBackend(detector, CPU, noamp=True)
    heights, pool = [], torch.nn.MaxPool2d.forward
    monkeypatch.setattr(
        torch.nn.MaxPool2d, "forward", lambda self, x: heights.append(x.shape[2]) or pool(self, x)
    )
    for ours, theirs in zip(backend.predict(pixels, 0), wanted, strict=True):
        torch.testing.assert_close(ours.boxes, theirs.boxes)
    assert max(heights) < 150
