"""Starting runs, stopping them, and reading what they leave."""

import csv
from contextlib import contextmanager
from copy import deepcopy
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import kcfs
from kcfs.checkpoint.weights import load_checkpoint
from kcfs.training.step import TrainStep

RUN = Path("runs/detect/exp")


def stop_at(oracle, tile):
    tiles = count(1)

    def stop():
        if next(tiles) == tile:
            raise KeyboardInterrupt

    oracle.before_tile = stop


def detect_one(source, **options):
    return kcfs.load("any.pt", **options)(source)[0]


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def after_each_batch(monkeypatch, action):
    run, batches = TrainStep.run, count(1)

    def run_then_act(*arguments):
        losses = run(*arguments)
        action(next(batches))
        return losses

    monkeypatch.setattr(TrainStep, "run", run_then_act)


def results_of(run):
    with (run.folder / "results.csv").open() as file:
        return [
            {key: float(value) for key, value in row.items()}
            for row in csv.DictReader(file, skipinitialspace=True)
        ]


def weights_of(run):
    return load_checkpoint(run.folder / "weights/last.pt").weights


@contextmanager
def watched_losses(kind):
    """Notes each call of a detector's loss in training, with a copy of the detector at the time."""
    loss, calls = kind.loss, []

    def watched(detector, batch, settings):
        if detector.training:
            call = SimpleNamespace(detector=deepcopy(detector), batch=batch, settings=settings)
            calls.append(call)
        return loss(detector, batch, settings)

    with patch.object(kind, "loss", watched):
        yield calls
