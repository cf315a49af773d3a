"""Concatenating maps without slowing the backward pass."""

from typing import Any

import torch
from torch import Tensor


def cat_channels(maps: list[Tensor]) -> Tensor:
    """Concatenates (B, C, H, W) maps like `torch.cat(maps, 1)`, with a faster CPU backward pass."""
    if maps[0].requires_grad and maps[0].is_cpu and not torch.compiler.is_compiling():
        return _DenseGradients.apply(*maps)
    return torch.cat(maps, 1)


class _DenseGradients(torch.autograd.Function):
    """A concatenation whose backward pass makes each slice of the gradient contiguous.

    A slice of a channels-last gradient has gaps, which keep CPU kernels from using vectors.
    """

    @staticmethod
    def forward(context: Any, *maps: Tensor) -> Tensor:
        context.widths = [features.shape[1] for features in maps]
        return torch.cat(maps, 1)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        parts = torch.split(gradients[0], context.widths, dim=1)
        return tuple(part.contiguous(memory_format=torch.channels_last) for part in parts)
