import json
import shutil
from html.parser import HTMLParser

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import kcfs
from tests.helpers import NAMES, paint, scenes, shared, write, write_dataset, yolo_text


def test_val_repeats_trainings_score(fitted):
    metrics = kcfs.validate(weights=fitted.weights, noplots=True, batch=3).metrics
    for key in ("protocol", "map50", "map50_95", "precision", "recall"):
        assert metrics[key] == pytest.approx(fitted.run.metrics[key], abs=1e-6)


def test_metrics_agree_with_pycocotools_on_the_users_own_file(fitted, tmp_path):
    folder = write_dataset(tmp_path / "set", scenes(12, seed=5), "coco")
    run = kcfs.validate(weights=fitted.weights, data=folder, save_json=True, noplots=True)
    for labels in (folder / "labels.json", run.folder / "ground_truth.json"):
        truth = COCO(labels)
        truth.dataset["info"] = {}
        scorer = COCOeval(truth, truth.loadRes(str(run.folder / "best_predictions.json")), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
        assert [run.metrics["map50_95"], run.metrics["map50"]] == pytest.approx(
            scorer.stats[:2], abs=1e-6
        )
    assert 0 < run.metrics["map50_95"] < 1


def test_every_format_gives_the_same_score(fitted, tmp_path):
    folders = [
        write_dataset(tmp_path / kind, scenes(6, seed=5), kind)
        for kind in ("yolo", "voc", "coco", "dota")
    ]
    runs = [
        kcfs.validate(weights=fitted.weights, data=folder, noplots=True).metrics
        for folder in folders
    ]
    assert {(run["split"], run["images"], round(run["map50_95"], 9)) for run in runs} == {
        ("all", 6, round(runs[0]["map50_95"], 9))
    }


def test_classes_are_matched_by_name(fitted, tmp_path, cli):
    folder = write_dataset(
        tmp_path / "set",
        {stem: [(1 - c, *box) for c, *box in rows] for stem, rows in fitted.labels.items()},
    )
    shutil.copytree(fitted.images, folder / "images", dirs_exist_ok=True)
    data = write(folder / "a.yaml", {"val": "images", "names": ["Storage_Tank", "car"]})
    assert (
        kcfs.validate(weights=fitted.weights, data=data, noplots=True).metrics["map50"]
        == fitted.run.metrics["map50"]
    )
    write(data, {"val": "images", "names": ["cat", "dog"]})
    assert "share no name" in cli("val", "--weights", fitted.weights, "--data", data, status=2).err
    assert (
        kcfs.validate(weights=fitted.weights, data=data, single_cls=True, noplots=True).metrics[
            "map50"
        ]
        > 0.9
    )


def test_the_saved_split_holds_after_the_dataset_moves_and_grows(quick, tmp_path):
    run = kcfs.train(**quick)
    write_dataset(moved := quick["data"].rename(tmp_path / "moved"), scenes(20))
    for task, count in (("val", 2), ("test", 1)):
        scored = kcfs.validate(
            weights=run.weights, data=moved, task=task, save_json=True, noplots=True
        )
        images = json.loads((scored.folder / "ground_truth.json").read_text())["images"]
        assert [image["file_name"] for image in images] == (
            run.folder / f"splits/{task}.txt"
        ).read_text().split()
        assert len(images) == count
    assert scored.metrics["confidence"] == run.metrics["confidence"]


@pytest.mark.parametrize("command", ["val", "detect"])
def test_saved_detections_score_like_the_model(fitted, cli, command):
    source = (
        ["--source", fitted.images, "--conf", 0.001, "--iou", 0.6]
        if command == "detect"
        else ["--noplots"]
    )
    cli(command, "--weights", fitted.weights, "--save-txt", "--save-conf", *source)
    metrics = kcfs.validate(
        predictions=f"runs/{command}/exp/labels", data=fitted.data, noplots=True
    ).metrics
    assert metrics["map50_95"] == pytest.approx(fitted.run.metrics["map50_95"], abs=1e-4)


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


def test_real_difficult_objects_are_not_counted():
    run = kcfs.validate(
        predictions=shared("expected/dota-task1"), data=shared("data/dota-sample"), noplots=True
    )
    assert run.metrics["instances"] == 730 - 27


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


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name == "src"]

    def handle_data(self, data):
        self.text += data


def test_the_review_shows_each_kind_of_mistake_and_names_stay_text(tmp_path):
    name, stem = r'<script>"$\frac$', "a&amp;b"
    right, missed, mixed = (0, 10, 10, 40, 40), (0, 60, 10, 90, 40), (1, 110, 10, 140, 40)
    paint(tmp_path / f"set/images/{stem}.png")
    write(tmp_path / f"set/labels/{stem}.txt", yolo_text([right, missed, mixed]))
    write(tmp_path / "set/classes.txt", f"{name}\n{NAMES[1]}")
    rows = yolo_text([right, (0, *mixed[1:]), (0, 10, 70, 40, 100)]).splitlines()
    write(
        tmp_path / f"found/{stem}.txt",
        "".join(f"{row} {score}\n" for row, score in zip(rows, (0.6, 0.9, 0.8), strict=True)),
    )
    page = Page(kcfs.validate(predictions="found", data="set").folder / "review.html")
    assert "script" not in page.tags
    assert [source[:11] for source in page.sources] == ["data:image/"] * (3 + 1 + 2 + 2)
    for text in (
        f"{name}, not found",
        f"{name} 0.90, labelled storage tank",
        f"{name} 0.80, no label here",
        f"{stem}.png",
    ):
        assert text in page.text
