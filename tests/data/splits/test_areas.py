"""Ground that nobody labelled is neither learned nor scored."""

import json

import numpy as np
import pytest
import shapely
from PIL import Image
from rasterio.transform import Affine

import kcfs
from kcfs.checkpoint.weights import load_checkpoint
from kcfs.data.load import open_dataset
from tests.helpers import shared, write, yolo_text
from tests.scenery import UTM, on_map, painted, write_layer, write_raster

SIZE = (900, 900)
OBJECTS = [(0, x, y, x + 20, y + 20) for x in range(20, 900, 60) for y in range(20, 900, 60)]
CORNER = [one for one in OBJECTS if max(one[3:]) < 300]


def write_scene(folder, labelled, objects=OBJECTS, size=SIZE):
    write_raster(folder / "scene.tif", painted(objects, size), **UTM)
    write_layer(
        folder / "boats.gpkg", [on_map(one[1:]) for one in labelled], label=["car"] * len(labelled)
    )
    return folder


def score(folder, **options):
    options = {"weights": "any.pt", "data": folder, "scale": 1, "noplots": True} | options
    return kcfs.validate(**options).metrics


def test_a_labelled_corner_is_scored_alone_and_the_whole_raster_beside_it(tmp_path, oracle, cli):
    folder = write_scene(tmp_path / "set", CORNER)
    printed = cli("val", "--weights", "any.pt", "--data", folder, "--scale", 1).out
    metrics = json.loads((tmp_path / "runs/val/exp/metrics.json").read_text())
    assert (metrics["instances"], metrics["precision"], metrics["map50"]) == (25, 1, 1)
    assert metrics["whole_raster"]["precision"] == pytest.approx(25 / 225)
    assert metrics["labelled_area"]["scene.tif"] == pytest.approx(1 / 9, abs=0.03)
    assert "confined to 9.0% of scene.tif" in printed
    picture = np.array(Image.open(tmp_path / "runs/val/exp/aoi.jpg").convert("L"))
    assert np.median(picture[100:300, 100:300]) > 1.8 * np.median(picture[700:900, 700:900])
    everywhere = score(folder, aoi="all")
    assert (everywhere["precision"], everywhere["whole_raster"]) == (pytest.approx(25 / 225), None)


def test_unlabelled_objects_between_the_labels_are_false_alarms(tmp_path, oracle):
    labelled = [one for one in CORNER if one[1:3] != (140, 140)]
    assert score(write_scene(tmp_path / "set", labelled))["precision"] == pytest.approx(24 / 25)


def test_a_stated_area_may_have_any_shape(tmp_path, oracle):
    area = shapely.Polygon([(0, 0), (700, 0), (0, 700)]).difference(shapely.box(60, 60, 180, 180))
    inside = [one for one in OBJECTS if area.contains(shapely.Point(one[1] + 10, one[2] + 10))]
    folder = write_scene(tmp_path / "set", [*inside[1:], OBJECTS[-1]])
    move = np.array(UTM["transform"])[:6].reshape(2, 3)
    layer = write_layer(
        tmp_path / "area.gpkg",
        [shapely.transform(area, lambda xy: xy @ move[:, :2].T + move[:, 2])],
    )
    metrics = score(folder, aoi=layer)
    assert (metrics["instances"], metrics["recall"]) == (len(inside) - 1, 1)
    assert metrics["precision"] == pytest.approx(1 - 1 / len(inside))


@pytest.mark.parametrize("count", [3, 6, 12, 40])
def test_sparse_objects_that_are_spread_out_leave_the_whole_raster_labelled(tmp_path, count):
    for seed in range(5):
        corners = np.random.default_rng(seed).integers(0, 880, (count, 2)).tolist()
        ships = [(0, x, y, x + 12, y + 12) for x, y in corners]
        assert not open_dataset(write_scene(tmp_path / str(seed), ships, ships)).partly_labelled


def test_label_files_never_give_an_area(tmp_path, oracle):
    write_raster(tmp_path / "set/scene.tif", painted(OBJECTS, SIZE), **UTM)
    write(tmp_path / "set/scene.txt", yolo_text(CORNER, SIZE))
    assert score(tmp_path / "set")["precision"] == pytest.approx(25 / 225)


def test_a_nodata_collar_does_not_make_labels_confined(tmp_path):
    folder = write_scene(tmp_path / "set", CORNER)
    pixels = painted(OBJECTS, SIZE)
    pixels[300:] = pixels[:, 300:] = 0
    write_raster(folder / "scene.tif", pixels, nodata=0, **UTM)
    assert not open_dataset(folder).partly_labelled


def test_of_the_real_rasters_only_one_was_labelled_in_part():
    [raster] = open_dataset(shared("data/geotiff")).partly_labelled
    assert raster.id == "sample_geotiff_custom_proj.tif"
    assert raster.labelled_area.bounds[0] > 0.6 * raster.width


def test_splits_are_cut_inside_the_area(tmp_path):
    objects = [one for one in OBJECTS if one[3] < 800 and one[4] < 300]
    dataset = open_dataset(
        write_scene(tmp_path / "set", objects, size=(12_000, 300), objects=objects)
    )
    [train], [val] = dataset.splits.values()
    assert max(train.region[2], val.region[2]) < 800
    assert len(val.instances) == pytest.approx(len(objects) / 4, abs=4)
    assert len(train.instances) + len(val.instances) == len(objects)


def test_chips_beyond_the_labelled_area_are_left_out(tmp_path):
    pixels = painted(OBJECTS, SIZE)
    for x, y in np.ndindex(6, 6):
        place = UTM | {"transform": UTM["transform"] @ Affine.translation(150 * x, 150 * y)}
        write_raster(tmp_path / f"{x}{y}.tif", pixels[150 * y :, 150 * x :][:150, :150], **place)
    ring = [
        one
        for one in OBJECTS
        if max(one[3:]) < 450 and not 130 < min(one[1:3]) <= max(one[1:3]) < 300
    ]
    write_layer(tmp_path / "boats.gpkg", [on_map(one[1:]) for one in ring])
    counts = {one.path.stem: len(one.instances) for one in open_dataset(tmp_path).samples}
    assert set(counts) == {f"{x}{y}" for x, y in np.ndindex(3, 3)}
    assert counts["11"] == 0
    assert len(open_dataset(tmp_path, aoi="all").samples) == 36
    assert len(open_dataset(tmp_path, aoi="touched").samples) == 8


def test_training_keeps_to_the_area_and_val_repeats_its_score(tmp_path, quick):
    options = {"data": write_scene(tmp_path / "set2", CORNER), "scale": 0.5, "epochs": 8}
    run = kcfs.train(**quick | options | {"noval": True})
    again = kcfs.validate(weights=run.weights, noplots=True).metrics
    assert (again["split"], again["instances"]) == ("val", 5)
    assert again["map50"] == run.metrics["map50"] > 0.5
    assert again["whole_raster"]["instances"] == 5
    assert again["whole_raster"]["precision"] < 0.1
    assert run.metrics["whole_raster"] == again["whole_raster"]
    # With more labels the area grows, and val moves on to ground that was not trained on.
    write_scene(tmp_path / "set2", [one for one in OBJECTS if max(one[3:]) < 420])
    later = kcfs.validate(weights=run.weights, noplots=True).metrics
    assert (later["split"], later["leaked_images"]) == ("unseen", 0)


def test_an_area_needs_a_georeference(quick, tmp_path, cli):
    layer = write_layer(tmp_path / "area.gpkg", [on_map((0, 0, 50, 50))])
    assert (
        "no georeference" in cli("dataset", "--data", quick["data"], "--aoi", layer, status=2).err
    )


def test_a_small_labelled_corner_does_not_enlarge_the_scene(tmp_path, quick):
    options = quick | {"data": write_scene(tmp_path / "set2", CORNER), "imgsz": None, "epochs": 1}
    assert load_checkpoint(kcfs.train(**options).weights).preprocessing.scaling.scene_scale == 1


def test_a_vast_area_covers_a_raster_whose_crs_does_not_reach_its_ends(tmp_path, oracle):
    world = write_layer(tmp_path / "area.gpkg", [shapely.box(-179, -89, 179, 89)], "EPSG:4326")
    metrics = score(write_scene(tmp_path / "set", CORNER), aoi=world)
    assert metrics["precision"] == pytest.approx(25 / 225)


def test_shrinking_a_scene_beyond_learning_stops_the_command(tmp_path, quick, cli):
    data = write_scene(tmp_path / "set2", OBJECTS)
    printed = cli("train", "--cfg", quick["cfg"], "--data", data, "--img", 64, status=2)
    assert "too small to learn" in printed.err
