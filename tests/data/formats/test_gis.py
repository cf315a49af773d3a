import json
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import shapely
from pyproj import Transformer
from rasterio.transform import Affine

import kcfs
from kcfs.checkpoint.weights import load_checkpoint
from kcfs.data.convert import convert
from kcfs.data.load import load_dataset, open_dataset
from kcfs.data.preprocessing import fit_scaling
from kcfs.data.sampler import CropSampler
from kcfs.data.splits.history import SplitHistory
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.io.scenes import Scene
from kcfs.support.options import DataOptions
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from tests.helpers import NAMES, coco_text, errors_of, make_sample, objects_of, paint, shared, write
from tests.scenery import UTM, on_map, painted, write_layer, write_raster

OBJECTS = [
    ((x // 70 + y // 70) % 2, x, y, x + 30, y + 24)
    for x in range(10, 560, 70)
    for y in range(10, 280, 70)
]
SHAPES, CLASSES = [on_map(one[1:]) for one in OBJECTS], [NAMES[one[0]] for one in OBJECTS]


@pytest.fixture
def folder(tmp_path):
    return write_raster(tmp_path / "gis/scene.tif", painted(OBJECTS, (600, 300)), **UTM).parent


@pytest.mark.parametrize(
    ("name", "crs", "field"),
    [
        ("a.gpkg", UTM["crs"], "class"),
        ("a.shp", "EPSG:3035", "LABEL"),
        ("a.geojson", "EPSG:4326", "Class"),
    ],
)
def test_a_layer_in_any_crs_gives_the_same_boxes(folder, name, crs, field):
    move = Transformer.from_crs(UTM["crs"], crs, always_xy=True).transform
    shapes = shapely.transform([*SHAPES, on_map((900, 0, 950, 50))], move, interleaved=False)
    write_layer(folder / name, shapes, crs, **{field: [*CLASSES, "elsewhere"]})
    for data in (folder, folder / "scene.tif"):
        dataset = open_dataset(data)
        assert (dataset.names, dataset.problems) == (NAMES, [])
        assert np.array(objects_of(dataset)["scene"]) == pytest.approx(np.array(OBJECTS), abs=0.01)


def test_the_layer_and_the_field_can_be_chosen(folder, cli):
    write_layer(
        folder / "a.gpkg", SHAPES, layer="trees", kind=CLASSES, label=CLASSES, category=CLASSES
    )
    write_layer(folder / "a.gpkg", SHAPES[:1], layer="outline")
    assert "a.gpkg:trees" in cli("dataset", "--data", folder, status=2).err
    command = ("dataset", "--data", folder, "--labels", folder / "a.gpkg:trees", "--json")
    assert "--class-field category" in json.loads(cli(*command).out)["problems"][0]["message"]
    assert "Did you mean 'kind'" in cli(*command, "--class-field", "kinds", status=2).err
    assert json.loads(cli(*command, "--class-field", "kind").out)["names"] == NAMES
    assert (
        open_dataset(
            write(
                folder / "d.yaml",
                {"path": str(folder), "labels": "a.gpkg:trees", "class_field": "kind"},
            )
        ).names
        == NAMES
    )


def test_an_outline_beside_the_labels_is_not_taken_for_an_object(folder, cli):
    write_layer(folder / "trees.gpkg", SHAPES)
    write_layer(folder / "aoi.gpkg", [on_map((0, 0, 600, 300))])
    assert "aoi.gpkg and trees.gpkg lie on it" in cli("dataset", "--data", folder, status=2).err


def test_points_and_missing_classes_name_their_feature(folder):
    write_layer(folder / "a.gpkg", SHAPES[:2], label=["car", None])
    write_layer(folder / "b.gpkg", [SHAPES[0].centroid], label=["car"])
    first, second = errors_of(open_dataset(folder, labels=[folder / "a.gpkg", folder / "b.gpkg"]))
    assert "feature 2: a class needs a readable name" in first
    assert "feature 1: a Point has no area" in second


def test_the_real_rasters_have_their_labels():
    dataset = open_dataset(shared("data/geotiff"))
    assert errors_of(dataset) == []
    assert {one.path.stem: len(one.instances) for one in dataset.samples} == {
        "OSBS_029": 61,
        "australia": 1,
        "sample_geotiff": 43,
        "sample_geotiff_custom_proj": 19,
    }
    assert (
        sum((~one.instances.offcut).sum() for split in dataset.splits.values() for one in split)
        == 124
    )


def test_one_scene_is_split_by_area_and_the_cut_is_kept(folder, tmp_path):
    write_layer(folder / "a.gpkg", SHAPES, label=CLASSES)
    dataset = open_dataset(folder)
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
    write_layer(folder / "a.gpkg", SHAPES[9:25], label=CLASSES[9:25])
    options = DataOptions(data=str(folder), aoi="all")
    assert load_dataset(options).splits["train"][0].region != train.region
    history = SplitHistory().after(dataset)
    assert load_dataset(options, history).splits["train"][0].region == train.region


@pytest.mark.parametrize("hyp", ["default", "paper"])
def test_training_reads_windows_of_a_large_scene(tmp_path, monkeypatch, hyp):
    objects = [
        (0, x, y, x + 24, y + 24) for x in range(50, 5000, 170) for y in range(50, 1300, 170)
    ]
    write_raster(tmp_path / "big/a.tif", painted(objects, (5000, 1400)), **UTM)
    write_layer(tmp_path / "big/a.gpkg", [on_map(one[1:]) for one in objects])
    samples, read, sizes = open_dataset(tmp_path / "big").splits["train"], Scene.read, []
    monkeypatch.setattr(
        Scene, "read", lambda scene, size: sizes.append(scene.size) or read(scene, size=size)
    )
    recipe = replace(load_recipe(TrainOptions(hyp=hyp), YoloDetector), hsv_h=0, hsv_s=0, hsv_v=0)
    batch = CropSampler(samples, recipe, fit_scaling(samples, 640), 0).batch(0, 8)
    assert np.max(sizes) <= 1030
    assert len(batch.instances.boxes) > 8
    x, y = ((batch.instances.boxes[:, :2] + batch.instances.boxes[:, 2:]) / 2).astype(int).T
    assert (batch.images[batch.instances.images, y, x, 0] > 200).all()


@pytest.mark.parametrize(
    ("side", "box", "options", "factor"),
    [
        (1000, 50, {}, 0.64),
        (4000, 400, {}, 0.16),
        (4000, 48, {}, 0.5),
        (4000, 10, {}, 1),
        (4000, 10, {"each_fits": True}, 0.16),
        (1000, 50, {"scale": 2}, 2),
    ],
)
def test_images_shrink_only_while_their_objects_survive(side, box, options, factor):
    sample = replace(make_sample([[0, 0, box, box]], [0]), width=side, height=side)
    rule = fit_scaling([sample], 640, **options)
    assert rule.choose((side, side), None)[0] == pytest.approx([factor] * 2)
    assert rule.choose((50_000, 50_000), None)[0] == pytest.approx([factor] * 2)


@pytest.mark.parametrize(
    ("length", "crop", "factor"), [(100, 320, 1), (350, 320, 0.8), (350, 1024, 1), (900, 320, 0.6)]
)
def test_long_objects_fit_a_crop_as_far_as_small_ones_allow(length, crop, factor):
    sample = make_sample([[0, 0, 20, 20]] * 20 + [[0, 0, length, 40]], [0] * 20 + [1])
    rule = fit_scaling([replace(sample, width=4000, height=4000)], 640, crop=crop)
    assert rule.scene_scale == pytest.approx(factor)


def test_a_checkpoint_keeps_its_bands_resolution_and_split(folder, quick):
    write_layer(folder / "a.gpkg", SHAPES, kind=CLASSES)
    options = {
        "data": folder / "scene.tif",
        "labels": folder / "a.gpkg",
        "class_field": "kind",
        "bands": [3, 2, 1],
        "scale": 0.5,
        "epochs": 25,
        "noval": True,
        "noplots": False,
    }
    run = kcfs.train(**quick | options)
    assert load_checkpoint(run.weights).preprocessing.scaling.gsd == pytest.approx(1, rel=0.01)
    again = kcfs.validate(weights=run.weights, noplots=True).metrics
    assert (again["instances"], again["map50"]) == (8, run.metrics["map50"])
    assert again["map50"] > 0.5
    assert kcfs.validate(weights=run.weights, bands=[1, 2, 3], noplots=True).metrics["map50"] < 0.2


def shifted(columns):
    return UTM | {"transform": UTM["transform"] @ Affine.translation(columns, 0)}


def write_row(folder, count, step=600, first=0, pixels=None):
    """Scenes side by side, under one layer."""
    for number in range(first, count):
        own = (
            painted([*OBJECTS, (0, number, 0, number + 1, 1)], (600, 300))
            if pixels is None
            else pixels(number)
        )
        write_raster(folder / f"{number}.tif", own, **shifted(number * step))
    shapes = [
        on_map(one[1:], shifted(n * step)["transform"]) for n in range(count) for one in OBJECTS[:4]
    ]
    write_layer(folder / "labels.gpkg", shapes, label=CLASSES[:4] * count)
    return folder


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

    assert ground("train").intersection(ground("val")).area == 0
    assert len(dataset.samples) == count


def test_labels_on_nodata_are_left_out(folder):
    pixels = painted(OBJECTS, (600, 300))
    pixels[:, 280:] = 0
    write_raster(folder / "scene.tif", pixels, nodata=0, **UTM)
    write_layer(folder / "a.gpkg", SHAPES, label=CLASSES)
    dataset = open_dataset(folder)
    assert objects_of(dataset)["scene"] == OBJECTS[:16]
    assert "16 features lie on nodata" in str(dataset.problems[0])


def test_a_stray_layer_does_not_replace_coco_labels(folder, cli):
    write(folder / "a.json", coco_text({"scene": OBJECTS}).replace(".png", ".tif"))
    write_layer(folder / "outline.geojson", [on_map((0, 0, 600, 300))])
    assert "--format coco or --format gis" in cli("dataset", "--data", folder, status=2).err


def test_one_scene_ignores_the_lists_in_its_folder(folder):
    write_layer(folder / "a.gpkg", SHAPES, label=CLASSES)
    for split in ("train", "val"):
        write(folder / f"{split}.txt", paint(folder / f"other/{split}1.png").name)
    assert list(objects_of(open_dataset(folder / "scene.tif"))) == ["scene"]


def test_chips_share_one_stretch_with_the_scenes_that_follow(tmp_path, quick):
    def chip(number):
        return painted(OBJECTS, (600, 300)).astype(np.uint16) * (1 + number % 2 * 7) + number

    run = kcfs.train(
        **quick | {"data": write_row(tmp_path / "row", 20, pixels=chip), "epochs": 1},
        bands=[3, 2, 1],
    )
    model = kcfs.load(run.weights)
    assert Scene(model.preprocessing.file(tmp_path / "row/0.tif")).read().max() < 40
    assert Scene(model.preprocessing.file(tmp_path / "row/1.tif")).read().max() > 240
    tuned = kcfs.train(**quick | {"epochs": 1}, weights=run.weights)
    assert kcfs.load(tuned.weights).preprocessing.bands == [3, 2, 1]


def test_labels_saved_for_a_part_are_in_the_frame_of_its_file(folder, oracle, monkeypatch):
    write_layer(folder / "a.gpkg", SHAPES, label=CLASSES)
    history = SplitHistory().after(open_dataset(folder))
    monkeypatch.setattr("kcfs.data.splits.history.SplitHistory.from_content", lambda _: history)
    run = kcfs.validate(weights="any.pt", data=folder, scale=1, save_txt=True, noplots=True)
    corners = [
        (round((x - w / 2) * 600), round((y - h / 2) * 300))
        for _, x, y, w, h in np.loadtxt(run.folder / "labels/scene.txt")
    ]
    assert len(corners) == 8
    assert set(corners) <= {one[1:3] for one in OBJECTS}


def test_images_of_any_extent_share_one_factor_unless_each_must_fit():
    samples = [
        replace(make_sample([[0, 0, 50, 50]], [0]), width=side, height=500)
        for side in (800, 1000, 1600)
    ]
    assert fit_scaling(samples, 640).scaled((1600, 500), None) == (1024, 320)
    assert fit_scaling(samples, 640, each_fits=True).scaled((1600, 500), None) == (640, 200)


@pytest.mark.parametrize("broken", ["null", "Infinity", "NaN"])
def test_a_feature_without_a_readable_shape_is_reported(folder, broken):
    path = write_layer(folder / "a.geojson", SHAPES, label=CLASSES)
    write(path, path.read_text().replace("500020.0", broken, 1))
    dataset = open_dataset(folder)
    assert objects_of(dataset)["scene"] == OBJECTS[1:]
    assert "feature 0 has no readable shape" in str(dataset.problems[0])
