import zipfile
from dataclasses import replace

import numpy as np
import pytest

import kcfs
from kcfs.data.load import open_dataset
from kcfs.data.splits.history import SplitHistory
from kcfs.evaluation.options import ValOptions
from kcfs.evaluation.predictions import read_predictions, saved_names
from kcfs.evaluation.saving import require_separate_labels, save_detections
from kcfs.evaluation.scores import Evaluation
from tests.gis import CLASSES, OBJECTS, SHAPES
from tests.helpers import NAMES, dataset_of, make_detections, make_sample, paint
from tests.scenery import objects_in, write_layer


def test_labels_saved_for_a_part_are_in_the_frame_of_its_file(gis_folder, oracle, monkeypatch):
    write_layer(gis_folder / "a.gpkg", SHAPES, label=CLASSES)
    history = SplitHistory().after(open_dataset(gis_folder))
    monkeypatch.setattr("kcfs.data.splits.history.SplitHistory.from_content", lambda _: history)
    run = kcfs.validate(weights="any.pt", data=gis_folder, scale=1, save_txt=True, noplots=True)
    corners = [
        (round((x - w / 2) * 600), round((y - h / 2) * 300))
        for _, x, y, w, h in np.loadtxt(run.folder / "labels/scene.txt")
    ]
    assert len(corners) == 8
    assert set(corners) <= {one[1:3] for one in OBJECTS}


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


def test_scored_labels_are_not_overwritten():
    options = ValOptions(predictions="runs/val/exp/labels", exist_ok=True, save_txt=True)
    with pytest.raises(kcfs.UsageError, match="would overwrite"):
        require_separate_labels(options)
