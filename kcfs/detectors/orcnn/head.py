"""The layers of both stages: the oriented RPN, and the RoI head."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from kcfs.nn.registry import register
from kcfs.ops.roi_align import rotated_roi_align

ASPECTS = (0.5, 1, 2)  # of anchors: height over width
_BINS = 7
_CELLS_ACROSS = 14  # a box is pooled from the level on which it spans at least this many cells
_MAX_PROPOSALS = 20_000


class Pyramid(NamedTuple):
    """The neck's maps, with the RPN's outputs on them and on one coarser level."""

    maps: list[Tensor]
    logits: list[Tensor]  # each (B, rows, columns, anchors)
    offsets: list[Tensor]  # each (B, rows, columns, anchors × 6)


@register
class OrientedRCNN(nn.Module):
    """The head of Oriented R-CNN. `forward` runs its RPN, and `roi_head` its second stage.

    A square anchor is `anchor_scale` strides wide. Inference scores `proposals` boxes per image,
    and more in a crowded one.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        classes: int,
        hidden: int = 1024,
        anchor_scale: float = 8,
        proposals: int = 2000,
        *,
        strides: Sequence[int],
    ) -> None:
        super().__init__()
        if list(strides) != [strides[0] << level for level in range(len(strides))]:
            raise ValueError(
                f"each map must be half the size of the last, not at strides {strides}"
            )
        if not (anchor_scale > 0 and 0 < proposals <= _MAX_PROPOSALS):
            raise ValueError(
                f"it needs an anchor scale above 0, and 1 to {_MAX_PROPOSALS:,} proposals"
            )
        self.classes = classes
        self.strides = list(strides)
        self.anchor_scale = anchor_scale
        self.proposals = proposals
        width = in_channels[0]
        self.rpn = nn.Conv2d(width, width, 3, padding=1)
        self.rpn_logits = nn.Conv2d(width, len(ASPECTS), 1)
        self.rpn_offsets = nn.Conv2d(width, 6 * len(ASPECTS), 1)
        self.fc1 = nn.Linear(width * _BINS**2, hidden)
        self.fc2 = nn.Linear(hidden, hidden)
        self.class_logits = nn.Linear(hidden, classes + 1)  # background is last
        self.refinements = nn.Linear(hidden, 5)
        for layer in self.children():
            assert isinstance(layer, nn.Conv2d | nn.Linear)
            assert layer.bias is not None
            nn.init.zeros_(layer.bias)
            if layer in (self.fc1, self.fc2):
                nn.init.xavier_uniform_(layer.weight)
            else:
                nn.init.normal_(layer.weight, std=0.001 if layer is self.refinements else 0.01)

    def forward(self, maps: list[Tensor]) -> Pyramid:
        """Runs the RPN on (B, C, H, W) maps, finest first."""
        shared = [self.rpn(level).relu() for level in (*maps, maps[-1][..., ::2, ::2])]
        logits = [self.rpn_logits(level).permute(0, 2, 3, 1) for level in shared]
        offsets = [self.rpn_offsets(level).permute(0, 2, 3, 1) for level in shared]
        return Pyramid(maps, logits, offsets)

    def anchors(self, pyramid: Pyramid) -> list[Tensor]:
        """Each level's (N, 4) `cxcywh` anchors in pixels, in the order of its flattened logits."""
        anchors = []
        for level, logits in enumerate(pyramid.logits):
            stride = self.strides[0] << level
            ys, xs = (torch.arange(n, device=logits.device) * stride for n in logits.shape[1:3])
            roots = xs.new_tensor(ASPECTS, dtype=torch.float32).sqrt()
            side = self.anchor_scale * stride
            centres = (xs[:, None].float(), ys[:, None, None].float())
            parts = torch.broadcast_tensors(*centres, side / roots, side * roots)
            anchors.append(torch.stack(parts, dim=-1).flatten(0, 2))
        return anchors

    def roi_head(self, maps: list[Tensor], rboxes: Tensor, images: Tensor) -> tuple[Tensor, Tensor]:
        """Returns (N, classes + 1) logits and (N, 5) refinements for (N, 5) rotated proposals.

        `images` gives each proposal's index in the batch.
        """
        cells = (rboxes[:, 2] * rboxes[:, 3]).sqrt() / self.strides[0]
        levels = (cells / _CELLS_ACROSS + 1e-6).log2().floor().long().clamp(0, len(maps) - 1)
        pooled = rotated_roi_align(maps, self.strides, rboxes, images, levels, _BINS)
        features = self.fc2(self.fc1(pooled.flatten(1)).relu()).relu()
        return self.class_logits(features).float(), self.refinements(features).float()
