"""A detector as it learns: one batch in, one safe update out."""

import copy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import clip_grad_norm_, get_total_norm

from kcfs.data.sampler import Batch
from kcfs.detectors.base import Detector, Targets, to_input
from kcfs.detectors.ignore import resize_ignored
from kcfs.nn.backbones import Timm
from kcfs.nn.devices import autocast
from kcfs.support import distributed
from kcfs.support.errors import UsageError
from kcfs.support.progress import log
from kcfs.training.optimizers import build_optimizers
from kcfs.training.recipe import Recipe
from kcfs.training.schedule import Rates, averaging_rate

_MAX_FAILURES = 20  # in a row; fp16 needs up to 16 to find its loss scale


class _Objective(nn.Module):
    """The loss as a module's output, which is what DistributedDataParallel wraps."""

    def __init__(self, detector: Detector, recipe: Recipe) -> None:
        super().__init__()
        self.detector, self.recipe = detector, recipe

    def forward(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        return self.detector.loss(images, targets, self.recipe)


class Learner:
    """Holds the detector, its optimisers, and the moving average that is validated and saved."""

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
        detector.place(device)
        self.detector, self.recipe = detector.train(), recipe
        self.device, self.dtype = device, dtype
        self.average = copy.deepcopy(detector).eval().requires_grad_(False)
        if compiled:  # the network alone, as the number of labels changes with every batch
            detector.run = torch.compile(detector.run)  # type: ignore[method-assign]
        self._objective: nn.Module = _Objective(detector, recipe)
        self._group = distributed.tensor_group(device)
        if self._group:
            self._objective = DistributedDataParallel(
                self._objective,
                broadcast_buffers=False,
                process_group=self._group,
                find_unused_parameters=any(isinstance(layer, Timm) for layer in detector.model),
            )
        self.optimizers = build_optimizers(detector, recipe)
        self.scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
        self.overflowed = False  # whether mixed precision has been given up
        self.updates = self.failures = self.summed_batches = 0
        self._momenta = {
            module: module.momentum
            for module in detector.modules()
            # A change of momentum would have the network compiled again.
            if isinstance(module, nn.BatchNorm2d) and module.momentum and not compiled
        }
        self._parameters = list(detector.parameters())
        self._live, self._averaged = _floats(detector), _floats(self.average)
        self._statistics = [
            buffer for name, buffer in detector.named_buffers() if ".running_" in name
        ]
        self._good_statistics = [buffer.clone() for buffer in self._statistics]

    def learn(self, batch: Batch, rates: Rates, side: int | None = None) -> dict[str, float]:
        """Returns the terms of the loss. `side` resizes the batch first."""
        if self.recipe.ema_share:  # or BatchNorm's statistics lag far behind a young model
            for norm, momentum in self._momenta.items():
                norm.momentum = max(momentum, averaging_rate(self.updates, self.recipe.ema_share))
        try:
            terms = self._loss(self._objective, batch, side)
        except ValueError as error:
            if len(batch.pixels) > 1 or "more than 1 value per channel" not in str(error):
                raise
            raise UsageError(
                "This model's BatchNorm needs two views on each device. Raise --batch-size."
            ) from error
        values, views = (
            torch.stack(list(terms.values())),
            len(batch.pixels) * distributed.world_size(),
        )
        total = values.sum() * (
            views if self.detector.loss_grows_with_batch else 1 / rates.batches_per_update
        )
        self.scaler.scale(total).backward()
        values = values.detach().clone()
        distributed.average([values, *self._statistics], self._group)
        self.summed_batches += 1
        if self.summed_batches >= rates.batches_per_update:
            self._update(rates)
        return dict(zip(terms, values.tolist(), strict=True))

    @torch.no_grad()
    def measure(self, batch: Batch) -> dict[str, float]:
        """The averaged model's loss."""
        terms = self._loss(_Objective(self.average, self.recipe), batch)
        return {name: term.item() for name, term in terms.items()}

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": self.detector.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "scaler": self.scaler.state_dict(),
            "gradients": [parameter.grad for parameter in self._parameters],
            "good_statistics": self._good_statistics if self.summed_batches else None,
            "counts": [self.updates, self.failures, self.summed_batches],
            "overflowed": self.overflowed,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.detector.load_state_dict(state["weights"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        if state.get("overflowed"):  # which older runs did not note
            self._use_32_bits()
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        for parameter, gradient in zip(self._parameters, state["gradients"], strict=True):
            parameter.grad = None if gradient is None else gradient.to(self.device)
        saved = state["good_statistics"] or self._statistics
        self._good_statistics = [tensor.to(self.device, copy=True) for tensor in saved]
        self.updates, self.failures, self.summed_batches = state["counts"]

    def _loss(
        self, objective: nn.Module, batch: Batch, side: int | None = None
    ) -> dict[str, Tensor]:
        images, targets = to_input(batch.pixels, self.device), targets_of(batch, self.device)
        if side:
            ignored = None if targets.ignored is None else resize_ignored(targets.ignored, side)
            targets = replace(
                targets, boxes=targets.boxes * side / images.shape[2], ignored=ignored
            )
            images = interpolate(images, (side, side), mode="bilinear")
        with autocast(self.device, self.dtype):
            return dict(objective(images, targets))

    @torch.no_grad()
    def _update(self, rates: Rates) -> None:
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        norm = clip_grad_norm_(self._parameters, self.recipe.max_gradient)
        finite = bool((norm + get_total_norm(self._statistics)).isfinite())
        if finite:
            self._step(rates)
            self.updates += 1
            rate = averaging_rate(self.updates, self.recipe.ema_share) if self.recipe.ema else 1
            torch._foreach_lerp_(self._averaged, self._live, rate)
        if finite and self._statistics:
            torch._foreach_copy_(self._good_statistics, self._statistics)
        elif self._statistics:  # to which the forward pass has already written
            torch._foreach_copy_(self._statistics, self._good_statistics)
        self.scaler.update()
        self.detector.zero_grad()
        self.summed_batches, self.failures = 0, 0 if finite else self.failures + 1
        if self.failures >= _MAX_FAILURES:
            self._leave_mixed_precision()

    def _step(self, rates: Rates) -> None:
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                rate = rates.biases if group.get("biases") else rates.weights
                group["lr"] = rate * group.get("pace", 1)
                if "momentum" in group:
                    group["momentum"] = rates.momentum
            optimizer.step()

    def _leave_mixed_precision(self) -> None:
        if self.dtype == torch.float32:
            raise UsageError(
                "Training diverged: the loss is no longer finite. Lower lr0 with --hyp."
            )
        log.warning("Mixed precision keeps overflowing, so training goes on in 32 bits.")
        self.failures = 0
        self._use_32_bits()

    def _use_32_bits(self) -> None:
        self.overflowed = True
        self.dtype = torch.float32
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=False)


def targets_of(batch: Batch, device: torch.device) -> Targets:
    return Targets(
        images=torch.from_numpy(batch.images).to(device),
        boxes=torch.from_numpy(batch.boxes).float().to(device),
        classes=torch.from_numpy(batch.classes).to(device),
        seed=batch.seed,
        ignored=None if batch.ignored is None else torch.from_numpy(batch.ignored).to(device),
    )


def _floats(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
