from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kcfs
from kcfs.cli import main
from tests.helpers import paint
from tests.runs import after_each_batch


def test_a_live_training_is_neither_resumed_nor_replaced(quick, monkeypatch):
    refusals = []

    def intrude(batch):
        if batch == 10:
            with ThreadPoolExecutor(1) as other:
                refusals.append(other.submit(kcfs.train, resume=True).exception())
                refusals.append(other.submit(kcfs.train, **quick, exist_ok=True).exception())
            assert Path("runs/train/exp/weights/best.pt").exists()

    after_each_batch(monkeypatch, intrude)
    assert kcfs.train(**quick).metrics["epochs"] == 2
    assert ["still running" in str(refusal) for refusal in refusals] == [True, True]


def test_a_live_detection_is_neither_resumed_nor_replaced(oracle, cli):
    paint(Path("a.png"))
    command = ["detect", "--weights", "any.pt", "--source", "a.png"]
    statuses = []

    def intrude():
        oracle.before_tile = lambda: None
        statuses.extend(map(main, (["detect", "--resume"], [*command, "--exist-ok"])))

    oracle.before_tile = intrude
    assert (cli(*command).err.count("still running"), statuses) == (2, [2, 2])
