"""A model for any scale, and what it makes of a known ground resolution."""

from dataclasses import replace

import numpy as np
import pytest
from rasterio.transform import Affine

import kcfs
from kcfs.data.fit_preprocessing import any_scale
from kcfs.data.sampler import CropSampler
from kcfs.io.pixels import GREY
from kcfs.structures.boxes import lengths
from tests.crops import ignored_scene, plain_recipe
from tests.scenery import UTM, objects_in, painted, write_raster

ANY_SCALE = any_scale(320, 0.5, None, None)
IN_METRES = replace(ANY_SCALE, metres=[[2, 10], [4, 60]], finest_gsd=0.125)
OBJECTS = [(0, 40, 40, 136, 88), (1, 200, 40, 264, 104), (1, 400, 200, 720, 520)]


def test_crops_show_one_object_at_every_length_and_have_no_empty_ground(tmp_path):
    sample = ignored_scene(tmp_path, (900, 900), [(400, 400, 490, 445)])
    recipe = plain_recipe(any_scale=True, on_object=1, mosaic=0, scale=0)
    batch = CropSampler([sample], recipe, ANY_SCALE, 0).batch(0, 200)
    own = lengths(batch.instances.boxes)
    assert (np.histogram(own, [16, 32, 64, 128, 250])[0] > 20).all()
    assert own.max() <= 250.01
    assert (batch.images == GREY).mean() < 0.2  # a shrunk image alone would leave over 0.25
    for box, image in zip(batch.instances.boxes, batch.instances.images, strict=True):
        x, y = ((box[:2] + box[2:]) / 2).astype(int)
        assert batch.images[image, y, x, 0] > 200


@pytest.mark.parametrize(("side", "passes"), [(128, 1), (400, 2), (1000, 3), (2000, 4)])
def test_a_pass_is_made_only_if_the_image_could_hold_its_objects(oracle, side, passes):
    oracle.scaling = ANY_SCALE
    [found] = kcfs.load("any.pt")(painted([(0, 9, 9, 117, 63)], (side, side)))
    assert found.tiling.passes == passes
    assert objects_in(found) == [(0, 9, 9, 117, 63)]


@pytest.mark.parametrize("stated", ["by the file", "by --gsd"])
def test_a_known_resolution_skips_passes_and_drops_what_is_too_small(oracle, tmp_path, stated):
    oracle.scaling = IN_METRES
    pixels = painted(OBJECTS, (1600, 800))
    if stated == "by --gsd":
        [found] = kcfs.load("any.pt", gsd=1 / 32)(pixels)
    else:
        place = UTM | {"transform": Affine(1 / 32, 0, 500_000, 0, -1 / 32, 6_650_000)}
        [found] = kcfs.load("any.pt")(write_raster(tmp_path / "a.tif", pixels, **place))
    assert objects_in(found) == [OBJECTS[0], OBJECTS[2]]  # without the tank of 2 m
    assert str(found.tiling).startswith("scaled by 0.25, from 0.031")
    assert max(map(max, oracle.tiles)) == 416
    [unknown] = kcfs.load("any.pt")(pixels)
    assert len(unknown) == 3


def test_coarse_ground_needs_no_coarser_pass(oracle):
    oracle.scaling = IN_METRES
    [found] = kcfs.load("any.pt", gsd=0.5)(painted([], (1000, 1000)))
    assert (found.tiling.scale, found.tiling.passes) == (1, 1)
