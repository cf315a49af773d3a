"""The interface through which the trainer and the predictor use a detector."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from kcfs.io.pixels import Pixels, normalize, stride_padding
from kcfs.nn.graph import Graph
from kcfs.structures.arrays import Floats
from kcfs.structures.instances import Batch, Instances
from kcfs.support.value_checks import Amount, Share


@dataclass(frozen=True, kw_only=True)
class LossSettings:
    """The recipe's keys that every loss has. Each head adds its own in a subclass."""

    box: Amount
    obj: Amount
    cls: Amount
    label_smoothing: Share


class Detector(Graph, ABC):
    """A graph that ends in a detection head. Its images are (B, 3, H, W) RGB, from 0 to 1."""

    oriented: ClassVar[bool] = False  # whether its boxes have an angle
    dual: ClassVar[bool] = False  # whether each also comes with an upright box, as `tight_xyxy`
    two_stage: ClassVar[bool] = False  # whether it pools regions, and so computes boxes midway
    loss_settings: ClassVar[type[LossSettings]]
    recipe_variants: ClassVar[tuple[str, ...]] = ()  # `default-<each>.yaml` changes the recipe
    loss_grows_with_batch: ClassVar[bool] = False  # else the gradient is a mean over crops

    @property
    def head(self) -> Any:
        """The graph's last module."""
        return self.model[-1]

    @property
    def stride(self) -> int:
        """The number that input sides should be a multiple of."""
        return max(layer.stride or 1 for layer in self.layers)

    def round_size(self, side: float) -> int:
        """Rounds an image side to a multiple of the stride, and to at least two strides."""
        return max(round(side / self.stride), 2) * self.stride

    def move_to(self, device: torch.device) -> None:
        """Moves the weights to a device, in the channels-last layout that `to_input` gives."""
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def padded(self, images: Tensor) -> Tensor:
        """Pads (B, 3, H, W) images below and to the right, to a multiple of the stride."""
        below, right = stride_padding(images.shape[2:], self.stride)
        return pad(images, (0, right, 0, below), mode="replicate") if below or right else images

    def output_layers(self) -> list[nn.Module]:
        """The layers whose output channels are separate predictions, and not features."""
        return [self.head]

    def fit_priors(self, sizes: Floats, settings: Any, seed: int, pretrained: bool) -> None:
        """Fits any anchors to the (N, 2) widths and heights of the labels, in input pixels."""

    @abstractmethod
    def loss(self, batch: Batch, settings: Any) -> dict[str, Tensor]:
        """The terms of the loss by name, each already weighted."""

    @abstractmethod
    def predict(self, images: Tensor, min_score: float) -> list[Instances]:
        """Each image's boxes that score above `min_score`, before NMS."""

    @abstractmethod
    def export_outputs(self, images: Tensor) -> dict[str, Tensor]:
        """The outputs of an exported model by name, starting with `output0`.

        If others follow it, the `Decoder` is given those in its place.
        """

    def export_metadata(self) -> dict[str, Any]:
        """The plain data that an export stores for this head's `Decoder`."""
        return {}


def to_input(pixels: Pixels | Tensor, device: torch.device) -> Tensor:
    """Turns (B, H, W, 3) bytes into a detector's input, which is then channels-last."""
    # On a CPU, NumPy converts bytes more quickly. A GPU is sent bytes, which are smaller.
    on_device = np.asarray(pixels) if device.type == "cpu" else torch.as_tensor(pixels).to(device)
    return torch.as_tensor(normalize(on_device)).permute(0, 3, 1, 2)
