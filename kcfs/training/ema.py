"""The exponential moving average of a model's weights, which is what is validated and saved."""

import copy
import math

from torch import Tensor, nn

from kcfs.detectors.base import Detector
from kcfs.nn.compat import lerp_each
from kcfs.training.recipe import Recipe


class ModelEMA:
    """A copy of a detector, `module`, whose weights are a moving average of the detector's."""

    def __init__(self, detector: Detector, recipe: Recipe) -> None:
        self.module = copy.deepcopy(detector).eval().requires_grad_(False)
        self._recipe = recipe
        self._live = _float_tensors(detector)
        self._averaged = _float_tensors(self.module)

    def update(self, updates: int) -> None:
        """Moves the average towards the detector, which has had `updates` optimiser steps."""
        rate = ema_rate(updates, self._recipe.ema_share) if self._recipe.ema else 1
        lerp_each(self._averaged, self._live, rate)


def ema_rate(updates: int, share: float) -> float:
    """The weight that the newest model gets in the moving average."""
    if share:
        return 1 / (1 + share * updates)
    return 1 - 0.9999 * (1 - math.exp(-updates / 2000))


def _float_tensors(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
