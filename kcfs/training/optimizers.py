"""Building a recipe's optimisers, and stepping them at the schedule's rates."""

from collections import defaultdict
from typing import Any

from torch import Tensor, optim

from kcfs.detectors.base import Detector
from kcfs.nn.backbones import Timm
from kcfs.training.muon import Muon
from kcfs.training.recipe import Recipe
from kcfs.training.schedule import Rates


def build_optimizers(detector: Detector, recipe: Recipe) -> list[optim.Optimizer]:
    """Builds the recipe's optimiser. Muon comes with AdamW for the stem, outputs and vectors.

    Only kernels and matrices decay: biases, BatchNorm's scales and fusion weights do not.
    """
    lr_scales = _backbone_lr_scales(detector, recipe)
    stem = next(parameter for parameter in detector.parameters() if parameter.ndim > 1)
    outer = {stem, *(weight for layer in detector.output_layers() for weight in layer.parameters())}
    sorted_parameters: dict[tuple[str, float], list[Tensor]] = defaultdict(list)
    for name, parameter in detector.named_parameters():
        if parameter.ndim <= 1:
            kind = "biases" if name.endswith("bias") else "scales"
        else:
            kind = "hidden" if recipe.optimizer == "Muon" and parameter not in outer else "weights"
        if parameter.requires_grad:
            sorted_parameters[kind, lr_scales.get(parameter, 1)].append(parameter)
    groups: list[dict[str, Any]] = []
    hidden: list[dict[str, Any]] = []
    for (kind, lr_scale), parameters in sorted_parameters.items():
        decay = 0.0 if kind in ("biases", "scales") else recipe.weight_decay
        settings = {"weight_decay": decay, "lr_scale": lr_scale, "biases": kind == "biases"}
        (hidden if kind == "hidden" else groups).append({"params": parameters, **settings})
    if recipe.optimizer == "SGD":
        sgd = optim.SGD(groups, recipe.lr0, recipe.momentum, nesterov=recipe.nesterov, foreach=True)
        return [sgd]
    adam_class = optim.Adam if recipe.optimizer == "Adam" else optim.AdamW
    adam = adam_class(groups, recipe.lr0, (recipe.momentum, 0.99), foreach=True)
    if not hidden:
        return [adam]
    return [adam, Muon(hidden, recipe.lr0, recipe.momentum, recipe.weight_decay)]


def step_optimizers(optimizers: list[optim.Optimizer], rates: Rates) -> None:
    """Updates the weights, at the schedule's rates."""
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = (rates.biases if group["biases"] else rates.weights) * group["lr_scale"]
            if "momentum" in group:
                group["momentum"] = rates.momentum
        optimizer.step()


def _backbone_lr_scales(detector: Detector, recipe: Recipe) -> dict[Tensor, float]:
    return {
        parameter: recipe.backbone_lr
        for layer in detector.model
        if isinstance(layer, Timm)
        for parameter in layer.parameters()
    }
