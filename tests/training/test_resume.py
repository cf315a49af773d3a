import os
import random
import signal
import subprocess
import sys
import time

import pytest
import torch

import kcfs
from kcfs.checkpoint.weights import load_checkpoint
from tests.helpers import ROOT, write
from tests.runs import after_each_batch

LAST = "runs/train/exp/weights/last.pt"


def assert_same_weights(first, second):
    for name in ("last.pt", "best.pt"):
        ours, theirs = (
            load_checkpoint(run.folder / "weights" / name).weights for run in (first, second)
        )
        assert all(torch.equal(ours[key], theirs[key]) for key in ours)


@pytest.mark.parametrize(("hyp", "number"), [("default", signal.SIGINT), ("paper", signal.SIGTERM)])
def test_a_signal_leaves_a_run_that_resumes_exactly(quick, monkeypatch, cli, hyp, number):
    options = quick | {"epochs": 4, "hyp": hyp}
    unbroken = kcfs.train(**options, name="unbroken")
    after_each_batch(monkeypatch, lambda batch: batch in (13, 16) and signal.raise_signal(number))
    with pytest.raises(KeyboardInterrupt):
        kcfs.train(**options)
    assert "--epochs cannot change" in cli("train", "--resume", "--epochs", 9, status=2).err
    assert "--resume" in cli("train", "--resume", status=128 + number).err
    resumed = kcfs.train(resume=True)
    assert_same_weights(unbroken, resumed)
    tables = [(run.folder / "results.csv").read_text().splitlines() for run in (unbroken, resumed)]
    assert [row[:-20] for row in tables[0]] == [row[:-20] for row in tables[1]]  # all but the time
    assert "has finished" in cli("train", "--resume", LAST).out


def test_a_timed_run_keeps_what_is_left_of_its_budget(quick, monkeypatch):
    clock = [1.0]

    def tick(batch):
        clock[0] += 60
        if batch == 20:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    after_each_batch(monkeypatch, tick)
    with pytest.raises(KeyboardInterrupt):
        kcfs.train(**quick | {"epochs": None}, time=1, workers=0)
    clock[0] = resumed_at = 1e6
    assert kcfs.train(resume=LAST).metrics["hours"] == pytest.approx(1)
    assert clock[0] - resumed_at == 40 * 60


def test_changed_classes_do_not_resume(quick, monkeypatch, cli):
    after_each_batch(monkeypatch, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        kcfs.train(**quick)
    write(quick["data"] / "classes.txt", "car\nship")
    assert "classes have changed" in cli("train", "--resume", status=2).err


def test_ten_kills_at_random_moments_end_with_the_same_weights(quick, tmp_path):
    options, rng = quick | {"epochs": 60}, random.Random(0)
    unbroken = kcfs.train(**options, name="unbroken")
    flags = [
        f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}")
        for key, value in options.items()
    ]
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    for attempt in range(10):
        command = [sys.executable, ROOT / "train.py", *(["--resume", LAST] if attempt else flags)]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=environment
        ) as process:
            # An epoch's line comes just before its checkpoint is written.
            assert any(line.startswith("Epoch") for line in process.stdout)
            time.sleep(rng.uniform(0, 0.5) ** 2)
            process.kill()
        assert load_checkpoint(tmp_path / LAST).training
    assert_same_weights(unbroken, kcfs.train(resume=LAST))
