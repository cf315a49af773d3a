"""The dense head: each cell of each level predicts one box, and a score for each class."""

import math
from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor, nn

from kcfs.detectors.dense.coding import box_columns
from kcfs.nn.blocks import Conv
from kcfs.nn.registry import register

_OBJECTS = 4  # the prior, for each level of a 640 px image
_OUTPUT_STD = 0.01


@register
class Dense(nn.Module):
    """A head of upright boxes: `depth` 3×3 convolutions of `width` channels on each level."""

    oriented: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: Sequence[int],
        classes: int,
        width: int = 64,
        depth: int = 1,
        *,
        strides: Sequence[int],
    ) -> None:
        super().__init__()
        self.classes = classes
        self.strides = list(strides)
        self.towers = nn.ModuleList()
        self.outputs = nn.ModuleList()
        split = box_columns(self.oriented)
        for channels, stride in zip(in_channels, strides, strict=True):
            widths = [channels, *[width] * depth]
            self.towers.append(nn.Sequential(*(Conv(each, width, 3) for each in widths[:-1])))
            output = nn.Conv2d(widths[-1], split + classes, 1)
            assert output.bias is not None
            nn.init.normal_(output.weight, std=_OUTPUT_STD)
            output.bias.data[:split] = 0
            output.bias.data[split:] = math.log(_OBJECTS / classes / (640 / stride) ** 2)
            self.outputs.append(output)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        """Turns each (B, C, H, W) map into (B, H, W, box columns + classes) logits."""
        levels = zip(self.outputs, self.towers, maps, strict=True)
        return [output(tower(features)).permute(0, 2, 3, 1) for output, tower, features in levels]


@register
class OrientedDense(Dense):
    """The dense head with an angle for each box."""

    oriented = True
