import torch

import kcfs
from kcfs.training.step import TrainStep


def test_validation_follows_training_into_32_bits(quick, monkeypatch):
    def overflowing(step, *arguments):
        step.amp.overflowed = True
        return run(step, *arguments)

    run, used = TrainStep.run, []
    monkeypatch.setattr(TrainStep, "run", overflowing)
    monkeypatch.setattr(
        "kcfs.inference.backends.pytorch.precision",
        lambda _, noamp: used.append(noamp) or torch.float32,
    )
    kcfs.train(**quick)
    assert used
    assert all(used)
