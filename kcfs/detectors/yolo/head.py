"""YOLOv5's detection head, on any number of levels (KCFS §3.4 adds the one at stride 4)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from kcfs.detectors.yolo.decoding import CLASSES, OBJECTNESS
from kcfs.nn.registry import register


@register
class Detect(nn.Module):
    """YOLOv5's head: a 1×1 convolution on each level that predicts a box for each anchor."""

    anchors: Tensor  # (levels, anchors, 2), in grid cells

    def __init__(
        self,
        in_channels: Sequence[int],
        classes: int,
        anchors: int | list[list[float]],
        *,
        strides: Sequence[int],
    ) -> None:
        super().__init__()
        self.classes = classes
        self.strides = list(strides)
        sizes = _anchor_sizes(anchors, self.strides)
        self.register_buffer("anchors", torch.empty_like(sizes))
        self.set_anchors(sizes)
        per_level = sizes.shape[1]
        self.m = nn.ModuleList()
        for channels, stride in zip(in_channels, strides, strict=True):
            conv = nn.Conv2d(channels, per_level * (5 + classes), 1)
            assert conv.bias is not None
            # Start from the prior of 8 objects in a 640 px image, spread evenly over classes.
            bias = conv.bias.data.view(per_level, -1)
            bias[:, OBJECTNESS] += math.log(8 / (640 / stride) ** 2)
            bias[:, CLASSES] += math.log(0.6 / (classes - 0.99999))
            self.m.append(conv)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        """Turns each (B, C, H, W) map into (B, H, W, anchors, 5 + classes) logits."""
        levels = (conv(features) for conv, features in zip(self.m, maps, strict=True))
        return [level.permute(0, 2, 3, 1).unflatten(3, (-1, 5 + self.classes)) for level in levels]

    def anchor_sizes(self) -> Tensor:
        """The anchors' (levels, anchors, 2) widths and heights, in input pixels."""
        return self.anchors * self.anchors.new_tensor(self.strides)[:, None, None]

    def set_anchors(self, sizes: Tensor) -> None:
        """Sets the anchors from sizes in input pixels. The finest level gets the smallest."""
        groups = sizes.reshape(self.anchors.shape).to(self.anchors)
        strides = groups.new_tensor(self.strides)
        by_area = groups[groups.prod(dim=2).mean(dim=1).argsort(stable=True)]
        self.anchors.copy_(by_area[strides.argsort().argsort()] / strides[:, None, None])


def _anchor_sizes(anchors: int | list[list[float]], strides: list[int]) -> Tensor:
    """A YAML's `anchors`, a count or a list per level, as (levels, anchors, 2) sizes in pixels."""
    if isinstance(anchors, int) and 0 < anchors <= 100:
        anchors = [
            [stride * 2 ** (1 + 2 * (side // 2) / anchors) for side in range(2 * anchors)]
            for stride in strides
        ]
    if not isinstance(anchors, list) or len(anchors) != len(strides):
        raise ValueError(f"'anchors' must be a count, or {len(strides)} lists: one per input")
    sizes = torch.tensor(anchors, dtype=torch.float32)
    if sizes.ndim != 2 or sizes.shape[1] % 2 or not (sizes > 0).all():
        raise ValueError("each list in 'anchors' must hold pairs of a width and a height above 0")
    return sizes.view(len(strides), -1, 2)
