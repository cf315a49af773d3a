"""What an earlier release stored opens, scores and resumes as it did."""

import json
import shutil

import pytest
import torch

import kcfs
from kcfs.checkpoint.weights import load_checkpoint
from tests.helpers import ROOT, write
from tests.networks import TINY_DENSE

STORED = ROOT / "tests/fixtures/format1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


def data_of(name):
    return STORED / ("scene" if "mapped" in name else "photos")


def assert_scores(metrics, expected):
    for key in ("split", "images", "instances"):
        assert metrics[key] == expected[key]
    assert metrics["map50_95"] == pytest.approx(expected["map50_95"], abs=0.005)
    assert metrics["map50"] == pytest.approx(expected["map50"], abs=0.005)


@pytest.mark.parametrize("name", [name for name in EXPECTED if "unfinished" not in name])
def test_checkpoints_and_exports_score_as_they_did(name):
    run = kcfs.validate(weights=STORED / name, data=data_of(name), noamp=True, noplots=True)
    assert_scores(run.metrics, EXPECTED[name])


@pytest.mark.parametrize("name", ["unfinished", "unfinished-mapped"])
def test_an_unfinished_run_ends_as_the_unbroken_one_did(name, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / "run")
    run = kcfs.train(resume=folder, data=data_of(name))
    assert run.metrics["steps"] == EXPECTED[name]["steps"]
    last_row = (folder / "results.csv").read_text().splitlines()[-1].split(",")
    assert list(map(float, last_row[1:4])) == pytest.approx(EXPECTED[name]["last_losses"], rel=0.01)
    assert run.metrics["instances"] == EXPECTED[name]["instances"]
    assert run.metrics["map50"] == pytest.approx(EXPECTED[name]["map50"], abs=0.05)
    again = kcfs.validate(weights=folder / "weights/last.pt", noplots=True).metrics
    assert (again["split"], again["instances"]) == ("val", run.metrics["instances"])


@pytest.mark.parametrize("name", ["upright.pt", "mapped.pt"])
def test_what_an_old_checkpoint_learned_stays_out_of_val(name):
    options = {"epochs": 1, "batch_size": 2, "noplots": True, "device": "cpu", "aoi": "all"}
    tuned = kcfs.train(weights=STORED / name, data=data_of(name), **options)
    assert tuned.metrics["leaked_images"] == 0
    unfinished = STORED / ("unfinished-mapped" if "mapped" in name else "unfinished")
    assert (tuned.folder / "splits/val.txt").read_text() == (
        unfinished / "splits/val.txt"
    ).read_text()
    old, new = load_checkpoint(STORED / name), load_checkpoint(tuned.weights)
    assert set(old.history["splits"]["train"]) <= set(new.history["splits"]["train"])


def test_a_dense_run_of_format_2_gets_the_recipe_that_it_had(quick, tmp_path):
    run = kcfs.train(**quick | {"cfg": write(tmp_path / "dense.yaml", TINY_DENSE), "epochs": 1})
    today = load_checkpoint(run.weights)
    content = torch.load(run.weights) | {"kcfs_format": 2}
    del content["options"]["boxes"], content["scaling"]["metres"], content["scaling"]["finest_gsd"]
    added = ("any_scale", "variety", "unlabelled_score")
    for key in (*added, "sensor", "haze", "blur", "noise", "jpeg"):
        del content["recipe"][key]
    torch.save(content, tmp_path / "old.pt")
    old = load_checkpoint(tmp_path / "old.pt")
    assert (old.options, old.preprocessing) == (today.options, today.preprocessing)
    assert old.recipe.keys() == today.recipe.keys()
    assert [old.recipe[key] for key in added] == [0, 0, 1]


def test_a_split_that_an_old_run_drew_across_folders_still_holds(tmp_path):
    for number, image in enumerate(sorted((STORED / "photos/images").iterdir())):
        folder = tmp_path / "set" / ("Site-DET-val" if number % 2 else "Site-DET-train")
        for file in (image, STORED / "photos/labelTxt" / f"{image.stem}.txt"):
            (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder / file.parent.name)
    run = kcfs.validate(weights=STORED / "upright.pt", data="set", noamp=True, noplots=True)
    assert_scores(run.metrics, EXPECTED["upright.pt"])
