import json

import numpy as np
import pytest
import rasterio
import shapely
from rasterio.transform import Affine

import kcfs
from kcfs.data.convert import convert
from kcfs.data.load import load_dataset, open_dataset
from kcfs.data.splits.history import SplitHistory
from kcfs.io.scenes import Scene
from kcfs.support.options import DataOptions
from tests.data.splits.terrain import grid_of_objects, ground, terrain, write_chips, write_tiles
from tests.gis import CLASSES, SHAPES, write_row
from tests.helpers import write
from tests.scenery import write_layer, write_raster


def ids(dataset, split):
    return [sample.id for sample in dataset.splits[split]]


def test_one_scene_is_split_by_area_and_the_cut_is_kept(gis_folder, tmp_path):
    write_layer(gis_folder / "a.gpkg", SHAPES, label=CLASSES)
    dataset = open_dataset(gis_folder)
    [train], [val] = dataset.splits.values()
    assert shapely.box(*train.region).intersection(shapely.box(*val.region)).area == 0
    assert (len(train.instances), len(val.instances)) == (24, 8)
    convert(dataset, "yolo", tmp_path / "copy")
    for part in (train, val, *open_dataset(tmp_path / "copy").samples):
        pixels = Scene(part.file).read()
        for (left, top, right, bottom), index in zip(
            part.instances.xyxy.round().astype(int), part.instances.classes, strict=True
        ):
            assert (pixels[top:bottom, left:right, 2 * index] == 250).all()
    write_layer(gis_folder / "a.gpkg", SHAPES[9:25], label=CLASSES[9:25])
    options = DataOptions(data=str(gis_folder), aoi="all")
    assert load_dataset(options).splits["train"][0].region != train.region
    history = SplitHistory().after(dataset)
    assert load_dataset(options, history).splits["train"][0].region == train.region


def test_a_cut_outlasts_new_scenes_and_new_overviews(tmp_path, quick):
    run = kcfs.train(**quick | {"data": write_row(tmp_path / "row", 9), "epochs": 1})
    write_row(tmp_path / "row", 10, first=9)
    with rasterio.open(tmp_path / "row/0.tif", "r+") as file:
        file.build_overviews([2])
    again = kcfs.validate(weights=run.weights, noplots=True).metrics
    assert (again["split"], again["instances"]) == ("val", run.metrics["instances"])


@pytest.mark.parametrize("count", [2, 20])
def test_overlapping_rasters_share_no_ground_between_splits(tmp_path, count):
    dataset = open_dataset(write_row(tmp_path / "row", count, step=300))

    def ground(split):
        boxes = [
            np.add(one.region or (0, 0, 600, 300), [300 * int(one.path.stem), 0] * 2)
            for one in dataset.splits[split]
        ]
        return shapely.union_all([shapely.box(*box) for box in boxes])

    assert min(ground("train").area, ground("val").area) > 0
    assert ground("train").intersection(ground("val")).area == 0
    assert len(dataset.samples) == count


@pytest.mark.parametrize(
    "pattern",
    [
        "P000{scene}__1__{x}___{y}",
        "P000{scene}__100__{x}___{y}",
        "scene{scene}_{x}_{y}_{right}_{bottom}",
    ],
)
def test_tiles_are_split_by_ground_and_those_on_the_cut_are_counted(tmp_path, cli, pattern):
    dataset = open_dataset(write_tiles(tmp_path, pattern, side=500))
    assert ground(ids(dataset, "train")).intersection(ground(ids(dataset, "val"))).area == 0
    assert [len(samples) for samples in dataset.splits.values()] == [54, 18]
    summary = json.loads(cli("dataset", "--data", tmp_path, "--json").out)
    assert summary["left_out"] == 9
    assert "(9 such images)" in summary["problems"][0]["message"]


def test_overlapping_chips_are_split_by_ground_and_empty_ones_are_background(tmp_path):
    objects = [one for one in grid_of_objects(730, 45) if not 250 < one[1] < 400 or one[2] < 200]
    corners = [(90 * column, 90 * row) for row in range(8) for column in range(8)]
    dataset = open_dataset(write_chips(tmp_path, corners, objects))
    assert ground(ids(dataset, "train")).intersection(ground(ids(dataset, "val"))).area == 0
    assert len(dataset.samples) == 64
    assert sum(not len(sample.instances.xyxy) for sample in dataset.samples) == 5
    assert len(dataset.splits["val"]) == 16
    assert len(dataset.left_out) == 8


@pytest.mark.parametrize("dates", [3, 12])
def test_dates_of_one_scene_are_cut_in_one_place(tmp_path, dates):
    dataset = open_dataset(write_chips(tmp_path, [(0, 0)] * dates, grid_of_objects(200), 200))
    assert [len(samples) for samples in dataset.splits.values()] == [dates, dates]
    assert ground(ids(dataset, "train")).intersection(ground(ids(dataset, "val"))).area == 0


def test_chips_in_a_local_crs_are_split_by_ground_too(tmp_path):
    crs = 'LOCAL_CS["site",UNIT["metre",1],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'
    pixels = terrain(0, (1250, 100))
    for number in range(24):
        place = {"crs": crs, "transform": Affine(1, 0, 50 * number, 0, -1, 100)}
        write_raster(tmp_path / f"images/{number}.tif", pixels[:, 50 * number :][:, :100], **place)
        write(tmp_path / f"labels/{number}.txt", "0 0.5 0.5 0.2 0.2\n")
    splits = open_dataset(tmp_path).splits
    train, val = ({int(one.path.stem) for one in splits[name]} for name in ("train", "val"))
    assert min(abs(a - b) for a in train for b in val) == 2
