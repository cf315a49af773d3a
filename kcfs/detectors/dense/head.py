"""The dense head: each cell of each level predicts one box, and a score for each class."""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from kcfs.detectors.dense.coding import UPRIGHT, box_columns
from kcfs.nn.blocks import Conv
from kcfs.nn.registry import register

_OBJECTS = 4  # the prior, for each level of a 640 px image
_OUTPUT_STD = 0.01


@register
class Dense(nn.Module):
    """A head of upright boxes: `depth` 3×3 convolutions of `width` channels on each level."""

    oriented: ClassVar[bool] = False
    dual: ClassVar[bool] = False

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
        self.split = split = box_columns(self.oriented, self.dual)
        for channels, stride in zip(in_channels, strides, strict=True):
            widths = [channels, *[width] * depth]
            self.towers.append(nn.Sequential(*(Conv(each, width, 3) for each in widths[:-1])))
            output = nn.Conv2d(widths[-1], split + classes, 1)
            assert output.bias is not None
            nn.init.normal_(output.weight, std=_OUTPUT_STD)
            output.bias.data[:split] = 0
            output.bias.data[split:] = math.log(_OBJECTS / classes / (640 / stride) ** 2)
            self.outputs.append(output)
        if self.dual:
            self.register_buffer("has_angle", torch.ones(classes, dtype=torch.bool))

    def take_outputs(self, other: "Dense", classes: Mapping[int, int]) -> None:
        """Copies another head's outputs for the boxes, and for `classes`: by ours, its index."""
        boxes = list(range(min(self.split, other.split)))
        ours = boxes.copy()
        if other.dual and not self.oriented:
            boxes = list(range(UPRIGHT.start, UPRIGHT.stop))
        ours += [self.split + index for index in classes]
        theirs = boxes + [other.split + index for index in classes.values()]
        for own, taken in zip(self.outputs.parameters(), other.outputs.parameters(), strict=True):
            own.data[ours] = taken.data[theirs]

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        """Turns each (B, C, H, W) map into (B, H, W, box columns + classes) logits."""
        levels = zip(self.outputs, self.towers, maps, strict=True)
        return [output(tower(features)).permute(0, 2, 3, 1) for output, tower, features in levels]


@register
class OrientedDense(Dense):
    """The dense head with an angle for each box."""

    oriented = True


@register
class DualDense(OrientedDense):
    """The dense head with an oriented and an upright box for each object."""

    dual = True
    has_angle: Tensor  # for each class; without one, its upright box serves as both
