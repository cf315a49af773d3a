"""What the trainer and the predictor ask of a detector."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import pad

from kcfs.nn.graph import Graph
from kcfs.structures.boxes import Floats


@dataclass(frozen=True)
class Targets:
    """The labelled objects of a batch."""

    images: Tensor  # (N,) position in the batch
    boxes: Tensor  # (N, 4) xyxy or (N, 4, 2) corners, in input pixels
    classes: Tensor  # (N,)
    seed: int = 0  # for a loss that samples
    ignored: Tensor | None = None  # (B, H, W), true where nothing is learned as background


@dataclass(frozen=True)
class Candidates:
    """One image's boxes before non-maximum suppression."""

    boxes: Tensor  # (N, 4) xyxy or (N, 5) rboxes, in input pixels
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
    anchor_method: str
    proposals: int
    rois: int
    border_anchors: bool


class Detector(Graph, ABC):
    """Images are (B, 3, H, W), RGB, from 0 to 1."""

    oriented: ClassVar[bool] = False
    pools_regions: ClassVar[bool] = False  # else each score comes from one cell of a map
    loss_grows_with_batch: ClassVar[bool] = False  # else the gradient is a mean over views

    @property
    def head(self) -> Any:
        return self.model[-1]

    @property
    def stride(self) -> int:
        """The number that input sides should be a multiple of."""
        return max(layer.stride or 1 for layer in self.layers)

    def nearest_side(self, side: float) -> int:
        """Of those that it can train on."""
        return max(round(side / self.stride), 2) * self.stride

    def place(self, device: torch.device) -> None:
        """Moves to a device, in the layout that `to_input` gives."""
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def padded(self, images: Tensor) -> Tensor:
        below, right = (-side % self.stride for side in images.shape[2:])
        return pad(images, (0, right, 0, below), mode="replicate") if below or right else images

    def output_layers(self) -> list[nn.Module]:
        """Those whose rows are separate predictions, and not features."""
        return [self.head]

    def adapt(self, sizes: Floats, settings: LossSettings, seed: int, pretrained: bool) -> None:
        """Fits priors to the (N, 2) sizes of the training boxes, in input pixels, if it has any."""

    @abstractmethod
    def loss(self, images: Tensor, targets: Targets, settings: LossSettings) -> dict[str, Tensor]:
        """The terms of the loss by name, each already weighted."""

    @abstractmethod
    def predict(self, images: Tensor, min_score: float) -> list[Candidates]:
        """Each image's boxes that score above `min_score`."""

    @abstractmethod
    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        """What an export gives. `output0` is first; if others follow, `read` takes only those."""

    def facts(self) -> dict[str, Any]:
        """The plain data that `read` needs."""
        return {}

    @staticmethod
    @abstractmethod
    def read(
        outputs: Sequence[Tensor], facts: dict[str, Any], min_score: float
    ) -> list[Candidates]:
        """As `predict`, from an export's outputs."""


def to_input(pixels: NDArray[np.uint8], device: torch.device) -> Tensor:
    """Turns (B, H, W, 3) bytes into a detector's input, which is then channels-last."""
    if device.type == "cpu":  # where PyTorch converts bytes one by one
        return torch.from_numpy(np.divide(pixels, 255, dtype=np.float32)).permute(0, 3, 1, 2)
    return torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2) / 255
