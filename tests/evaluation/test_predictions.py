import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

import kcfs
from kcfs.evaluation.predictions import read_predictions, saved_names
from kcfs.support.errors import UsageError
from tests.helpers import NAMES, dataset_of, make_sample, scenes, write, write_dataset
from tests.runs import RUN
from tests.scenery import objects_in, painted, write_plain_tiff

OBJECTS = [(0, 10, 10, 50, 40), (1, 100, 20, 160, 50)]
SIZE = (640, 64)


def read_back(folder, name):
    sample = replace(make_sample([], [], name=name), width=SIZE[0], height=SIZE[1])
    return read_predictions(folder, [sample], dataset_of(sample), saved_names(folder))[0]


@pytest.mark.parametrize("stem", ["a", "classes", "Task1_car"])
@pytest.mark.parametrize("folder", ["", "labels", "labels/sub"])
def test_saved_labels_carry_their_names(oracle, cli, stem, folder):
    write_plain_tiff(Path(f"in/sub/{stem}.tif"), painted(OBJECTS, SIZE))
    cli("detect", "--weights", "any.pt", "--source", "in", "--save-conf", "--nosave")
    found = read_back(RUN / folder, f"{stem}.tif")
    assert (found.names, objects_in(found)) == (NAMES, OBJECTS)


def test_a_run_that_found_nothing_has_no_detections(oracle, cli):
    write_plain_tiff(Path("a.tif"), painted([], SIZE))
    cli("detect", "--weights", "any.pt", "--source", "a.tif", "--save-conf", "--nosave")
    assert len(read_back(RUN, "a.tif")) == 0


def test_other_tools_name_classes_in_a_list_or_in_file_names(tmp_path):
    write(tmp_path / "yolo/a.txt", "0 0.5 0.5 0.1 0.1 0.9")
    assert saved_names(tmp_path / "yolo") is None
    write(tmp_path / "yolo/classes.txt", "ship\r\nstorage tank\r\n")
    assert saved_names(tmp_path / "yolo") == ["ship", "storage tank"]
    write(tmp_path / "yolo/more/classes.txt", "car")
    with pytest.raises(UsageError, match="classes differ"):
        saved_names(tmp_path / "yolo")
    write(tmp_path / "dota/Task1_plane.txt", "17 0.9 0 0 9 0 9 9 0 9")
    write(tmp_path / "dota/Task1_ship.txt", "")
    assert saved_names(tmp_path / "dota") == ["plane", "ship"]


@pytest.mark.parametrize(
    "names", [["a/b", "a:b"], ["Car", "car"], ["x" * 70 + "1", "x" * 70 + "2"], ["a/b", "a_b"]]
)
def test_similar_classes_keep_their_own_crops_and_task_files(oracle, cli, names):
    write_plain_tiff(Path("a.tif"), painted(OBJECTS, SIZE))
    write(Path("names.yaml"), {"names": names})
    flags = ("--data", "names.yaml", "--save-crop", "--save-dota")
    cli("detect", "--weights", "any.pt", "--source", "a.tif", *flags)
    assert len({path.name.lower() for path in (RUN / "crops").iterdir()}) == 2
    zipfile.ZipFile(RUN / "Task2.zip").extractall("tasks")
    assert len({path.name.lower() for path in Path("tasks").glob("*.txt")}) == 2
    found = read_back(Path("tasks"), "a.tif")
    assert (found.names, objects_in(found)) == (names, OBJECTS)


def test_dota_task_files_are_scored(tmp_path):
    write_dataset(tmp_path / "set", labels := scenes(4), "dota")
    rows = [
        f"{stem} 0.9 {a} {b} {c} {b} {c} {d} {a} {d}\n"
        for stem in labels
        for category, a, b, c, d in labels[stem]
        if category
    ]
    write(tmp_path / "found/Task1_storage-tank.txt", "".join(rows))
    per_class = kcfs.validate(
        predictions="found", data="set", protocol="voc07", noplots=True
    ).metrics["per_class"]
    assert {name: row["ap50"] for name, row in per_class.items()} == {"car": 0, "storage-tank": 1}


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("scene0.txt", "0 .5 .5 .1 .1", "line 1: expected"),
        ("scene0.txt", "5 .5 .5 .1 .1 .9", "out of range"),
        ("other.txt", "", "no image named"),
    ],
)
def test_bad_predictions_are_explained(cli, tmp_path, file, text, cause):
    write_dataset(tmp_path / "set", scenes(2))
    write(tmp_path / "found" / file, text)
    assert cause in cli("val", "--predictions", "found", "--data", "set", status=2).err
