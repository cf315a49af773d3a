"""Renaming classes, and matching a dataset's to a model's."""

import json

import pytest

import kcfs
from kcfs.data.formats.nwpu import NAMES as SHIPPED
from kcfs.data.load import open_dataset
from kcfs.evaluation.synonyms import find_synonyms
from tests.helpers import paint, scenes, write, write_dataset, yolo_text
from tests.scenery import UTM, on_map, painted, write_layer, write_raster


def write_named(folder, names):
    """DOTA labels, in which red objects bear the first name and blue ones the second."""
    write_dataset(folder, scenes(4), "dota")
    for path in folder.glob("labelTxt/*"):
        write(path, path.read_text().replace("car", names[0]).replace("storage-tank", names[1]))
    return folder


def score(folder, **options):
    return kcfs.validate(weights="any.pt", data=folder, scale=1, noplots=True, **options).metrics


def counts(cli, *arguments):
    splits = json.loads(cli("dataset", "--json", *arguments).out)["splits"].values()
    return {
        name: sum(one["instances"][name] for one in splits)
        for name in next(iter(splits))["instances"]
    }


def test_a_map_renames_merges_and_drops(tmp_path, cli):
    folder = write_named(tmp_path / "set", ["plane", "jet"])
    assert counts(cli, "--data", folder, "--class-map", "Plane=a b") == {"jet": 4, "a b": 4}
    assert counts(cli, "--data", folder, "--class-map", "jet=plane") == {"plane": 8}
    assert counts(cli, "--data", folder, "--class-map", "jet=") == {"plane": 4}
    swapped = open_dataset(folder, class_map={"jet": "plane", "plane": "jet"})
    assert swapped.names == ["plane", "jet"]
    for wrong, cause in (("plain=a", "Did you mean 'plane'"), ("plane", "old=new")):
        assert cause in cli("dataset", "--data", folder, "--class-map", wrong, status=2).err


def test_a_yaml_may_name_the_classes_that_its_map_leads_to(tmp_path, cli):
    folder = write_named(tmp_path / "set", ["plane", "jet"])
    content = {"names": ["ship", "airplane"], "class_map": {"plane": "airplane", "jet": None}}
    write(folder / "data.yaml", content | {"path": str(folder)})
    assert counts(cli, "--data", folder) == {"ship": 0, "airplane": 4}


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


@pytest.mark.parametrize(
    ("labelled", "known", "synonyms"),
    [
        (["plane", "harbor", "swimming-pool"], SHIPPED, {"plane": "airplane"}),
        (["small-vehicle", "Cars"], SHIPPED, {"small-vehicle": "vehicle", "Cars": "vehicle"}),
        (["ship", "boat"], SHIPPED, {}),
        (["truck", "vehicle"], ["car"], {}),
        (["ship"], ["boat", "car"], {"ship": "boat"}),
    ],
)
def test_synonyms_never_join_what_either_side_tells_apart(labelled, known, synonyms):
    assert find_synonyms(labelled, known) == synonyms


def test_saved_detections_are_matched_by_name(tmp_path, oracle, cli):
    folder = write_named(tmp_path / "set", ["car", "Oil-tank"])
    write(folder / "data.yaml", {"val": "images", "names": ["ship", "oil tank", "car"]})
    cli("detect", "--weights", "any.pt", "--source", folder / "images", "--scale", 1, "--save-conf")
    run = kcfs.validate(predictions="runs/detect/exp/labels", data=folder, noplots=True)
    assert (run.metrics["map50"], run.metrics["instances"]) == (1, 8)


def test_a_checkpoint_keeps_its_map(tmp_path, quick):
    run = kcfs.train(**quick | {"epochs": 1}, class_map={"storage tank": "car"})
    again = kcfs.validate(weights=run.weights, noplots=True).metrics
    assert {name: row["instances"] for name, row in again["per_class"].items()} == {"car": 4}


@pytest.mark.parametrize("kind", ["named", "listed"])
def test_the_limit_of_classes_holds(tmp_path, cli, kind):
    paint(tmp_path / "a.png")
    if kind == "named":
        write(tmp_path / "a.txt", "".join(f"0 0 9 0 9 9 0 9 id{n} 0\n" for n in range(10_001)))
    else:
        write(tmp_path / "a.txt", "0 0.5 0.5 0.1 0.1")
        write(tmp_path / "classes.txt", "\n".join(f"id{n}" for n in range(10_001)))
    assert "limit of 10,000 classes" in cli("dataset", "--data", tmp_path, status=2).err


def test_numbered_labels_beside_a_layer_need_names(tmp_path, cli):
    objects = [(1, 10, 10, 30, 30)]
    write_raster(tmp_path / "b.tif", painted(objects, (200, 120)), **UTM)
    write_layer(tmp_path / "b.geojson", [on_map(objects[0][1:])], label=["car"])
    write(paint(tmp_path / "a.png").with_suffix(".txt"), yolo_text(objects))
    assert "with classes.txt" in cli("dataset", "--data", tmp_path, status=2).err
    write(tmp_path / "classes.txt", "car\nship")
    assert counts(cli, "--data", tmp_path) == {"car": 1, "ship": 1}
