"""Necks that take a list of maps, finest first, and give one of equal widths (ORCNN-X §3.2)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d

from kcfs.nn.blocks import Conv
from kcfs.nn.joining import cat_channels
from kcfs.nn.registry import register

_SQUEEZED = 16


@register
class FPN(nn.Module):
    """Adds each level to the finer one, from the top down (Lin et al., 2017)."""

    def __init__(self, in_channels: Sequence[int], out_channels: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(_plain(width, out_channels, 1) for width in in_channels)
        self.smooth = nn.ModuleList(_plain(out_channels, out_channels, 3) for _ in in_channels)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        return self._top_down(_each(self.laterals, maps))

    def _top_down(self, laterals: list[Tensor]) -> list[Tensor]:
        merged = laterals[-1:]
        for lateral in laterals[-2::-1]:
            merged.insert(0, lateral + interpolate(merged[0], scale_factor=2))
        return _each(self.smooth, merged)


@register
class PAFPN(FPN):
    """Then climbs back up (Liu et al., 2018). `shortcuts` add each lateral to that path too."""

    def __init__(
        self, in_channels: Sequence[int], out_channels: int, shortcuts: bool = False
    ) -> None:
        super().__init__(in_channels, out_channels)
        self.shortcuts = shortcuts
        width = out_channels
        upper = in_channels[1:]
        self.climbs = nn.ModuleList(_plain(width, width, 3, stride=2) for _ in upper)
        self.finish = nn.ModuleList(_plain(width, width, 3) for _ in upper)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        laterals = _each(self.laterals, maps)
        nodes = self._top_down(laterals)
        if self.shortcuts:
            nodes = [node + lateral for node, lateral in zip(nodes, laterals, strict=True)]
        for below, climb in enumerate(self.climbs):
            nodes[below + 1] = nodes[below + 1] + climb(nodes[below])
        return [nodes[0], *_each(self.finish, nodes[1:])]


@register
class ASFF(nn.Module):
    """Makes each level a blend of all levels, with weights for each position (Eq. 4)."""

    def __init__(self, in_channels: Sequence[int]) -> None:
        super().__init__()
        count = len(in_channels)
        self.levels = nn.ModuleList(_Blend(in_channels[0], count, own) for own in range(count))

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        outputs = []
        shrunk = []  # type: ignore[var-annotated]
        for own, blend in enumerate(self.levels):
            shrunk = [*(max_pool2d(finer, 2) for finer in shrunk), maps[own]]
            outputs.append(blend(shrunk + maps[own + 1 :]))
        return outputs


class _Blend(nn.Module):
    def __init__(self, channels: int, levels: int, own: int) -> None:
        super().__init__()
        self.factors = [2 ** max(level - own, 0) for level in range(levels)]
        self.squeeze = nn.ModuleList(_leaky(channels, _SQUEEZED, 1) for _ in range(levels))
        self.weigh = nn.Conv2d(levels * _SQUEEZED, levels, 1)
        self.finish = _leaky(channels, channels, 3)

    def forward(self, maps: list[Tensor]) -> Tensor:
        """Finer maps come already shrunk to this level's size."""
        # Squeezing before enlarging gives the same for less.
        logits = self.weigh(cat_channels(self._enlarged(_each(self.squeeze, maps))))
        shares = torch.softmax(logits, dim=1).to(logits.dtype).split(1, dim=1)
        first, *others = map(torch.mul, self._enlarged(maps), shares)
        output: Tensor = self.finish(sum(others, first))
        return output

    def _enlarged(self, maps: list[Tensor]) -> list[Tensor]:
        return [
            level if factor == 1 else interpolate(level, scale_factor=factor)
            for level, factor in zip(maps, self.factors, strict=True)
        ]


def _each(modules: nn.ModuleList, maps: list[Tensor]) -> list[Tensor]:
    return [module(level) for module, level in zip(modules, maps, strict=True)]


def _plain(in_channels: int, out_channels: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(in_channels, out_channels, kernel, stride, kernel // 2)
    assert conv.bias is not None
    nn.init.xavier_uniform_(conv.weight)
    nn.init.zeros_(conv.bias)
    return conv


def _leaky(in_channels: int, out_channels: int, kernel: int) -> Conv:
    block = Conv(in_channels, out_channels, kernel)
    block.act = nn.LeakyReLU(0.1, inplace=True)
    return block
