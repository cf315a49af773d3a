"""Running a convolution and its activation as one oneDNN kernel, on x86 CPUs.

These are the operators that `torch.compile` emits, without its minutes of compiling.
"""

import os
from functools import cache

import torch
from torch import Tensor, fx, nn

from kcfs.nn.blocks import Conv

# oneDNN compiles a kernel for each layer and image shape, and by default keeps only 1,024.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "4096")

_ACTIVATIONS: dict[type, str] = {nn.SiLU: "swish", nn.ReLU: "relu", nn.Identity: "none"}


class _FusedConv(nn.Module):
    """A convolution and an activation as one kernel, with the weights already in its layout."""

    def __init__(self, conv: nn.Conv2d, activation: str, dtype: torch.dtype) -> None:
        super().__init__()
        self._weight = conv.weight.to(dtype)
        self._geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        self._arguments: tuple[object, ...] = (
            None if conv.bias is None else conv.bias.data,
            *self._geometry,
            activation,
            [],
            "",
        )
        self._by_shape: dict[torch.Size, Tensor] = {}
        self._by_layout: dict[bytes, Tensor] = {}

    def forward(self, features: Tensor) -> Tensor:
        if (packed := self._by_shape.get(features.shape)) is None:
            packed = self._by_shape[features.shape] = self._packed_for(features.shape)
        features = features.to(packed.dtype)
        return torch.ops.mkldnn._convolution_pointwise.default(features, packed, *self._arguments)

    def _packed_for(self, shape: torch.Size) -> Tensor:
        """The weights in the layout that oneDNN wants for an input. Most shapes share one.

        Given another, it would convert them in each call, which takes far longer than a small map.
        """
        packed = torch.ops.mkldnn._reorder_convolution_weight(self._weight, *self._geometry, shape)
        layout = torch.ops.mkldnn._get_mkldnn_serialized_md(packed).numpy().tobytes()
        return self._by_layout.setdefault(layout, packed)


def fuse_activations(network: nn.Module, dtype: torch.dtype) -> None:
    """Merges each activation into its convolution, in place, where the CPU and PyTorch allow it.

    The network must come from `fuse_conv_bn`. Afterwards it can be neither copied nor moved.
    """
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX") or not _works(dtype):
        return
    for block in list(network.modules()):
        if isinstance(block, Conv) and (activation := _ACTIVATIONS.get(type(block.act))):
            block.conv = _FusedConv(block.conv, activation, dtype)  # type: ignore[assignment]
            block.act = nn.Identity()
        elif isinstance(block, fx.GraphModule):
            _fuse_traced(block, dtype)


def _fuse_traced(body: fx.GraphModule, dtype: torch.dtype) -> None:
    """Fuses each plain convolution of a traced backbone, with the activation if one follows."""

    def layer(node: fx.Node) -> nn.Module | None:
        return body.get_submodule(str(node.target)) if node.op == "call_module" else None

    for node in list(body.graph.nodes):
        conv = layer(node)
        if type(conv) is not nn.Conv2d or conv.padding_mode != "zeros" or conv.padding == "same":
            continue
        [user, *others] = node.users
        activation = None if others else _ACTIVATIONS.get(type(layer(user)))
        node.target = f"{node.name}_fused"
        body.add_submodule(node.target, _FusedConv(conv, activation or "none", dtype))
        if activation:
            user.replace_all_uses_with(node)
            body.graph.erase_node(user)
    body.delete_all_unused_submodules()
    body.recompile()


@cache
def _works(dtype: torch.dtype) -> bool:
    """Whether this PyTorch still has the private operators, and takes our arguments for them."""
    try:
        with torch.no_grad(), torch.random.fork_rng([]):
            conv = nn.Conv2d(1, 1, 1).requires_grad_(False)
            _FusedConv(conv, "swish", dtype)(torch.zeros(1, 1, 1, 1))
    except (AttributeError, RuntimeError, TypeError):
        return False
    return True
