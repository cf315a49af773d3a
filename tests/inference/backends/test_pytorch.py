import numpy as np
import pytest
import torch

import kcfs
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.inference.backends.pytorch import TorchBackend
from tests.helpers import TINY_GRAPH, write


def test_a_batch_that_does_not_fit_in_memory_runs_in_parts(tmp_path, monkeypatch):
    detector = kcfs.build(write(tmp_path / "tiny.yaml", TINY_GRAPH))
    backend = TorchBackend(detector, torch.device("cpu"), noamp=True)
    pixels = np.random.default_rng(0).integers(0, 256, (7, 32, 32, 3), np.uint8)
    wanted = backend.predict(pixels, 0)
    predict, room, tried = YoloDetector.predict, 3, []

    def limited(detector, images, min_score):
        tried.append(len(images))
        if len(images) > room:
            raise torch.OutOfMemoryError
        return predict(detector, images, min_score)

    monkeypatch.setattr(YoloDetector, "predict", limited)
    for _ in range(2):
        for found, one in zip(backend.predict(pixels, 0), wanted, strict=True):
            torch.testing.assert_close(found.boxes, one.boxes)
    assert tried == [7, 3, 3, 1, 3, 3, 1]
    room = 0
    with pytest.raises(kcfs.UsageError, match="too little free memory"):
        backend.predict(pixels, 0)
