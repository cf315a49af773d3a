"""Merging BatchNorm into convolutions, for inference."""

import copy

from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from kcfs.detectors.base import Detector
from kcfs.nn.backbones import Timm
from kcfs.nn.blocks import Conv


def folded(detector: Detector) -> Detector:
    """A copy that computes the same more quickly, and can no longer train."""
    detector = copy.deepcopy(detector).eval().requires_grad_(False)
    for module in list(detector.modules()):
        if isinstance(module, Conv) and isinstance(module.bn, nn.BatchNorm2d):
            module.conv, module.bn = fuse_conv_bn_eval(module.conv, module.bn), nn.Identity()
            if isinstance(module.act, nn.SiLU):
                module.act.inplace = True
        elif isinstance(module, Timm):
            module.body = _fold_traced(module.body)
    return detector


def _fold_traced(body: nn.Module) -> nn.Module:
    from torch.fx.experimental.optimization import fuse  # slow to import

    try:
        return fuse(body, inplace=True)
    except (RuntimeError, TypeError, ValueError):  # not all of timm's models can be traced
        return body
