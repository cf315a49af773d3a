"""Muon (Jordan et al., 2024) for convolutions, which `torch.optim.Muon` does not take."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from kcfs.nn.compat import add_each, lerp_each, scale_each
from kcfs.nn.devices import fast_dtype

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ROUNDS = 5
_ADAM_RMS = 0.2  # updates get AdamW's typical size, so that both share one learning rate


class Muon(torch.optim.Optimizer):
    """An optimiser that orthogonalises each layer's Nesterov momentum before it applies it."""

    def __init__(
        self, parameters: ParamsT, lr: float, momentum: float, weight_decay: float
    ) -> None:
        super().__init__(parameters, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Updates every parameter that has a gradient, with decoupled weight decay.

        The gradients are overwritten.
        """
        for group in self.param_groups:
            parameters = [one for one in group["params"] if one.grad is not None]
            if not parameters:
                continue
            directions = [parameter.grad for parameter in parameters]
            averages = list(map(self._average, parameters))
            lerp_each(averages, directions, 1 - group["momentum"])
            lerp_each(directions, averages, group["momentum"])
            scale_each(parameters, 1 - group["lr"] * group["weight_decay"])
            by_shape = defaultdict(list)
            for parameter in parameters:
                by_shape[parameter.shape].append(parameter)
            for alike in by_shape.values():
                _descend(alike, group["lr"])

    def _average(self, parameter: Tensor) -> Tensor:
        state = self.state[parameter]
        if not state:
            state["average"] = torch.zeros_like(parameter)
        return state["average"]


def _descend(parameters: list[Any], rate: float) -> None:
    """Steps layers of one shape along their orthogonalised gradients, in one large product."""
    # The input channels go last, as they are stored, so that the updates match their layout.
    stacked = torch.stack([parameter.grad for parameter in parameters]).movedim(2, -1)
    matrices = stacked.flatten(2)
    updates = orthogonalise(matrices).float().reshape(stacked.shape).movedim(-1, 2)
    add_each(parameters, list(updates), -rate * _ADAM_RMS * max(matrices.shape[1:]) ** 0.5)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Moves the singular values of (B, rows, columns) matrices to about 1, by Newton-Schulz."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    dtype = torch.bfloat16 if fast_dtype(matrices.device) == torch.bfloat16 else torch.float32
    current: Tensor = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ROUNDS):
        gram = current @ current.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        current = torch.baddbmm(current, polynomial, current, beta=a)
    return current
