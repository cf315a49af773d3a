"""Merging BatchNorm into convolutions, for inference."""

import copy
from typing import TypeVar

from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from kcfs.nn.backbones import Timm
from kcfs.nn.blocks import Conv

Network = TypeVar("Network", bound=nn.Module)


def fuse_conv_bn(network: Network) -> Network:
    """Returns a frozen copy of a network with BatchNorm merged into its convolutions."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    for module in list(network.modules()):
        if isinstance(module, Conv) and isinstance(module.bn, nn.BatchNorm2d):
            module.conv = fuse_conv_bn_eval(module.conv, module.bn)
            module.bn = nn.Identity()
            if isinstance(module.act, nn.SiLU):
                module.act.inplace = True
        elif isinstance(module, Timm):
            module.body = _fuse_traced(module.body)
    return network


def _fuse_traced(body: nn.Module) -> nn.Module:
    from torch.fx.experimental.optimization import fuse  # slow to import

    try:
        return fuse(body, inplace=True)
    except (RuntimeError, TypeError, ValueError):  # not all of timm's models can be traced
        return body
