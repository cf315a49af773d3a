"""YOLOv5's detection head, on any number of levels (KCFS §3.4 adds the one at stride 4)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from kcfs.detectors.base import Candidates
from kcfs.nn.devices import require_finite
from kcfs.nn.registry import register
from kcfs.structures.boxes import cxcywh_to_xyxy

OBJECTNESS = 4  # columns: x, y, w, h, objectness, then the classes
CLASSES = slice(5, None)


@register
class Detect(nn.Module):
    """Gives one (B, H, W, anchors, 5 + classes) tensor of logits per level."""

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
        return [
            conv(features).permute(0, 2, 3, 1).unflatten(3, (-1, 5 + self.classes))
            for conv, features in zip(self.m, maps, strict=True)
        ]

    def anchor_sizes(self) -> Tensor:
        """(levels, anchors, 2), in input pixels."""
        return self.anchors * self.anchors.new_tensor(self.strides)[:, None, None]

    def set_anchors(self, sizes: Tensor) -> None:
        """Takes sizes in input pixels, and gives the smallest group to the finest level."""
        groups = sizes.reshape(self.anchors.shape).to(self.anchors)
        strides = groups.new_tensor(self.strides)
        by_area = groups[groups.prod(dim=2).mean(dim=1).argsort(stable=True)]
        self.anchors.copy_(by_area[strides.argsort().argsort()] / strides[:, None, None])


def decode_boxes(logits: Tensor, cells: Tensor, anchors: Tensor) -> Tensor:
    """The `cxcywh` boxes, in grid cells, that logits at (column, row) `cells` stand for."""
    doubled = 2 * logits[..., :4].float().sigmoid()
    return torch.cat([doubled[..., :2] - 0.5 + cells, doubled[..., 2:].square() * anchors], dim=-1)


def candidates(
    levels: Sequence[Tensor], anchors: Tensor, strides: Sequence[int], min_score: float
) -> list[Candidates]:
    """Each image's boxes above `min_score`, from what `Detect` gives."""
    require_finite(*levels)
    found = []
    for level, logits in enumerate(levels):
        # A score never exceeds its objectness, so most anchors need no decoding.
        objectness = logits[..., OBJECTNESS].float().sigmoid()
        image, row, column, anchor = where = (objectness > min_score).nonzero(as_tuple=True)
        chosen = logits[where].float()
        cells = torch.stack([column, row], dim=1)
        boxes = decode_boxes(chosen, cells, anchors[level, anchor])
        best, classes = chosen[:, CLASSES].max(dim=1)
        # With one class there is no class loss, so its logit means nothing.
        scores = objectness[where] * (best.sigmoid() if logits.shape[-1] > CLASSES.start + 1 else 1)
        found.append((image, cxcywh_to_xyxy(boxes * strides[level]), scores, classes))
    image, boxes, scores, classes = map(torch.cat, zip(*found, strict=True))
    kept = [(image == index) & (scores > min_score) for index in range(len(levels[0]))]
    return [Candidates(boxes[own], scores[own], classes[own]) for own in kept]


def _anchor_sizes(anchors: int | list[list[float]], strides: list[int]) -> Tensor:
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
