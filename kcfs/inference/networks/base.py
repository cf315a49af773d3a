"""A detector that is ready to predict from bytes."""

from typing import Protocol

import torch

from kcfs.datasets.imagery.pixels import Pixels
from kcfs.detectors.base import Candidates, Detector, to_input
from kcfs.inference.networks.folding import folded
from kcfs.inference.networks.lanes import cpu_lanes
from kcfs.inference.networks.onednn import fuse_activations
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
        self.stride, self.device, self._dtype = detector.stride, device, precision(device, noamp)
        self.oriented = detector.oriented
        self.lanes = cpu_lanes() if device.type == "cpu" else 0
        self._detector = folded(detector)
        self._detector.place(device)
        if device.type == "cpu":
            fuse_activations(self._detector, self._dtype)

    @torch.inference_mode()
    def predict(self, pixels: Pixels, min_score: float) -> list[Candidates]:
        with autocast(self.device, self._dtype):
            return self._detector.predict(to_input(pixels, self.device), min_score)
