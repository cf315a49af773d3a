"""A timed run spends its time. The clock is made up, so nothing here depends on the machine."""

import pytest

import kcfs
from kcfs.training import validator
from tests.helpers import scenes, write, write_dataset
from tests.runs import after_each_batch


@pytest.mark.parametrize("noval", [False, True])
@pytest.mark.parametrize("start_up", [0, 40])
def test_a_run_ends_close_to_its_time(quick, tmp_path, monkeypatch, start_up, noval):
    """A step takes 1 s, after any compiling in the first, and scoring an image takes 0.25 s."""
    clock, predict = [1.0], validator.predict_samples

    def slow_predict(predictor, samples, nms):
        clock[0] += 0.25 * len(samples)
        return predict(predictor, samples, nms)

    def tick(batch):
        clock[0] += 1 + start_up * (batch == 1)

    for module in ("budget", "train", "trainer", "validator"):
        fake = type("Clock", (), {"monotonic": lambda: clock[0]})
        monkeypatch.setattr(f"kcfs.training.{module}.time", fake)
    monkeypatch.setattr(validator, "predict_samples", slow_predict)
    after_each_batch(monkeypatch, tick)
    write_dataset(tmp_path / "big", scenes(16))
    data = write(tmp_path / "big/data.yaml", {"train": "images", "val": "images"})
    run = kcfs.train(**quick | {"data": data, "epochs": None}, time=100 / 3600, noval=noval)
    assert 97 <= clock[0] - 1 <= 101
    assert run.metrics["steps"] >= 88 - start_up
