"""Made splits share nothing, and a user's own leaks are counted."""

import json
import re
import shutil

import pytest
from PIL import ImageEnhance

import kcfs
from kcfs.data.load import open_dataset
from tests.data.splits.terrain import photo, save_labelled
from tests.helpers import scenes, shared, write, write_dataset, yolo_text


def test_tiles_at_another_scale_show_the_same_ground(tmp_path):
    for split, name in (("train", "P1__1__400___400"), ("val", "P1__0.5__150___150")):
        save_labelled(tmp_path / split, name, *photo(len(split)))
    save_labelled(tmp_path / "val", "P1__0.5__0___0", *photo(0))
    [problem] = open_dataset(tmp_path).problems
    assert problem.detail.path.stem == "P1__0.5__150___150"


def test_without_a_clean_val_training_goes_on_and_the_score_is_marked(tmp_path, quick):
    image, objects = photo(0)
    for number in range(6):
        save_labelled(
            tmp_path / "one", f"frame{number}", image.rotate(0, translate=(number % 2, 0)), objects
        )
    run = kcfs.train(**quick | {"data": tmp_path / "one", "epochs": 1})
    assert run.metrics["leaked_images"] == run.metrics["images"] == 1
    assert run.metrics["without_leaked"] is None
    assert kcfs.validate(weights=run.weights, noplots=True).metrics["leaked_images"] == 1


def test_a_leaking_split_is_kept_and_scored_without_the_leak_too(tmp_path, cli):
    for number in range(4):
        save_labelled(tmp_path / "set/train", f"t{number}", *photo(number))
        image, objects = photo(number + 3)
        save_labelled(
            tmp_path / "set/val", f"v{number}", ImageEnhance.Brightness(image).enhance(0.8), objects
        )
        if number < 2:  # only the copy and one other image are detected
            write(tmp_path / f"found/v{number}.txt", yolo_text(objects, image.size)[:-1] + " 0.9")
    printed = cli("val", "--predictions", "found", "--data", "set", "--protocol", "voc12").out
    metrics = json.loads((tmp_path / "runs/val/exp/metrics.json").read_text())
    assert (metrics["images"], metrics["map50"], metrics["leaked_images"]) == (4, 0.5, 1)
    assert metrics["without_leaked"]["map50"] == pytest.approx(1 / 3)
    assert re.search(r"1 of the 4 images.*mAP50 is 0\.333", printed)
    assert "Without them" in (tmp_path / "runs/val/exp/review.html").read_text()


def test_an_image_counts_once_in_a_split(tmp_path):
    write_dataset(tmp_path / "train", scenes(3))
    write_dataset(tmp_path / "val/all", {f"v{k}": v for k, v in scenes(2).items()})
    shutil.copytree(tmp_path / "val/all", tmp_path / "val/subset")
    assert [len(samples) for samples in open_dataset(tmp_path).splits.values()] == [3, 2]


def test_nested_test_subsets_count_once():
    assert len(open_dataset(shared("cases/nested-test-subsets/data")).splits["test"]) == 3


def test_a_leak_in_the_users_own_split_names_both_files(tmp_path):
    write_dataset(tmp_path, scenes(3))
    shutil.copy(tmp_path / "images/scene0.png", tmp_path / "images/scene2.png")
    write(tmp_path / "train.txt", "images/scene0.png\nimages/scene1.png")
    write(tmp_path / "val.txt", "./images/scene2.png")
    (problem,) = open_dataset(tmp_path).problems
    assert all(part in str(problem) for part in ("scene0.png", "scene2.png", "too high"))
