"""One training step: a batch in, and one safe update out."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torch.nn.utils import clip_grad_norm_

from kcfs.detectors.base import Detector, to_input
from kcfs.detectors.ignore import resize_ignored
from kcfs.nn.compat import copy_each
from kcfs.nn.depthwise import speed_up_depthwise
from kcfs.nn.devices import autocast
from kcfs.structures.instances import Batch
from kcfs.support import distributed
from kcfs.support.errors import UsageError
from kcfs.support.progress import log
from kcfs.training.amp import MixedPrecision
from kcfs.training.ddp import DataParallelLoss
from kcfs.training.ema import ModelEMA, ema_rate
from kcfs.training.optimizers import build_optimizers, step_optimizers
from kcfs.training.recipe import Recipe
from kcfs.training.schedule import Rates

_FEWEST_IN_CHUNK = 2  # crops, for BatchNorm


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
        speed_up_depthwise(detector)
        if compiled:  # the network alone, as the number of labels changes with every batch
            detector.run = torch.compile(detector.run)  # type: ignore[method-assign]
        self._parallel = DataParallelLoss(detector, recipe.loss, device)
        self.optimizers = build_optimizers(detector, recipe)
        self.amp = MixedPrecision(detector, device, dtype)
        self.updates = 0
        self._summed_batches = 0
        self._chunks = 1  # into which a batch is divided, to fit in memory
        self._momenta = {
            module: module.momentum
            for module in detector.modules()
            # A change of momentum would have the network compiled again.
            if isinstance(module, nn.BatchNorm2d) and module.momentum and not compiled
        }
        self._parameters = list(detector.parameters())

    def run(self, batch: Batch, rates: Rates, side: int | None = None) -> dict[str, Tensor]:
        """Trains on a batch, and returns the loss terms. `side` first resizes the crops to it.

        It only queues work for a GPU, and never waits for a result.
        """
        if self.recipe.ema_share:  # or BatchNorm's statistics lag far behind a young model
            for norm, momentum in self._momenta.items():
                norm.momentum = max(momentum, ema_rate(self.updates, self.recipe.ema_share))
        crops = len(batch.images) * distributed.world_size()
        gain = crops if self.detector.loss_grows_with_batch else 1 / rates.batches_per_update
        while (terms := self._learn_in_chunks(batch, gain, side)) is None:
            self._halve_chunks(len(batch.images))
        self._summed_batches += 1
        if self._summed_batches >= rates.batches_per_update:
            self._update(rates)
        return terms

    def _learn_in_chunks(
        self, batch: Batch, gain: float, side: int | None
    ) -> dict[str, Tensor] | None:
        """Adds a batch's gradients and returns its loss terms, or None if memory ran out."""
        edges = np.linspace(0, len(batch.images), self._chunks + 1).astype(int).tolist()
        chunks = [batch.crops(*pair) for pair in pairwise(edges)] if self._chunks > 1 else [batch]
        try:
            parts = [self._learn(chunk, gain / len(chunks), side) for chunk in chunks]
        except torch.OutOfMemoryError:
            return None  # and leaving this block frees what the traceback holds
        return {name: torch.stack([part[name] for part in parts]).mean() for name in parts[0]}

    def _learn(self, batch: Batch, gain: float, side: int | None) -> dict[str, Tensor]:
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
        with distributed.communicating():
            self.amp.scaler.scale(values.sum() * gain).backward()
            values = values.detach().clone()
            self._parallel.average([values, *self.amp.statistics])
        return dict(zip(terms, values, strict=True))

    def _halve_chunks(self, crops: int) -> None:
        """Prepares another try at a batch, in pieces of half the size."""
        # Ranks must all run the same number of backward passes.
        if crops // (2 * self._chunks) < _FEWEST_IN_CHUNK or distributed.world_size() > 1:
            raise UsageError(
                f"{self.device} ran out of memory. Free it of other programs and --resume, or "
                "train with a smaller --batch-size."
            )
        self._chunks *= 2
        self.detector.zero_grad()
        log.warning(
            "%s ran out of memory, so each batch now runs in %d parts.", self.device, self._chunks
        )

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
            "counts": [self.updates, int(self.amp.failures), self._summed_batches],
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
        self.updates, failures, self._summed_batches = state["counts"]
        self.amp.failures.fill_(failures)

    @torch.no_grad()
    def _update(self, rates: Rates) -> None:
        for optimizer in self.optimizers:
            self.amp.scaler.unscale_(optimizer)
        norm = clip_grad_norm_(self._parameters, self.recipe.max_gradient)
        self.amp.discard_overflow(norm, self._parameters)
        step_optimizers(self.optimizers, rates)
        self.updates += 1
        self.ema.update(self.updates)
        self.detector.zero_grad()
        self._summed_batches = 0


def batch_to_device(batch: Batch, device: torch.device, side: int | None = None) -> Batch:
    """Converts a loader's batch to tensors on a device. `side` resizes the crops to it."""
    batch = batch.map(torch.as_tensor)
    # Not every device has 64-bit floats, so the boxes are converted first.
    batch = replace(batch, instances=replace(batch.instances, boxes=batch.instances.boxes.float()))
    batch = batch.map(lambda part: part.to(device, non_blocking=device.type == "cuda"))
    batch = replace(batch, images=to_input(batch.images, device))
    if not side:
        return batch
    boxes = batch.instances.boxes * side / batch.images.shape[2]
    return replace(
        batch,
        images=interpolate(batch.images, (side, side), mode="bilinear"),
        instances=replace(batch.instances, boxes=boxes),
        ignored=None if batch.ignored is None else resize_ignored(batch.ignored, side),
    )
