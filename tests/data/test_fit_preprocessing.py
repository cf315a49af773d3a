from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import kcfs
from kcfs.checkpoint.weights import load_checkpoint
from kcfs.data.fit_preprocessing import fit_scaling, require_learnable, shared_stretch
from kcfs.io.scenes import ImageFile, Scene
from tests.gis import CLASSES, OBJECTS, SHAPES, write_row
from tests.helpers import make_sample
from tests.scenery import UTM, painted, write_layer, write_raster


def image(side, *sizes):
    sample = make_sample([[0, 0, size, size] for size in sizes], [0] * len(sizes), name="a.tif")
    return replace(sample, width=side, height=side)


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


def test_a_checkpoint_keeps_its_bands_resolution_and_split(gis_folder, quick):
    write_layer(gis_folder / "a.gpkg", SHAPES, kind=CLASSES)
    options = {
        "data": gis_folder / "scene.tif",
        "labels": gis_folder / "a.gpkg",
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


def test_images_of_any_extent_share_one_factor_unless_each_must_fit():
    samples = [
        replace(make_sample([[0, 0, 50, 50]], [0]), width=side, height=500)
        for side in (800, 1000, 1600)
    ]
    assert fit_scaling(samples, 640).scaled((1600, 500), None) == (1024, 320)
    assert fit_scaling(samples, 640, each_fits=True).scaled((1600, 500), None) == (640, 200)


def test_chips_of_nodata_leave_a_shared_stretch_alone(tmp_path):
    for number in range(10):
        values = np.full((8, 8, 1), 0 if number < 3 else 1000, np.uint16)
        values[4:] *= 2
        write_raster(tmp_path / f"set/{number}.tif", values, nodata=0, **UTM)
    chips = [SimpleNamespace(file=ImageFile(path)) for path in (tmp_path / "set").iterdir()]
    assert shared_stretch(chips) == ("uint16", 1000, 2000)


@pytest.mark.parametrize("options", [{"each_fits": True}, {"scale": 0.0533}])
def test_a_scale_that_loses_most_objects_is_refused_with_one_that_works(options):
    samples = [image(12_000, 40, 40, 400)]
    with pytest.raises(kcfs.UsageError, match=r"67%.*a.tif.*from 40 to 2.1 px.*--scale 0.6 "):
        require_learnable(samples, fit_scaling(samples, 640, **options))
    require_learnable(samples, fit_scaling(samples, 640, scale=0.6))
    require_learnable(samples, fit_scaling(samples, 640))


@pytest.mark.parametrize(
    "sample", [image(2000, 8, 20, 26, 60), image(700, 3, 3)], ids=["as in VisDrone", "tiny anyway"]
)
def test_small_objects_alone_do_not_stop_a_run(sample):
    require_learnable([sample], fit_scaling([sample], 640, each_fits=True))
