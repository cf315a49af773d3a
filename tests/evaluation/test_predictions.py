import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kcfs.data.dataset import Dataset
from kcfs.evaluation.options import ValOptions
from kcfs.evaluation.predictions import read_predictions, saved_names
from kcfs.evaluation.saving import save_detections
from kcfs.evaluation.scores import Evaluation
from kcfs.support.errors import UsageError
from tests.helpers import NAMES, make_detections, make_sample, paint, write
from tests.scenery import objects_in, painted, write_raster

RUN = Path("runs/detect/exp")
OBJECTS = [(0, 10, 10, 50, 40), (1, 100, 20, 160, 50)]
SIZE = (640, 64)


def dataset_of(*samples):
    return Dataset(Path(), Path(), "yolo", NAMES[::-1], {"val": list(samples)}, (), [])


def read_back(folder, name):
    sample = replace(make_sample([], [], name=name), width=SIZE[0], height=SIZE[1])
    return read_predictions(folder, [sample], dataset_of(sample), saved_names(folder))[0]


@pytest.mark.parametrize("stem", ["a", "classes", "Task1_car"])
@pytest.mark.parametrize("folder", ["", "labels", "labels/sub"])
def test_saved_labels_carry_their_names(oracle, cli, stem, folder):
    write_raster(Path(f"in/sub/{stem}.tif"), painted(OBJECTS, SIZE))
    cli("detect", "--weights", "any.pt", "--source", "in", "--save-conf", "--nosave")
    found = read_back(RUN / folder, f"{stem}.tif")
    assert (found.names, objects_in(found)) == (NAMES, OBJECTS)


def test_a_run_that_found_nothing_has_no_detections(oracle, cli):
    write_raster(Path("a.tif"), painted([], SIZE))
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
    write_raster(Path("a.tif"), painted(OBJECTS, SIZE))
    write(Path("names.yaml"), {"names": names})
    flags = ("--data", "names.yaml", "--save-crop", "--save-dota")
    cli("detect", "--weights", "any.pt", "--source", "a.tif", *flags)
    assert len({path.name.lower() for path in (RUN / "crops").iterdir()}) == 2
    zipfile.ZipFile(RUN / "Task2.zip").extractall("tasks")
    assert len({path.name.lower() for path in Path("tasks").glob("*.txt")}) == 2
    found = read_back(Path("tasks"), "a.tif")
    assert (found.names, objects_in(found)) == (names, OBJECTS)


@pytest.mark.parametrize("kind", ["save_conf", "save_dota"])
def test_the_parts_of_one_image_are_saved_together_and_read_apart(tmp_path, kind):
    whole = replace(make_sample([[0, 0, 9, 9]], [0]), path=paint(tmp_path / "a.png"))
    parts = [
        replace(whole, id=f"a.png {x}", region=(x, 20, x + 60, 120), width=60, height=100)
        for x in (30, 140)
    ]
    objects = [[(0, 10, 10, 30, 40)], [(1, 20, 50, 60, 100)]]
    found = [make_detections([box], [0.5], [category]) for [(category, *box)] in objects]
    evaluation = Evaluation(zip(parts, found, strict=True), NAMES)
    (tmp_path / "run").mkdir()
    save_detections(tmp_path / "run", evaluation, ValOptions(**{kind: True}))
    saved = tmp_path / "run/labels"
    if kind == "save_dota":
        zipfile.ZipFile(tmp_path / "run/Task2.zip").extractall(saved)
    else:
        rows = sorted(np.loadtxt(saved / "a.txt")[:, :5] * [1, 200, 120, 200, 120], key=min)
        assert np.allclose(rows, [[0, 50, 45, 20, 30], [1, 180, 95, 40, 50]], atol=0.01)
    read = read_predictions(saved, parts, dataset_of(*parts), saved_names(saved))
    assert list(map(objects_in, read)) == objects
