"""The optimisers of a recipe, behind one set of controls."""

from collections import defaultdict
from typing import Any

from torch import Tensor, optim

from kcfs.detectors.base import Detector
from kcfs.training.muon import Muon
from kcfs.training.recipe import Recipe


def build_optimizers(detector: Detector, recipe: Recipe) -> list[optim.Optimizer]:
    """Only convolutions decay: biases, BatchNorm's scales and fusion weights do not."""
    kinds: dict[str, list[Tensor]] = defaultdict(list)
    outer = {*detector.model[0].parameters(), *detector.model[-1].parameters()}
    for name, parameter in detector.named_parameters():
        if not parameter.requires_grad:
            continue
        if parameter.ndim <= 1:
            kinds["biases" if name.endswith("bias") else "scales"].append(parameter)
        else:
            hidden = recipe.optimizer == "Muon" and parameter not in outer
            kinds["hidden" if hidden else "weights"].append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": kinds["biases"], "weight_decay": 0.0, "biases": True},
        {"params": kinds["weights"], "weight_decay": recipe.weight_decay},
        {"params": kinds["scales"], "weight_decay": 0.0},
    ]
    if recipe.optimizer == "SGD":
        return [optim.SGD(groups, recipe.lr0, recipe.momentum, nesterov=True, foreach=True)]
    adam = optim.Adam if recipe.optimizer == "Adam" else optim.AdamW
    optimizers: list[optim.Optimizer] = [
        adam(groups, recipe.lr0, (recipe.momentum, 0.99), foreach=True)
    ]
    if kinds["hidden"]:
        optimizers.append(Muon(kinds["hidden"], recipe.lr0, recipe.momentum, recipe.weight_decay))
    return optimizers
