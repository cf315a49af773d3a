"""PyTorch's private functions that kcfs uses for speed, each with a public way to fall back on."""

import torch
from torch import Tensor


def lerp_each(tensors: list[Tensor], ends: list[Tensor], weight: float) -> None:
    """Moves each tensor towards its counterpart in `ends` by the fraction `weight`, in place."""
    if hasattr(torch, "_foreach_lerp_"):
        torch._foreach_lerp_(tensors, ends, weight)
        return
    for tensor, end in zip(tensors, ends, strict=True):
        tensor.lerp_(end, weight)


def copy_each(tensors: list[Tensor], sources: list[Tensor]) -> None:
    """Copies each source into its tensor."""
    if tensors and hasattr(torch, "_foreach_copy_"):
        torch._foreach_copy_(tensors, sources)
        return
    for tensor, source in zip(tensors, sources, strict=True):
        tensor.copy_(source)


def scale_each(tensors: list[Tensor], factor: float) -> None:
    """Multiplies each tensor by a factor, in place."""
    if hasattr(torch, "_foreach_mul_"):
        torch._foreach_mul_(tensors, factor)
        return
    for tensor in tensors:
        tensor.mul_(factor)


def add_each(tensors: list[Tensor], terms: list[Tensor], factor: float) -> None:
    """Adds to each tensor its counterpart in `terms` times a factor, in place."""
    if hasattr(torch, "_foreach_add_"):
        torch._foreach_add_(tensors, terms, alpha=factor)
        return
    for tensor, term in zip(tensors, terms, strict=True):
        tensor.add_(term, alpha=factor)


def cpu_has_bf16() -> bool:
    """Whether the CPU has bf16 instructions, as far as PyTorch can say."""
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())
