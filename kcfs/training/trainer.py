"""The training loop."""

import math
import os
import time
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from kcfs.datasets.sampler import ViewSampler
from kcfs.detectors.base import Detector
from kcfs.evaluation.options import ValOptions
from kcfs.evaluation.report import report
from kcfs.evaluation.scores import Evaluation
from kcfs.evaluation.validate import predict_samples
from kcfs.inference.checkpoint import Checkpoint, load_checkpoint
from kcfs.inference.predictor import Predictor, Selection
from kcfs.support.devices import fast_dtype
from kcfs.support.errors import Interrupted
from kcfs.support.files import MIB
from kcfs.support.prefetch import prefetch
from kcfs.support.progress import log, progress
from kcfs.training.budget import Budget, Spending
from kcfs.training.interrupts import deferred_interrupts
from kcfs.training.learner import Learner
from kcfs.training.records import (
    METRICS,
    Row,
    plot_inputs,
    plot_results,
    write_results,
    write_settings,
)
from kcfs.training.schedule import Rates, Schedule
from kcfs.training.start import Start

_MIN_BATCHES_PER_EPOCH = 8  # so that a handful of images gets enough updates
_CACHE_BYTES = 1024 * MIB
_VAL_LOSS_VIEWS = 16
_SECONDS_BETWEEN_SAVES = 600  # within a long epoch


@dataclass
class Position:
    """Where a run stands."""

    batch: int = 0
    losses: list[dict[str, float]] = field(default_factory=list)  # of this epoch's batches
    history: list[Row] = field(default_factory=list)
    best_fitness: float = -1.0
    best_epoch: int = 0
    confidence: float | None = None
    ended: bool = False


class Trainer:
    def __init__(self, start: Start, device: torch.device, started: float) -> None:
        self.start, self.device = start, device
        options, recipe, saved = start.options, start.recipe, start.checkpoint.training
        self.options, self.weights = options, start.folder / "weights"
        cache = None if options.cache else _CACHE_BYTES
        imgsz, splits = start.checkpoint.imgsz, start.dataset.splits
        self.sampler = ViewSampler(splits["train"], recipe, imgsz, options.seed, cache)
        self.val_views = ViewSampler(splits["val"], recipe, imgsz, 0, 0).batch(
            0, min(_VAL_LOSS_VIEWS, options.batch_size)
        )
        per_epoch = max(
            math.ceil(self.sampler.views_per_epoch / options.batch_size), _MIN_BATCHES_PER_EPOCH
        )
        self.schedule = Schedule(
            recipe,
            options.batch_size,
            saved["batches_per_epoch"] if saved else per_epoch,
            options.cos_lr,
        )
        self.learner = Learner(
            start.detector, recipe, device, torch.float32 if options.noamp else fast_dtype(device)
        )
        self.position = Position(**saved["position"]) if saved else Position()
        batches = options.epochs and options.epochs * self.schedule.batches_per_epoch
        self.budget = Budget(
            batches, options.time, Spending(**saved["spent"]) if saved else Spending(), started
        )
        if saved:
            self.learner.load_state_dict(saved["learner"])
        self._best: tuple[Checkpoint, Evaluation] | None = None
        self._saved_at = self.budget.elapsed()

    def run(self) -> dict[str, Any]:
        """Trains to the end of the budget, and returns the best model's `metrics.json`."""
        with deferred_interrupts() as signals:
            self._begin()
            self._train(signals)
            if signals:
                self._save_last()
                raise Interrupted(
                    signals[0], f"Stopped. To go on: kcfs train --resume {self.weights / 'last.pt'}"
                )
        return self._finish()

    def _begin(self) -> None:
        options, size = self.options, self.options.batch_size
        if self.position.batch == 0:
            if not options.nosave:
                self._save_last()
            write_settings(self.start)
            if not options.noplots:
                plot_inputs(self.start, [self.sampler.batch(number, size) for number in range(3)])
        limits = [f"{options.epochs} epochs"] * bool(options.epochs) + [
            f"{options.time} hours"
        ] * bool(options.time)
        log.info(
            "Training for %s on %s in %s, %d batches of %d %d px views to an epoch, into %s",
            " or ".join(limits), self.device, str(self.learner.dtype).removeprefix("torch."),
            self.schedule.batches_per_epoch, size, self.sampler.side, self.start.folder,
        )  # fmt: skip

    def _train(self, signals: list[int]) -> None:
        position, options, budget = self.position, self.options, self.budget
        workers = 1 if self.device.type == "cpu" else min(os.cpu_count() or 1, 8)
        workers = workers if options.workers is None else options.workers
        batches = prefetch(
            lambda number: self.sampler.batch(number, options.batch_size),
            count(position.batch),
            workers,
        )
        with (
            closing(batches),
            progress(None, "Training", total=1, bar_format="{l_bar}{bar}|{postfix}") as bar,
        ):
            while not (position.ended or signals):
                began = time.monotonic()
                rates = self.schedule.rates(position.batch, budget.progress(position.batch))
                position.losses.append(self.learner.learn(next(batches), rates, self._batch_side()))
                position.batch += 1
                if not budget.spent.validating:
                    budget.spent.one_validation = self._guess_validation(time.monotonic() - began)
                position.ended = budget.progress(position.batch) >= 1
                bar.set_postfix_str(
                    f"epoch {len(position.history)}, {tqdm.format_interval(budget.seconds_left())} left",
                    False,
                )
                bar.update(budget.spent.progress - bar.n)
                epoch_over = position.ended or position.batch % self.schedule.batches_per_epoch == 0
                if epoch_over:
                    self._end_epoch(rates)
                if not options.nosave and (
                    epoch_over or budget.elapsed() - self._saved_at > _SECONDS_BETWEEN_SAVES
                ):
                    self._save_last()

    def _batch_side(self) -> int | None:
        if not self.options.multi_scale:
            return None
        factor = np.random.default_rng([self.options.seed, self.position.batch, 2]).uniform(
            0.5, 1.5
        )
        stride = self.start.detector.stride
        return max(round(self.sampler.side * factor / stride), 2) * stride

    def _guess_validation(self, seconds_per_batch: float) -> float:
        views = (
            len(self.start.dataset.splits["val"]) * (self.sampler.imgsz / self.sampler.side) ** 2
        )
        return seconds_per_batch * views / self.options.batch_size / 3

    def _end_epoch(self, rates: Rates) -> None:
        position, options, epoch = self.position, self.options, len(self.position.history)
        terms = list(position.losses[0])
        finite = [
            losses for losses in position.losses if math.isfinite(sum(losses.values()))
        ] or position.losses
        means = {name: sum(losses[name] for losses in finite) / len(finite) for name in terms}
        row: Row = {"epoch": epoch, **{f"train/{name}_loss": means[name] for name in terms}}
        row |= dict.fromkeys([*METRICS, *(f"val/{name}_loss" for name in terms)], math.nan)
        row |= {"x/lr0": rates.biases, "x/lr1": rates.weights, "x/lr2": rates.weights}
        line = f"Epoch {epoch:>3}  " + "  ".join(f"{name} {means[name]:.4f}" for name in terms)
        if position.ended or (not options.noval and self.budget.allows_validation()):
            row |= self._validate(epoch)
            line += f"  val mAP50 {row['metrics/mAP_0.5']:.3f}  mAP50-95 {row['metrics/mAP_0.5:0.95']:.3f} (coco)"
        position.history.append(row | {"time": self.budget.elapsed()})
        position.losses = []
        write_results(self.start.folder, position.history)
        log.info(line)
        if options.save_period > 0 and epoch % options.save_period == 0:
            self._checkpoint().save(self.weights / f"epoch{epoch}.pt")

    def _validate(self, epoch: int) -> Row:
        position, began = self.position, time.monotonic()
        evaluation = self._evaluate(self.learner.average)
        scores, losses = evaluation.scores, self.learner.measure(self.val_views)
        position.confidence = scores.confidence
        if scores.fitness >= position.best_fitness:
            position.best_fitness, position.best_epoch = scores.fitness, epoch
            self._best = self._checkpoint(), evaluation
            if not self.options.nosave:  # before last.pt, which says that it exists
                self._best[0].save(self.weights / "best.pt")
        elif self.options.patience and epoch - position.best_epoch >= self.options.patience:
            log.info(
                "No gain for %d epochs, so training stops. --patience changes this.",
                epoch - position.best_epoch,
            )
            position.ended = True
        self.budget.note_validation(time.monotonic() - began)
        row = {column: getattr(scores, name) for column, name in METRICS.items()}
        return row | {f"val/{name}_loss": value for name, value in losses.items()}

    def _evaluate(self, detector: Detector) -> Evaluation:
        samples, names = self.start.dataset.splits["val"], self.start.dataset.names
        predictor = Predictor(detector, names, self.start.checkpoint.imgsz, self.device)
        found = predict_samples(
            predictor,
            samples,
            Selection(confidence=ValOptions.conf_thres, iou=ValOptions.iou_thres),
        )
        return Evaluation(zip(samples, found, strict=True), names)

    def _checkpoint(self) -> Checkpoint:
        weights = {
            name: tensor.to("cpu", copy=True).contiguous()
            for name, tensor in self.learner.average.state_dict().items()
        }
        return replace(
            self.start.checkpoint,
            weights=weights,
            confidence=self.position.confidence,
            training=None,
        )

    def _save_last(self) -> None:
        if self.options.nosave and self._best:
            self._best[0].save(self.weights / "best.pt")
        self._saved_at = self.budget.elapsed()
        state = {
            "learner": self.learner.state_dict(),
            "position": asdict(self.position),
            "spent": asdict(self.budget.spent),
            "batches_per_epoch": self.schedule.batches_per_epoch,
        }
        replace(self._checkpoint(), training=state).save(self.weights / "last.pt")

    def _finish(self) -> dict[str, Any]:
        folder, best = self.start.folder, self.weights / "best.pt"
        if self._best:
            self._best[0].save(best)
        evaluation = (
            self._best[1] if self._best else self._evaluate(load_checkpoint(best).build(best))
        )
        write_results(folder, self.position.history)
        about = {
            "model": str(best),
            "data": str(self.start.dataset.origin),
            "split": "val",
            "epochs": len(self.position.history),
            "best_epoch": self.position.best_epoch,
            "hours": self.budget.elapsed() / 3600,
        }
        metrics = report(folder, evaluation, about, plots=not self.options.noplots)
        if not self.options.noplots:
            plot_results(folder, self.position.history)
        self._checkpoint().save(self.weights / "last.pt")  # only now is there nothing to resume
        log.info("Results are in %s", folder)
        return metrics
