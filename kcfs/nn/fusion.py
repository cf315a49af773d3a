"""Joining feature maps in a neck."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from kcfs.nn.concat import cat_channels
from kcfs.nn.registry import register


@register
class Concat(nn.Module):
    """Concatenates maps along one dimension, by default the channels."""

    def __init__(self, dimension: int = 1) -> None:
        super().__init__()
        self.dimension = dimension

    def forward(self, maps: list[Tensor]) -> Tensor:
        """Joins (B, C, H, W) maps that differ only along `dimension`."""
        return cat_channels(maps) if self.dimension == 1 else torch.cat(maps, self.dimension)


@register
class WeightedConcat(nn.Module):
    """BiFPN's fast normalised fusion (KCFS §3.3, Eq. 10).

    The paper writes a sum, but only concatenation gives its parameter counts.
    """

    def __init__(self, in_channels: Sequence[int]) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(len(in_channels)))

    def forward(self, maps: list[Tensor]) -> Tensor:
        """Scales (B, C, H, W) maps by learned weights, and joins them along the channels."""
        weights = self.weights.relu()
        shares = weights / (weights.sum() + 1e-4)
        return cat_channels([share * level for share, level in zip(shares, maps, strict=True)])
