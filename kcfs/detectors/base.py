"""What the trainer and the predictor ask of a detector."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kcfs.geometry.boxes import Floats
from kcfs.nn.graph import Graph


@dataclass(frozen=True)
class Targets:
    """The labelled objects of a batch."""

    images: Tensor  # (N,) position in the batch
    boxes: Tensor  # (N, 4) xyxy, in input pixels
    classes: Tensor  # (N,)


@dataclass(frozen=True)
class Candidates:
    """One image's boxes before non-maximum suppression."""

    boxes: Tensor  # (N, 4) xyxy, in input pixels
    scores: Tensor  # (N,)
    classes: Tensor  # (N,)


@dataclass(frozen=True, kw_only=True)
class LossSettings:
    """The part of a recipe that shapes the loss; data/hyps/default.yaml explains each key."""

    box_loss: str
    box: float
    obj: float
    cls: float
    obj_pw: float
    cls_pw: float
    fl_gamma: float
    label_smoothing: float
    anchor_t: float


class Detector(Graph, ABC):
    """Images are (B, 3, H, W), RGB, from 0 to 1."""

    @property
    def stride(self) -> int:
        """The number that input sides should be a multiple of."""
        return max(layer.stride or 1 for layer in self.layers)

    def place(self, device: torch.device) -> None:
        """Moves to a device, in the layout that `to_input` gives."""
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @abstractmethod
    def adapt(self, sizes: Floats, settings: LossSettings, seed: int, pretrained: bool) -> None:
        """Fits priors to the (N, 2) sizes of the training boxes, in input pixels."""

    @abstractmethod
    def loss(self, images: Tensor, targets: Targets, settings: LossSettings) -> dict[str, Tensor]:
        """The terms of the loss by name, each already weighted."""

    @abstractmethod
    def predict(self, images: Tensor, min_score: float) -> list[Candidates]:
        """Each image's boxes that score above `min_score`."""


def to_input(pixels: NDArray[np.uint8], device: torch.device) -> Tensor:
    """Turns (B, H, W, 3) bytes into a detector's input, which is then channels-last."""
    if device.type == "cpu":  # where PyTorch converts bytes one by one
        return torch.from_numpy(np.divide(pixels, 255, dtype=np.float32)).permute(0, 3, 1, 2)
    return torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2) / 255
