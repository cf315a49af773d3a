"""Necks that turn a list of maps, finest first, into maps of equal width (ORCNN-X §3.2)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d

from kcfs.nn.blocks import Conv
from kcfs.nn.concat import cat_channels
from kcfs.nn.registry import register

_SQUEEZED = 16  # channels of each level, from which ASFF computes its weights


@register
class FPN(nn.Module):
    """Feature pyramid network: adds each level to the next finer one (Lin et al., 2017)."""

    def __init__(self, in_channels: Sequence[int], out_channels: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(_conv(width, out_channels, 1) for width in in_channels)
        self.smooth = nn.ModuleList(_conv(out_channels, out_channels, 3) for _ in in_channels)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        """Turns each (B, C, H, W) level into (B, out_channels, H, W)."""
        return self._top_down(_apply_each(self.laterals, maps))

    def _top_down(self, laterals: list[Tensor]) -> list[Tensor]:
        merged = laterals[-1:]
        for lateral in laterals[-2::-1]:
            merged.insert(0, lateral + interpolate(merged[0], scale_factor=2))
        return _apply_each(self.smooth, merged)


@register
class PAFPN(FPN):
    """An FPN followed by a bottom-up path (Liu et al., 2018).

    With `shortcuts`, each lateral map is added to that path too.
    """

    def __init__(
        self, in_channels: Sequence[int], out_channels: int, shortcuts: bool = False
    ) -> None:
        super().__init__(in_channels, out_channels)
        self.shortcuts = shortcuts
        width = out_channels
        upper = in_channels[1:]
        self.climbs = nn.ModuleList(_conv(width, width, 3, stride=2) for _ in upper)
        self.finish = nn.ModuleList(_conv(width, width, 3) for _ in upper)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        """Turns each (B, C, H, W) level into (B, out_channels, H, W)."""
        laterals = _apply_each(self.laterals, maps)
        nodes = self._top_down(laterals)
        if self.shortcuts:
            nodes = [node + lateral for node, lateral in zip(nodes, laterals, strict=True)]
        for below, downsample in enumerate(self.climbs):
            nodes[below + 1] = nodes[below + 1] + downsample(nodes[below])
        return [nodes[0], *_apply_each(self.finish, nodes[1:])]


@register
class ASFF(nn.Module):
    """Adaptive spatial feature fusion: blends all levels into each, per position (Eq. 4)."""

    def __init__(self, in_channels: Sequence[int]) -> None:
        super().__init__()
        count = len(in_channels)
        self.levels = nn.ModuleList(_Blend(in_channels[0], count, level) for level in range(count))

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        """Returns maps of the same (B, C, H, W) shapes. All levels must have the same C."""
        outputs = []
        pooled: list[Tensor] = []
        for level, blend in enumerate(self.levels):
            pooled = [*(max_pool2d(finer, 2) for finer in pooled), maps[level]]
            outputs.append(blend(pooled + maps[level + 1 :]))
        return outputs


class _Blend(nn.Module):
    """The part of ASFF that computes the level `target`."""

    def __init__(self, channels: int, levels: int, target: int) -> None:
        super().__init__()
        self.factors = [2 ** max(level - target, 0) for level in range(levels)]
        self.squeeze = nn.ModuleList(_leaky_conv(channels, _SQUEEZED, 1) for _ in range(levels))
        self.weigh = nn.Conv2d(levels * _SQUEEZED, levels, 1)
        self.finish = _leaky_conv(channels, channels, 3)

    def forward(self, maps: list[Tensor]) -> Tensor:
        """Blends all levels. The finer ones must already be pooled to the target's size."""
        # Squeezing before upsampling gives the same result at less cost.
        logits = self.weigh(cat_channels(self._upsample(_apply_each(self.squeeze, maps))))
        shares = torch.softmax(logits, dim=1).to(logits.dtype).split(1, dim=1)
        first, *others = map(torch.mul, self._upsample(maps), shares)
        return self.finish(sum(others, first))

    def _upsample(self, maps: list[Tensor]) -> list[Tensor]:
        pairs = zip(maps, self.factors, strict=True)
        return [interpolate(level, scale_factor=n) if n > 1 else level for level, n in pairs]


def _apply_each(modules: nn.ModuleList, maps: list[Tensor]) -> list[Tensor]:
    return [module(level) for module, level in zip(modules, maps, strict=True)]


def _conv(in_channels: int, out_channels: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(in_channels, out_channels, kernel, stride, kernel // 2)
    assert conv.bias is not None
    nn.init.xavier_uniform_(conv.weight)
    nn.init.zeros_(conv.bias)
    return conv


def _leaky_conv(in_channels: int, out_channels: int, kernel: int) -> Conv:
    block = Conv(in_channels, out_channels, kernel)
    block.act = nn.LeakyReLU(0.1, inplace=True)
    return block
