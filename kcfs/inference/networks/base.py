"""A detector that is ready to predict from bytes."""

from functools import partial
from typing import Protocol

import torch

from kcfs.datasets.imagery.pixels import Pixels
from kcfs.detectors.base import Candidates, Detector, to_input
from kcfs.inference.networks.fallback import Fallback, Predict
from kcfs.inference.networks.folding import folded
from kcfs.inference.networks.lanes import cpu_lanes
from kcfs.inference.networks.onednn import fuse_activations
from kcfs.inference.networks.stems import split_stems
from kcfs.support.devices import autocast, precision


class Network(Protocol):
    """In PyTorch, or exported."""

    stride: int
    oriented: bool
    device: torch.device
    lanes: int  # how many threads should call it at once; 0 if it wants batches instead

    def predict(self, pixels: Pixels, min_score: float) -> list[Candidates]:
        """For (B, H, W, 3) bytes."""


class TorchNetwork:
    def __init__(self, detector: Detector, device: torch.device, noamp: bool) -> None:
        self.stride = detector.stride
        self.oriented = detector.oriented
        self.device = device
        self.lanes = cpu_lanes() if device.type == "cpu" else 0
        dtype = precision(device, noamp)
        self._predict = _prepared(detector, device, dtype)
        if dtype != torch.float32:
            in_full = partial(_prepared, detector, device, torch.float32)
            self._predict = Fallback(self._predict, in_full)

    def predict(self, pixels: Pixels, min_score: float) -> list[Candidates]:
        return self._predict(pixels, min_score)


def _prepared(detector: Detector, device: torch.device, dtype: torch.dtype) -> Predict:
    detector = folded(detector)
    detector.place(device)
    if device.type == "cpu":
        fuse_activations(detector, dtype)
        split_stems(detector)

    @torch.inference_mode()
    def predict(pixels: Pixels, min_score: float) -> list[Candidates]:
        with autocast(device, dtype):
            return detector.predict(to_input(pixels, device), min_score)

    return predict
