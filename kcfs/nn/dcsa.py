"""Dynamic channel and spatial attention (ORCNN-X §3.1)."""

from collections.abc import Sequence

from torch import Tensor, nn

from kcfs.nn.attention import ECA, SpatialGate
from kcfs.nn.registry import register


class BranchAttention(nn.Module):
    """Sums branches that lie side by side, each through its own channel gate (Eq. 1-3), and
    gates the sum's positions.
    """

    def __init__(self, channels: int, branches: int = 1) -> None:
        super().__init__()
        self.gates = nn.ModuleList(ECA(channels) for _ in range(branches))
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
