"""One training step: a batch in, and one safe update out."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import interpolate
from torch.nn.utils import clip_grad_norm_

from kcfs.detectors.base import Detector, to_input
from kcfs.detectors.ignore import resize_ignored
from kcfs.nn.compat import copy_each
from kcfs.nn.devices import autocast
from kcfs.structures.instances import Batch
from kcfs.support import distributed
from kcfs.support.errors import UsageError
from kcfs.training.amp import MixedPrecision
from kcfs.training.ddp import DataParallelLoss
from kcfs.training.ema import ModelEMA, ema_rate
from kcfs.training.optimizers import build_optimizers, step_optimizers
from kcfs.training.recipe import Recipe
from kcfs.training.schedule import Rates


class TrainStep:
    """Runs a detector's loss, accumulates its gradients, and updates the weights and their EMA."""

    def __init__(
        self,
        detector: Detector,
        recipe: Recipe,
        device: torch.device,
        dtype: torch.dtype,
        compiled: bool = False,
    ) -> None:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        detector.move_to(device)
        self.detector = detector.train()
        self.recipe = recipe
        self.device = device
        self.ema = ModelEMA(detector, recipe)
        if compiled:  # the network alone, as the number of labels changes with every batch
            detector.run = torch.compile(detector.run)  # type: ignore[method-assign]
        self._parallel = DataParallelLoss(detector, recipe.loss, device)
        self.optimizers = build_optimizers(detector, recipe)
        self.amp = MixedPrecision(detector, device, dtype)
        self.updates = 0
        self._summed_batches = 0
        self._momenta = {
            module: module.momentum
            for module in detector.modules()
            # A change of momentum would have the network compiled again.
            if isinstance(module, nn.BatchNorm2d) and module.momentum and not compiled
        }
        self._parameters = list(detector.parameters())

    def run(self, batch: Batch, rates: Rates, side: int | None = None) -> dict[str, float]:
        """Trains on a batch, and returns the loss terms. `side` first resizes the crops to it."""
        if self.recipe.ema_share:  # or BatchNorm's statistics lag far behind a young model
            for norm, momentum in self._momenta.items():
                norm.momentum = max(momentum, ema_rate(self.updates, self.recipe.ema_share))
        on_device = batch_to_device(batch, self.device, side)
        try:
            with autocast(self.device, self.amp.dtype):
                terms = self._parallel.loss(on_device)
        except ValueError as error:
            if len(batch.images) > 1:
                raise
            raise UsageError(
                f"This model cannot learn from one crop on a device ({error}). Raise --batch-size."
            ) from error
        values = torch.stack(list(terms.values()))
        crops = len(batch.images) * distributed.world_size()
        gain = crops if self.detector.loss_grows_with_batch else 1 / rates.batches_per_update
        with distributed.communicating():
            self.amp.scaler.scale(values.sum() * gain).backward()
            values = values.detach().clone()
            self._parallel.average([values, *self.amp.statistics])
        self._summed_batches += 1
        if self._summed_batches >= rates.batches_per_update:
            self._update(rates)
        return dict(zip(terms, values.tolist(), strict=True))

    @torch.no_grad()
    def ema_loss(self, batch: Batch) -> dict[str, float]:
        """The loss terms of the EMA model on a batch."""
        with autocast(self.device, self.amp.dtype):
            terms = self.ema.module.loss(batch_to_device(batch, self.device), self.recipe.loss)
        return {name: term.item() for name, term in terms.items()}

    def state_dict(self) -> dict[str, Any]:
        """The state that resuming needs, apart from the EMA, which is a checkpoint's weights."""
        return {
            "weights": self.detector.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "scaler": self.amp.scaler.state_dict(),
            "gradients": [parameter.grad for parameter in self._parameters],
            "good_statistics": self.amp.good_statistics if self._summed_batches else None,
            "counts": [self.updates, self.amp.failures, self._summed_batches],
            "overflowed": self.amp.overflowed,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restores the state that `state_dict` returned."""
        self.detector.load_state_dict(state["weights"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        if state["overflowed"]:
            self.amp.use_float32()
        if state["scaler"]:
            self.amp.scaler.load_state_dict(state["scaler"])
        for parameter, gradient in zip(self._parameters, state["gradients"], strict=True):
            parameter.grad = None if gradient is None else gradient.to(self.device)
        copy_each(self.amp.good_statistics, state["good_statistics"] or self.amp.statistics)
        self.updates, self.amp.failures, self._summed_batches = state["counts"]

    @torch.no_grad()
    def _update(self, rates: Rates) -> None:
        for optimizer in self.optimizers:
            self.amp.scaler.unscale_(optimizer)
        if self.amp.accept(clip_grad_norm_(self._parameters, self.recipe.max_gradient)):
            step_optimizers(self.optimizers, rates)
            self.updates += 1
            self.ema.update(self.updates)
        self.detector.zero_grad()
        self._summed_batches = 0


def batch_to_device(batch: Batch, device: torch.device, side: int | None = None) -> Batch:
    """Converts a sampler's batch to tensors on a device. `side` resizes the crops to it."""
    images = to_input(batch.images, device)
    labels = replace(batch.instances, boxes=batch.instances.boxes.astype(np.float32))
    labels = labels.map(lambda column: torch.from_numpy(column).to(device))
    ignored = None if batch.ignored is None else torch.from_numpy(batch.ignored).to(device)
    if side:
        labels = replace(labels, boxes=labels.boxes * side / images.shape[2])
        ignored = None if ignored is None else resize_ignored(ignored, side)
        images = interpolate(images, (side, side), mode="bilinear")
    return Batch(images, labels, ignored, batch.seed)
