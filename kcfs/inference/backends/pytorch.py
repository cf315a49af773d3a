"""A detector that is ready to predict from bytes."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import length_hint
from typing import Protocol, TypeVar

import torch

from kcfs.detectors.base import Candidates, Detector, to_input
from kcfs.inference.backends.fallback import Fallback, Predict
from kcfs.io.pixels import Pixels
from kcfs.nn.devices import autocast, precision
from kcfs.nn.fuse import folded
from kcfs.nn.onednn import fuse_activations
from kcfs.nn.stems import split_stems
from kcfs.support.prefetch import prefetch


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


Item = TypeVar("Item")
Result = TypeVar("Result")
_MAX_LANES = 8  # more would only wait for the interpreter's lock


def cpu_lanes() -> int:
    return min(torch.get_num_threads(), _MAX_LANES)


def in_lanes(work: Callable[[Item], Result], items: Iterable[Item], lanes: int) -> Iterator[Result]:
    """Like `prefetch`, with PyTorch's threads divided among the workers."""
    threads, lanes = torch.get_num_threads(), max(min(lanes, length_hint(items, lanes)), 1)

    def in_lane(item: Item) -> Result:
        if torch.get_num_threads() != (own := max(threads // lanes, 1)):
            torch.set_num_threads(own)  # for this thread, and for those that start later
        return work(item)

    try:
        yield from prefetch(in_lane, items, lanes)
    finally:
        torch.set_num_threads(threads)
