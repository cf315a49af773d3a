"""Naming and renaming classes."""

import json

import pytest

import kcfs
from kcfs.data.load import open_dataset
from tests.data.label_files import CLEAN, read_one
from tests.helpers import coco_text, errors_of, paint, write, write_named, yolo_text
from tests.scenery import UTM, on_map, painted, write_layer, write_raster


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


def test_classes_txt_among_the_labels_names_the_classes(tmp_path):
    write(tmp_path / "labels/classes.txt", "\ufeffcafé\r\nship\r\n\r\n")
    dataset = read_one(tmp_path, "1 0.5 0.5 0.2 0.2")
    assert (dataset.names, dataset.problems) == (["café", "ship"], [])


def test_class_names_have_one_spelling(tmp_path):
    text = coco_text({"a": CLEAN})
    assert read_one(tmp_path, text.replace("car", "cafe\u0301 "), "a.json").names[0] == "caf\u00e9"
    assert (
        "readable name" in errors_of(read_one(tmp_path, text.replace('"car"', "null"), "a.json"))[0]
    )
