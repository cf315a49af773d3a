"""Muon (Jordan et al., 2024) for convolutions, which `torch.optim.Muon` does not take."""

from collections import defaultdict

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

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
        """Updates every parameter that has a gradient, with decoupled weight decay."""
        for group in self.param_groups:
            momentum = group["momentum"]
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    by_shape[parameter.shape].append(parameter)
            # Layers of one shape are stacked, as one large product is quicker than many small.
            for parameters in by_shape.values():
                directions = torch.stack([self._direction(one, momentum) for one in parameters])
                size = _ADAM_RMS * max(directions.shape[1:]) ** 0.5
                for parameter, update in zip(parameters, orthogonalise(directions), strict=True):
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    parameter.add_(update.reshape(parameter.shape), alpha=-group["lr"] * size)

    def _direction(self, parameter: Tensor, momentum: float) -> Tensor:
        assert parameter.grad is not None
        state = self.state[parameter]
        if not state:
            state["average"] = torch.zeros_like(parameter)
        state["average"].lerp_(parameter.grad, 1 - momentum)
        return parameter.grad.lerp(state["average"], momentum).flatten(1)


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
