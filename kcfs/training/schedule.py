"""The schedule of the learning rate, the momentum and gradient accumulation."""

import math
from dataclasses import dataclass

from kcfs.training.recipe import Recipe

_STEPS = (8 / 12, 11 / 12)  # the shares of the run at which a stepped rate drops


@dataclass(frozen=True)
class Rates:
    """The learning rates of weights and biases, the momentum, and the batches to accumulate."""

    weights: float
    biases: float
    momentum: float
    batches_per_update: int


@dataclass(frozen=True)
class Schedule:
    """A linear warm-up, and a linear, cosine or stepped decay of the learning rate."""

    recipe: Recipe
    batch_size: int
    batches_per_epoch: int
    cosine: bool

    def rates(self, batch: int, progress: float) -> Rates:
        """The rates for the batch of this index, when `progress` (0 to 1) of the run is done."""
        recipe = self.recipe
        warmup = max(recipe.warmup_epochs * self.batches_per_epoch, recipe.warmup_batches, 1)
        ramp = min(max((batch + 1) / warmup, progress / max(recipe.warmup_share, 1e-9)), 1)
        left = (1 + math.cos(math.pi * progress)) / 2 if self.cosine else 1 - progress
        rate = recipe.lr0 * (recipe.lrf + (1 - recipe.lrf) * left)
        if recipe.stepped and not self.cosine:
            steps_passed = sum(progress >= step for step in _STEPS)
            rate = recipe.lr0 * recipe.lrf ** (steps_passed / len(_STEPS))

        def warmed(start: float, end: float) -> float:
            return start + (end - start) * ramp

        return Rates(
            weights=warmed(recipe.warmup_lr, rate),
            biases=warmed(recipe.warmup_bias_lr, rate),
            momentum=warmed(recipe.warmup_momentum, recipe.momentum),
            batches_per_update=max(round(warmed(1, recipe.nominal_batch / self.batch_size)), 1),
        )
