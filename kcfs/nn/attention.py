"""The attention modules that KCFS compares (§3.2, Table 2). Each keeps its input's shape."""

import math

import torch
from torch import Tensor, nn

from kcfs.nn.blocks import batch_norm
from kcfs.nn.registry import register


@register
class CoordinateAttention(nn.Module):
    """Coordinate attention: a gate for each row and each column (Hou et al., 2021; Eq. 4-9)."""

    def __init__(self, in_channels: int, reduction: int = 32) -> None:
        super().__init__()
        hidden = max(8, in_channels // reduction)
        self.squeeze = nn.Sequential(
            nn.Conv2d(in_channels, hidden, 1), batch_norm(hidden), nn.Hardswish()
        )
        self.row_gate = nn.Conv2d(hidden, in_channels, 1)
        self.column_gate = nn.Conv2d(hidden, in_channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        """Reweights the rows and columns of a (B, C, H, W) map."""
        height, width = features.shape[2:]
        strips = torch.cat([features.mean(dim=3), features.mean(dim=2)], dim=2)
        rows, columns = self.squeeze(strips[..., None]).split([height, width], dim=2)
        row_weights = self.row_gate(rows).sigmoid()
        column_weights = self.column_gate(columns).sigmoid().transpose(2, 3)
        return features * row_weights * column_weights


@register
class SE(nn.Module):
    """Squeeze and excitation (Hu et al., 2018): gates each channel by the means of all."""

    def __init__(self, in_channels: int, reduction: int = 16) -> None:
        super().__init__()
        self.excite = _bottleneck(in_channels, reduction)

    def forward(self, features: Tensor) -> Tensor:
        """Reweights the channels of a (B, C, H, W) map."""
        return features * self.excite(features.mean(dim=(2, 3), keepdim=True)).sigmoid()


@register
class ECA(nn.Module):
    """Efficient channel attention: gates a channel by its neighbours' means (Wang et al., 2020)."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        kernel = max(int((math.log2(in_channels) + 1) / 2) | 1, 3)
        self.conv = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)
        nn.init.zeros_(self.conv.weight)

    def forward(self, features: Tensor) -> Tensor:
        """Reweights the channels of a (B, C, H, W) map."""
        weights = self.conv(features.mean(dim=(2, 3))[:, None]).sigmoid()
        return features * weights[:, 0, :, None, None]


class SpatialGate(nn.Module):
    """Spatial attention: gates each position by the channel means and maxima around it."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, 7, padding=3)
        # It starts nearly open, so that pretrained layers after it see what they are used to.
        assert self.conv.bias is not None
        nn.init.zeros_(self.conv.weight)
        nn.init.constant_(self.conv.bias, 3)

    def forward(self, features: Tensor) -> Tensor:
        """Reweights the positions of a (B, C, H, W) map."""
        summary = torch.cat([features.mean(1, keepdim=True), features.amax(1, keepdim=True)], 1)
        return features * self.conv(summary).sigmoid()


@register
class CBAM(nn.Module):
    """Convolutional block attention: gates channels, and then positions (Woo et al., 2018)."""

    def __init__(self, in_channels: int, reduction: int = 16) -> None:
        super().__init__()
        self.excite = _bottleneck(in_channels, reduction)
        self.spatial = SpatialGate()

    def forward(self, features: Tensor) -> Tensor:
        """Reweights the channels and positions of a (B, C, H, W) map."""
        means, maxima = (pool(dim=(2, 3), keepdim=True) for pool in (features.mean, features.amax))
        weights = (self.excite(means) + self.excite(maxima)).sigmoid()
        return self.spatial(features * weights)


@register
class NAM(nn.Module):
    """Normalisation-based attention: gates channels by BatchNorm's scales (Liu et al., 2021).

    This is the channel half. The spatial half has a weight for each pixel, and so fits only one
    input size.
    """

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.bn = batch_norm(in_channels)

    def forward(self, features: Tensor) -> Tensor:
        """Reweights the channels of a (B, C, H, W) map."""
        scales = self.bn.weight.detach().abs()
        weights = (self.bn(features) * (scales / scales.sum())[:, None, None]).sigmoid()
        return features * weights


def _bottleneck(channels: int, reduction: int) -> nn.Module:
    hidden = max(channels // reduction, 1)
    return nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, channels, 1))
