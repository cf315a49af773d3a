"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from kcfs.data.loader import feed
from kcfs.data.sampler import Batch, ViewSampler
from kcfs.evaluation.context import Context
from kcfs.evaluation.protocols import usual_protocol
from kcfs.evaluation.report import report
from kcfs.evaluation.scores import Evaluation
from kcfs.nn.devices import precision
from kcfs.support import distributed
from kcfs.support.errors import Interrupted
from kcfs.support.progress import log, progress_bar
from kcfs.training import records
from kcfs.training.budget import Budget, Spending
from kcfs.training.interrupts import deferred_interrupts
from kcfs.training.schedule import Rates, Schedule
from kcfs.training.setup import Start
from kcfs.training.step import Learner
from kcfs.training.tensorboard import board
from kcfs.training.validator import Keeper

_MIN_BATCHES_PER_EPOCH = 8  # so that a handful of images gets enough updates
_SECONDS_BETWEEN_SAVES = 600  # within a long epoch


@dataclass
class Position:
    """Where a run stands."""

    batches_per_epoch: int
    batch: int = 0
    losses: list[dict[str, float]] = field(default_factory=list)  # of this epoch's batches
    history: list[records.Row] = field(default_factory=list)
    ended: bool = False


class Trainer:
    def __init__(self, start: Start, device: torch.device, started: float) -> None:
        self.start, self.options, self.device = start, start.options, device
        options, recipe, saved = start.options, start.recipe, start.checkpoint.training
        scaling, splits = start.checkpoint.scaling_rule, start.dataset.splits
        size = options.batch_size
        self.sampler = ViewSampler(
            splits["train"], recipe, scaling, options.seed, bool(options.cache)
        )
        val = ViewSampler(splits["val"], recipe, scaling, seed=0)
        self.val_batch = val.batch(0, size // distributed.world_size())
        self._val_views = val.views_per_epoch

        self.learner = Learner(
            start.detector, recipe, device, precision(device, options.noamp), options.compile
        )
        self.keeper = Keeper(start, self.learner)
        if saved:
            self.learner.load_state_dict(saved["learner"])
            self.position, spent = Position(**saved["position"]), Spending(**saved["spent"])
        else:
            batches = math.ceil(self.sampler.views_per_epoch / size)
            self.position, spent = Position(max(batches, _MIN_BATCHES_PER_EPOCH)), Spending()
        per_epoch = self.position.batches_per_epoch
        self.schedule = Schedule(recipe, size, per_epoch, options.cos_lr)
        self.budget = Budget(
            options.epochs and options.epochs * per_epoch, options.time, spent, started
        )
        self._saved_at = self.budget.elapsed()

    def run(self) -> dict[str, Any]:
        """Trains to the end of the budget, and returns the best model's `metrics.json`."""
        options, stop = self.options, None
        with deferred_interrupts() as signals:
            distributed.by_leader(self._begin)
            batches = feed(
                self.sampler, self.position.batch, options.batch_size, options.workers, self.device
            )
            logs = board(self.start.folder, len(self.position.history))
            with closing(batches), logs as log_row, progress_bar("Training") as bar:
                while not (self.position.ended or (stop := _first_signal(signals))):
                    self._step(batches, log_row)
                    left = tqdm.format_interval(self.budget.seconds_left())
                    bar.set_postfix_str(f"{left} left", refresh=False)
                    bar.update(self.budget.spent.progress - bar.n)
            if (stop := stop or _first_signal(signals)) or options.nosave:
                distributed.by_leader(self._save)
        if stop:
            raise Interrupted(
                stop, f'Stopped. To go on, train with --resume "{self.keeper.last_path}"'
            )
        evaluation, context = self.keeper.final_report()
        return distributed.by_leader(lambda: self._finish(evaluation, context))

    def _begin(self) -> None:
        options, size = self.options, self.options.batch_size
        if self.position.batch == 0:
            if not options.nosave:
                self._save()
            records.write_settings(self.start)
            if not options.noplots:
                records.plot_inputs(self.start, [self.sampler.batch(n, size) for n in range(3)])
        limits = {"epochs": options.epochs, "hours": options.time}
        length = " or ".join(f"{limit:g} {unit}" for unit, limit in limits.items() if limit)
        dtype = str(self.learner.dtype).removeprefix("torch.")
        log.info(
            "Training for %s on %s in %s, into %s",
            length,
            self.device,
            dtype,
            self.start.folder,
        )
        log.info(
            "An epoch is %d batches of %d views of %d px",
            self.position.batches_per_epoch,
            size,
            self.sampler.side,
        )

    def _step(self, batches: Iterator[Batch], log_row: Callable[[records.Row], None]) -> None:
        position, budget, began = self.position, self.budget, time.monotonic()
        rates = self.schedule.rates(position.batch, self._progress())
        position.losses.append(self.learner.learn(next(batches), rates, self._batch_side()))
        position.batch += 1
        if not budget.spent.validating:
            budget.spent.one_validation = (time.monotonic() - began) * self._batches_in_validation()
        position.ended = self._progress() >= 1
        if epoch_over := position.ended or position.batch % position.batches_per_epoch == 0:
            self._end_epoch(rates)
            log_row(position.history[-1])
        overdue = budget.elapsed() - self._saved_at > _SECONDS_BETWEEN_SAVES
        if (epoch_over or overdue) and not self.options.nosave and distributed.is_leader():
            self._save()
        if epoch_over and distributed.is_leader():
            records.write_results(self.start.folder, position.history)

    def _progress(self) -> float:
        """Clocks differ, so all ranks follow the leader's."""
        return distributed.by_leader(lambda: self.budget.progress(self.position.batch))

    def _batch_side(self) -> int | None:
        if not self.options.multi_scale:
            return None
        rng = np.random.default_rng([self.options.seed, self.position.batch, 2])
        return self.start.detector.nearest_side(self.sampler.side * rng.uniform(0.5, 1.5))

    def _batches_in_validation(self) -> float:
        """A first guess at its cost: a forward pass is about a third of a training step."""
        return self._val_views / self.options.batch_size / 3

    def _end_epoch(self, rates: Rates) -> None:
        position, options, epoch = self.position, self.options, len(self.position.history)
        row = records.epoch_row(epoch, position.losses, rates)
        if position.ended or (
            not options.noval and distributed.by_leader(self.budget.allows_validation)
        ):
            began = time.monotonic()
            row |= records.validation_cells(
                self.keeper.validate(epoch, position.ended), self.learner.measure(self.val_batch)
            )
            self.budget.note_validation(time.monotonic() - began)
            if options.patience and epoch - self.keeper.standing.best_epoch >= options.patience:
                log.info("No gain within --patience %d, so training stops.", options.patience)
                position.ended = True
        position.history.append(row | {"time": self.budget.elapsed()})
        position.losses = []
        if not distributed.is_leader():
            return
        log.info(records.describe_row(row, usual_protocol(self.start.detector.oriented)))
        if options.save_period > 0 and epoch % options.save_period == 0:
            self.keeper.save_epoch(epoch)

    def _save(self) -> None:
        self._saved_at = self.budget.elapsed()
        self.keeper.save(
            {
                "learner": self.learner.state_dict(),
                "position": asdict(self.position),
                "spent": asdict(self.budget.spent),
            }
        )

    def _finish(self, evaluation: Evaluation, context: Context) -> dict[str, Any]:
        folder, history = self.start.folder, self.position.history
        about = {
            "model": str(self.keeper.best_path),
            "data": str(self.start.dataset.origin),
            "split": "val",
            "epochs": len(history),
            "steps": self.position.batch,
            "best_epoch": self.keeper.standing.best_epoch,
            "hours": self.budget.elapsed() / 3600,
        }
        records.write_results(folder, history)  # it may have been in use until now
        metrics = report(folder, evaluation, about, not self.options.noplots, context)
        if not self.options.noplots:
            records.plot_results(folder, history)
        self.keeper.save(None)
        log.info("Results are in %s", folder)
        return metrics


def _first_signal(received: list[int]) -> int | None:
    """A signal to any rank stops them all."""
    return next((numbers[0] for numbers in distributed.gather(received) if numbers), None)
