"""Dynamic channel and spatial attention (ORCNN-X §3.1)."""

from collections.abc import Sequence

from torch import Tensor, nn

from kcfs.nn.attention import ECA, SpatialGate
from kcfs.nn.registry import register


class BranchAttention(nn.Module):
    """DCSA on parallel branches: a channel gate on each, their sum, a spatial gate (Eq. 1-3)."""

    def __init__(self, channels: int, branches: int = 1) -> None:
        super().__init__()
        self.gates = nn.ModuleList(ECA(channels) for _ in range(branches))
        self.spatial = SpatialGate()

    def forward(self, features: Tensor) -> Tensor:
        """Maps (B, branches × channels, H, W) to (B, channels, H, W)."""
        parts = features.chunk(len(self.gates), dim=1)
        first, *others = (gate(parts[index]) for index, gate in enumerate(self.gates))
        return self.spatial(sum(others, first))


@register
class DCSA(nn.Module):
    """Dynamic channel and spatial attention with one branch, on each level of a pyramid (§3.2)."""

    def __init__(self, in_channels: Sequence[int]) -> None:
        super().__init__()
        self.levels = nn.ModuleList(map(BranchAttention, in_channels))

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        """Reweights each (B, C, H, W) map, and keeps its shape."""
        return [attend(level) for attend, level in zip(self.levels, maps, strict=True)]
