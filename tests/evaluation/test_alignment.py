import shutil

import pytest

import kcfs
from tests.helpers import write, write_dataset, write_named


def score(folder, **options):
    return kcfs.validate(weights="any.pt", data=folder, scale=1, noplots=True, **options).metrics


def test_the_advice_for_unmatched_classes_works(tmp_path, oracle):
    folder = write_named(tmp_path / "set", ["auto", "silo"])
    with pytest.raises(kcfs.UsageError, match='--class-map "auto=car"'):
        score(folder)
    assert score(folder, class_map=["auto=car", "silo=storage tank"])["map50"] == 1


def test_a_synonym_is_used_and_printed(tmp_path, oracle, cli):
    folder = write_named(tmp_path / "set", ["car", "OilTank"])
    printed = cli("val", "--weights", "any.pt", "--data", folder, "--scale", 1, "--noplots").out
    assert "'OilTank' counts as the model's 'storage tank'" in printed
    assert score(folder)["per_class"]["storage tank"]["ap50"] == 1


def test_a_class_that_the_model_lacks_is_left_out_of_the_mean(tmp_path, oracle, cli):
    folder = write_named(tmp_path / "set", ["car", "roundabout"])
    metrics = score(folder)
    assert (metrics["map50"], metrics["unscored_classes"]) == (1, {"roundabout": 4})
    assert metrics["per_class"]["roundabout"]["ap50"] is None
    printed = cli("val", "--weights", "any.pt", "--data", folder, "--noplots").out
    assert "left out of the means: roundabout (4)" in printed


def test_saved_detections_are_matched_by_name(tmp_path, oracle, cli):
    folder = write_named(tmp_path / "set", ["car", "Oil-tank"])
    write(folder / "data.yaml", {"val": "images", "names": ["ship", "oil tank", "car"]})
    cli("detect", "--weights", "any.pt", "--source", folder / "images", "--scale", 1, "--save-conf")
    run = kcfs.validate(predictions="runs/detect/exp/labels", data=folder, noplots=True)
    assert (run.metrics["map50"], run.metrics["instances"]) == (1, 8)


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
