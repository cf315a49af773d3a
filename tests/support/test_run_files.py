from pathlib import Path

import pytest

import kcfs
from kcfs.evaluation.options import ValOptions
from kcfs.support.run_files import RunFiles
from kcfs.support.runs import make_run_folder
from tests.helpers import paint, scenes, write, write_dataset
from tests.runs import RUN, after_each_batch
from tests.scenery import UTM, on_map, painted, write_layer, write_raster

DETECT = ("detect", "--weights", "any.pt", "--exist-ok", "--source")
EVERYTHING = ("--save-conf", "--save-crop", "--save-csv", "--save-dota")


def visible(folder):
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return {name for name in names if not name.startswith(".") and "/." not in name}


@pytest.fixture
def sources():
    write_raster(Path("old/sub/a.tif"), painted([(0, 5, 5, 50, 50)], (640, 64)), **UTM)
    paint(Path("old/b.png"), [(1, 5, 5, 50, 50)])
    paint(Path("new/c.png"))


@pytest.mark.parametrize("listed", [True, False])
def test_detect_removes_its_own_outputs_and_no_others(oracle, cli, sources, listed):
    cli(*DETECT, "old", *EVERYTHING)
    if not listed:  # as version 0.1 left its folders
        (RUN / ".kcfs-detect.jsonl").unlink()
        (RUN / "labels/.classes.json").unlink()
        write(RUN / ".kcfs-run", "")
    write(RUN / "crops/notes.txt", "mine")
    paint(RUN / "mine.jpg")
    paint(RUN / "mine.png")
    write_layer(RUN / "sub/mine.gpkg", [on_map((0, 0, 9, 9))])
    before = visible(RUN)
    cli(*DETECT, "new", "--classes", "boat", status=2)
    assert visible(RUN) == before
    cli(*DETECT, "new")
    assert visible(RUN) == {"c.png", "crops/notes.txt", "mine.jpg", "mine.png", "sub/mine.gpkg"}
    assert not (RUN / "labels").exists()


def test_a_folder_that_was_no_run_keeps_all_that_it_held(oracle, cli, sources):
    own = {"predictions.csv", "labels/c.txt", "crops/car/x_1.jpg"}
    for name in own:
        write(RUN / name, "mine")
    for _ in range(2):
        cli(*DETECT, "new", "--save-txt", "--nosave")
    assert visible(RUN) == own


def test_training_keeps_the_earlier_run_until_it_has_finished(quick, monkeypatch):
    folder = kcfs.train(**quick, save_period=1).folder
    best = (folder / "weights/best.pt").read_bytes()
    for name in ("PR_curve.png", "weights/epoch1-mine.pt", "weights/best.onnx"):
        write(folder / name, "x")
    with pytest.raises(kcfs.UsageError):
        kcfs.train(**quick, exist_ok=True, hyp="missing.yaml")
    assert (folder / "weights/best.pt").read_bytes() == best

    with monkeypatch.context() as patch:
        after_each_batch(patch, lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            kcfs.train(**quick, exist_ok=True, weights=folder / "weights/epoch1.pt")
    kept = {"last.pt", "epoch1.pt", "epoch1-mine.pt", "best.onnx"}
    assert visible(folder / "weights") == kept
    assert not visible(folder) & {"metrics.json", "results.csv", "PR_curve.png"}
    assert len(list(folder.glob("events.*"))) <= 1
    assert (folder / ".previous-train/weights/best.pt").read_bytes() == best
    kcfs.train(resume=True)
    assert not (folder / ".previous-train").exists()


@pytest.mark.parametrize("listed", [True, False])
def test_val_in_a_trainings_folder_removes_only_its_own(listed):
    folder = make_run_folder("runs", "exp", False)
    if not listed:
        write(folder / ".kcfs-run", "")
    trained = {"weights/best.pt", "weights/last.pt", "results.csv", "PR_curve.png", "opt.yaml"}
    for name in trained:
        write(folder / name, "trained")
    files = RunFiles(folder, "val")
    files.clear(ValOptions())
    files.note([write(folder / "labels/a.txt", "found")])
    write(folder / "ground_truth.json", "{}")
    for given in (folder, folder / "labels"):
        files.clear(ValOptions(predictions=str(given)))
        assert visible(folder) == trained | {"labels/a.txt"}
    files.clear(ValOptions())
    assert visible(folder) == trained


def test_val_and_dataset_leave_nothing_of_an_earlier_run(oracle, cli):
    data = ("--data", write_dataset(Path("set"), scenes(3)), "--exist-ok")
    cli("val", "--weights", "any.pt", *data, "--save-conf", "--save-json")
    assert {"labels/scene0.txt", "review.html"} < visible(Path("runs/val/exp"))
    scoring_them = ("--predictions", "runs/val/exp", "--save-txt")
    assert "would overwrite" in cli("val", *data, *scoring_them, status=2).err
    cli("val", "--weights", "any.pt", *data, "--noplots")
    assert visible(Path("runs/val/exp")) == {"metrics.json", "opt.yaml"}

    cli("dataset", *data)
    write(Path("runs/dataset/exp/aoi.jpg"), "of an earlier dataset")
    write(Path("runs/dataset/exp/notes.txt"), "the user's")
    cli("dataset", *data)
    assert visible(Path("runs/dataset/exp")) == {"labels.jpg", "samples.jpg", "notes.txt"}
