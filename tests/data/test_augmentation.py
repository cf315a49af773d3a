from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kcfs.data.load import open_dataset
from kcfs.data.sampler import CropSampler
from kcfs.data.transforms import Crop, random_distortion, translation, warp
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.io.preprocessing import Scaling
from kcfs.io.scenes import Scene
from kcfs.structures.instances import Instances
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from tests.helpers import scenes, write_dataset

RECIPES = {name: load_recipe(TrainOptions(hyp=name), YoloDetector) for name in ("default", "paper")}
NO_COLOUR = {"hsv_h": 0, "hsv_s": 0, "hsv_v": 0}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return open_dataset(write_dataset(tmp_path_factory.mktemp("set"), scenes(6))).samples


@pytest.mark.parametrize("name", RECIPES)
@given(seed=st.integers(0, 10_000))
def test_boxes_stay_tight_on_their_objects(samples, name, seed):
    recipe = replace(RECIPES[name], **NO_COLOUR, min_visible=0, crop=128 * (name == "default"))
    batch = CropSampler(samples, recipe, Scaling(imgsz=200), seed).batch(0, 2)
    for position, pixels in enumerate(batch.images):
        painted = np.stack([pixels[..., 0] > 200, pixels[..., 2] > 200])
        covered = np.zeros_like(painted)
        own = batch.instances.images == position
        for box, category in zip(
            batch.instances.boxes[own].round().astype(int),
            batch.instances.classes[own],
            strict=True,
        ):
            left, top, right, bottom = box
            assert painted[
                category, top + 2 : max(bottom - 2, 0), left + 2 : max(right - 2, 0)
            ].all()
            covered[category, max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = True
        # Only slivers under 2 px may lose their label.
        thick = (
            painted[:, 2:, 2:]
            & painted[:, :-2, :-2]
            & painted[:, 1:-1, 1:-1]
            & painted[:, 2:, :-2]
            & painted[:, :-2, 2:]
        )
        assert covered[:, 1:-1, 1:-1][thick].all()


def test_flips_and_quarter_turns_are_exact_and_all_occur():
    pixels = np.zeros((10, 10, 3), np.uint8)
    pixels[1:3, 0:4] = 255
    view, seen = Crop(pixels, Instances(np.array([[0.0, 1, 4, 3]]), np.array([0]))), set()
    for seed in range(60):
        distortion = random_distortion(
            replace(RECIPES["default"], scale=0), np.random.default_rng(seed)
        )
        turned = warp(view, translation([5, 5]) @ distortion @ translation([-5, -5]), 10, 10, 0.5)
        left, top, right, bottom = box = tuple(turned.instances.boxes[0].astype(int))
        assert turned.pixels[top:bottom, left:right].sum() == turned.pixels.sum() == pixels.sum()
        seen.add(box)
    assert len(seen) == 8


def test_a_batch_depends_only_on_its_seed_and_number(samples):
    first, second, other = (
        CropSampler(samples, RECIPES["default"], Scaling(imgsz=128), seed, keep_all)
        for seed, keep_all in ((1, True), (1, False), (2, True))
    )
    first.batch(0, 4)
    assert np.array_equal(first.batch(7, 4).images, second.batch(7, 4).images)
    assert not np.array_equal(first.batch(7, 4).images, other.batch(7, 4).images)


def test_no_label_of_a_crowded_view_is_dropped(samples):
    corners = np.random.default_rng(0).uniform(0, 110, (2000, 2))
    none = np.zeros(2000, bool)
    crowded = replace(
        samples[0], boxes=np.hstack([corners, corners + 1.5]), classes=none.astype(int), crowd=none
    )
    recipe = replace(RECIPES["default"], mosaic=0, scale=0, crop=200)
    assert len(CropSampler([crowded], recipe, Scaling(imgsz=200), 0).batch(0, 1).boxes) == 2000


def test_a_large_split_is_decoded_once_per_epoch(samples, monkeypatch):
    reads = []
    monkeypatch.setattr("kcfs.data.training_images._WHOLE_BYTES", 0)
    monkeypatch.setattr("kcfs.data.training_images._PART_BYTES", 1)
    decode = Scene.read
    monkeypatch.setattr(
        Scene,
        "read",
        lambda scene, size: reads.append(scene._image.bands[0] - 4) or decode(scene, size=size),
    )
    many = [replace(samples[0], bands=(4 + number,)) for number in range(64)]  # a PNG lacks them
    sampler = CropSampler(many, replace(RECIPES["default"], crop=64), Scaling(imgsz=128), 0)
    sampler.batch(0, sampler.crops_per_epoch)
    assert sorted(reads) == list(range(64))
