"""Dynamic channel and spatial attention (ORCNN-X §3.1)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from kcfs.nn.registry import register


class ChannelGate(nn.Module):
    """ECA (Wang et al., 2020): each channel is weighted by the means of its neighbours."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        kernel = max(int((math.log2(channels) + 1) / 2) | 1, 3)
        self.conv = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)
        nn.init.zeros_(self.conv.weight)

    def forward(self, features: Tensor) -> Tensor:
        weights: Tensor = self.conv(features.mean(dim=(2, 3))[:, None]).sigmoid()
        return features * weights[:, 0, :, None, None]


class SpatialGate(nn.Module):
    """Each position is weighted by the mean and the maximum over channels around it."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, 7, padding=3)
        # It starts nearly open, so that pretrained layers after it see what they are used to.
        assert self.conv.bias is not None
        nn.init.zeros_(self.conv.weight)
        nn.init.constant_(self.conv.bias, 3)

    def forward(self, features: Tensor) -> Tensor:
        summary = torch.cat([features.mean(1, keepdim=True), features.amax(1, keepdim=True)], 1)
        weights: Tensor = self.conv(summary).sigmoid()
        return features * weights


class BranchAttention(nn.Module):
    """Sums branches that lie side by side, each through its own channel gate (Eq. 1-3), and
    gates the sum's positions.
    """

    def __init__(self, channels: int, branches: int = 1) -> None:
        super().__init__()
        self.gates = nn.ModuleList(ChannelGate(channels) for _ in range(branches))
        self.spatial = SpatialGate()

    def forward(self, features: Tensor) -> Tensor:
        parts = features.chunk(len(self.gates), dim=1)
        first, *others = (gate(parts[number]) for number, gate in enumerate(self.gates))
        output: Tensor = self.spatial(sum(others, first))
        return output


@register
class DCSA(nn.Module):
    """The attention with one branch, on each map of a list (§3.2)."""

    def __init__(self, in_channels: Sequence[int]) -> None:
        super().__init__()
        self.levels = nn.ModuleList(map(BranchAttention, in_channels))

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        return [attend(level) for attend, level in zip(self.levels, maps, strict=True)]
