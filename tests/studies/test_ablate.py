import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from torch import nn

import kcfs
from kcfs.nn.registry import MODULES
from kcfs.support.yamls import read_yaml, write_yaml
from tests.helpers import write, yolo_text
from tests.runs import rows_of

ODD_NAME = "=SE | 50% <b>"


@pytest.fixture
def study(quick, tmp_path):
    def make(**changes):
        content = {
            "data": str(quick["data"]),
            "seeds": 2,
            "train": {"epochs": 1, "imgsz": 64, "batch_size": 4, "device": "cpu"},
            "common": {"base": "tiny.yaml"},
            "variants": {"plain": None, ODD_NAME: {"attention": "SE", "box_loss": "giou"}},
            "paper": {"columns": ["map50", "Car"], "plain": [91.08, 80], "SSD": [78.1, None]},
        }
        write_yaml(tmp_path / "mine.yaml", content | changes)
        return tmp_path / "mine.yaml"

    return make


def finished(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/seed*/scores-*.json")}


def test_a_study_tabulates_what_val_gives_for_its_runs(study):
    folder = kcfs.ablate(study(), epochs=8)
    plain, odd = rows_of(folder / "table.csv")
    runs = sorted(folder.glob("se-*/seed*"))
    scores = [
        kcfs.validate(weights=run / "weights/last.pt", noplots=True).metrics["map50"]
        for run in runs
    ]
    assert len(set(scores)) == 2
    assert float(odd["map50"]) == pytest.approx(np.mean(scores))
    assert float(odd["map50_sd"]) == pytest.approx(np.std(scores, ddof=1))
    assert float(odd["difference"]) == pytest.approx(np.mean(scores) - float(plain["map50"]))
    assert int(odd["parameters"]) - int(plain["parameters"]) == 49
    assert (plain["paper_map50"], odd["variant"]) == ("0.9108", f"'{ODD_NAME}")
    assert [read_yaml(run / "hyp.yaml")["box_loss"] for run in runs] == ["giou"] * 2
    assert {row["steps"] for row in rows_of(folder / "runs.csv")} == {"64"}
    markdown = (folder / "table.md").read_text("utf-8")
    assert r"| =SE \| 50% \<b\> |" in markdown
    assert "| SSD | paper | 78.1 |  |" in markdown
    assert r"=SE \textbar{} 50\% " in (folder / "table.tex").read_text()
    assert (folder / "table.png").exists()


def test_a_killed_study_repeats_no_finished_run_and_ends_as_an_unbroken_one(study, tmp_path):
    path, folder = study(), tmp_path / "runs/ablate/mine"
    command = [sys.executable, "-m", "kcfs", "ablate", path, "--epochs", "3"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and len(list(folder.glob("*/seed*/results.csv"))) < 2:
            time.sleep(0.005)
        process.kill()
    before = finished(folder)
    assert (process.returncode, len(before) in (1, 2)) == (-signal.SIGKILL, True)
    kcfs.ablate(path, epochs=3)
    assert before.items() < finished(folder).items()
    assert rows_of(folder / "runs.csv") == rows_of(
        kcfs.ablate(path, epochs=3, name="whole") / "runs.csv"
    )


def test_runs_are_reused_only_for_the_same_work(study, quick):
    path = study(variants={"plain": None}, seeds=1)
    counts = [
        len(finished(kcfs.ablate(path, **options)))
        for options in ({}, {}, {"seeds": 2}, {"width": 2})
    ]
    write(quick["data"] / "labels/scene0.txt", yolo_text([(0, 10, 10, 50, 50)]))
    assert [*counts, len(finished(kcfs.ablate(path)))] == [1, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"variants": {"a": {}, "b": {"box_los": "giou"}}}, "variant 'b'. Did you mean 'box_loss'"),
        ({"variants": {"a": {}, "b": {"box_loss": "eiou"}}}, "'box_loss' is eiou: unknown"),
        ({"variants": {"a": {}, "b": {"head": [[-1, 1, "Cnov", []]]}}}, "variant 'b', layer 3"),
        ({"variants": ["a"]}, "'variants' must hold"),
        ({"variants": {"a": {}, "b": {"batch": 32}}}, "'batch' in 'b' would do nothing"),
        ({"variants": {"a": {}, "b": {"rois": 32}}}, "'rois' in 'b' would do nothing"),
        ({"common": None}, "needs a model"),
        ({"train": {"epochs": "many"}}, "mine.yaml: --epochs 'many': it must be a whole number"),
        ({"train": {"seed": 1}}, "the study sets it"),
        ({"seeds": [0, 1]}, "'seeds' is [0, 1]: it must be a whole number"),
        ({"paper": {"columns": ["map50"], "plain": [1, 2]}}, "a number for each"),
        ({"tables": {"a": {}, "b": {"data": "gone.yaml"}}}, "gone.yaml: not found"),
    ],
)
def test_a_mistake_is_found_before_any_training(cli, study, tmp_path, changes, message):
    assert message in cli("ablate", study(**changes), status=2).err
    assert not (tmp_path / "runs").exists()


def test_an_edited_block_is_trained_anew(study, monkeypatch):
    path, counts = study(variants={"own": {"attention": "Own"}}, seeds=1), []
    for forward in (lambda _, maps: maps * 2,) * 2:
        monkeypatch.setitem(MODULES, "Own", type("Own", (nn.Module,), {"forward": forward}))
        counts.append(len(finished(kcfs.ablate(path))))
    MODULES["Own"].forward = lambda _, maps: maps * 3
    assert [*counts, len(finished(kcfs.ablate(path)))] == [1, 1, 2]


def test_a_bundled_study_scales_down_to_the_demo_scenes(cli, tmp_path):
    flags = ["--data", "demo", "--width", 0.06, "--epochs", 1, "--seeds", 1, "--imgsz", 64]
    cli("ablate", "kcfs-table10", *flags, "--batch", 8)
    baseline, improved = rows_of(tmp_path / "runs/ablate/kcfs-table10/table.csv")
    assert int(baseline["parameters"]) < int(improved["parameters"]) < 200_000
    assert (improved["table"], improved["paper_map50"]) == ("demo scenes", "")
