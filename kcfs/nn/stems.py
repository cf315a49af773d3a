"""Running a ResNet's stem on a few rows at a time, on a CPU.

Its map before pooling, with the pooling's indices, takes more memory than any other layer.
"""

import math
from typing import Any

import torch
from torch import Tensor, fx, nn

_ROWS = 64  # output rows per strip


class _StemInStrips(nn.Module):
    """A convolution, ReLU and 3×3 max pooling at stride 2, computed in horizontal strips.

    Pooling goes before ReLU, which gives the same result.
    """

    def __init__(self, conv: nn.Conv2d, pool: nn.MaxPool2d) -> None:
        super().__init__()
        self.conv = conv
        self.pool = pool
        self._stride = conv.stride[0] * 2
        reach = conv.dilation[0] * conv.kernel_size[0] + conv.stride[0] * 3
        self._margin = math.ceil(reach / 2 / self._stride)  # output rows that a cut spoils

    def forward(self, images: Tensor) -> Tensor:
        strips = []
        for row in range(0, math.ceil(images.shape[2] / self._stride), _ROWS):
            first = max(row - self._margin, 0)
            last = row + _ROWS + self._margin
            pooled = self.pool(self.conv(images[:, :, first * self._stride : last * self._stride]))
            strips.append(pooled[:, :, row - first :][:, :, :_ROWS])
        return torch.cat(strips, dim=2).relu_()


def _is_stem(conv: nn.Module, act: nn.Module, pool: nn.Module) -> bool:
    """Whether three layers form an evenly padded stem that `_StemInStrips` can replace."""
    return (
        type(conv) is nn.Conv2d
        and conv.padding[0] == conv.dilation[0] * (conv.kernel_size[0] - 1) / 2
        and type(act) is nn.ReLU
        and type(pool) is nn.MaxPool2d
        and (pool.kernel_size, pool.stride, pool.padding, pool.ceil_mode) == (3, 2, 1, False)
    )


def split_stems(network: nn.Module) -> None:
    """Makes each traced backbone run its stem in strips. Call it after `fuse_conv_bn`."""
    for body in [module for module in network.modules() if isinstance(module, fx.GraphModule)]:
        nodes = body.graph.find_nodes(op="call_module")
        layers: dict[fx.Node, Any] = {node: body.get_submodule(node.target) for node in nodes}
        for conv, act, pool in zip(nodes, nodes[1:], nodes[2:], strict=False):
            chained = list(conv.users) == [act] and list(act.users) == [pool]
            if chained and _is_stem(layers[conv], layers[act], layers[pool]):
                body.add_submodule("stem_in_strips", _StemInStrips(layers[conv], layers[pool]))
                pool.target = "stem_in_strips"
                pool.args = conv.args
                body.graph.erase_node(act)
                body.graph.erase_node(conv)
                body.recompile()
                break
