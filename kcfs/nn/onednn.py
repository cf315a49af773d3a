"""Running a convolution and its activation as one oneDNN kernel, on x86 CPUs.

These are the operators that `torch.compile` emits, without its minutes of compiling.
"""

from functools import cache

import torch
from torch import Tensor, nn

from kcfs.nn.blocks import Conv


class _ConvSiLU(nn.Module):
    """A convolution and SiLU as one kernel, with the weights already in its layout."""

    def __init__(self, conv: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype
        self._layout = (conv.padding, conv.stride, conv.dilation, conv.groups)
        self._weight = torch.ops.mkldnn._reorder_convolution_weight(
            conv.weight.to(dtype), *self._layout, [1, conv.in_channels, 64, 64]
        )
        self._bias = conv.bias

    def forward(self, features: Tensor) -> Tensor:
        return torch.ops.mkldnn._convolution_pointwise(
            features.to(self._dtype), self._weight, self._bias, *self._layout, "swish", [], ""
        )


def fuse_activations(network: nn.Module, dtype: torch.dtype) -> None:
    """Merges each SiLU into its convolution, in place, where the CPU and PyTorch allow it.

    The network must come from `fuse_conv_bn`. Afterwards it can be neither copied nor moved.
    """
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX") or not _works(dtype):
        return
    for block in list(network.modules()):
        if isinstance(block, Conv) and isinstance(block.act, nn.SiLU):
            block.conv = _ConvSiLU(block.conv, dtype)  # type: ignore[assignment]
            block.act = nn.Identity()


@cache
def _works(dtype: torch.dtype) -> bool:
    """Whether this PyTorch still has the private operators, and takes our arguments for them."""
    try:
        with torch.no_grad(), torch.random.fork_rng([]):
            _ConvSiLU(nn.Conv2d(1, 1, 1).requires_grad_(False), dtype)(torch.zeros(1, 1, 1, 1))
    except (AttributeError, RuntimeError, TypeError):
        return False
    return True
