"""Coordinate attention (Hou et al., 2021), as in KCFS §3.2."""

import torch
from torch import Tensor, nn

from kcfs.nn.blocks import batch_norm
from kcfs.nn.registry import register


@register
class CoordinateAttention(nn.Module):
    """Gates each row and each column of a map, so that attention keeps position (Eq. 4-9)."""

    def __init__(self, in_channels: int, reduction: int = 32) -> None:
        super().__init__()
        hidden = max(8, in_channels // reduction)
        self.squeeze = nn.Sequential(
            nn.Conv2d(in_channels, hidden, 1), batch_norm(hidden), nn.Hardswish()
        )
        self.row_gate = nn.Conv2d(hidden, in_channels, 1)
        self.column_gate = nn.Conv2d(hidden, in_channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        height, width = features.shape[2:]
        strips = torch.cat([features.mean(dim=3), features.mean(dim=2)], dim=2)
        rows, columns = self.squeeze(strips[..., None]).split([height, width], dim=2)
        row_weights: Tensor = self.row_gate(rows).sigmoid()
        column_weights: Tensor = self.column_gate(columns).sigmoid().transpose(2, 3)
        return features * row_weights * column_weights
