from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import binary_erosion

from kcfs.data.demo import demo_dataset
from kcfs.data.load import open_dataset
from kcfs.data.sampler import CropSampler
from kcfs.detectors.orcnn.detector import OrientedRCNNDetector
from kcfs.io.preprocessing import Scaling
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from tests.crops import RECIPES, plain_recipe
from tests.helpers import paint, write
from tests.polygons import best_ious, patches, quad, write_oriented_dataset

NO_COLOUR = {"hsv_h": 0, "hsv_s": 0, "hsv_v": 0}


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


@pytest.mark.parametrize("mosaic", [0, 1])
def test_crops_keep_boxes_on_their_objects_at_any_angle(tmp_path, mosaic):
    samples = open_dataset(write_oriented_dataset(tmp_path, 4)[0]).with_boxes(True).samples
    recipe = plain_recipe(oriented=True, mosaic=mosaic, scale=0, min_visible=0)
    batch = CropSampler(samples, recipe, Scaling(imgsz=192), 0).batch(0, 16)
    whole_areas = (72 * 28, 48 * 48)  # as they were painted, at twice the size
    ious = []
    for image, category in np.ndindex(16, 2):
        labels = batch.instances[batch.instances.images == image]
        shapes = shapely.polygons(labels.boxes[labels.classes == category])
        mask = batch.images[image, ..., 2 * category].T > 160
        painted, thick = (
            np.argwhere(one) + 0.5 for one in (mask, binary_erosion(mask, iterations=2))
        )
        # No object lacks a label of its class, except for slivers,
        assert shapely.contains_xy(shapely.union_all(shapes).buffer(1), thick).all()
        rectangles = [quad(*rbox) for own, rbox in patches(batch.images[image]) if own == category]
        for shape in shapes:
            # and each label lies on one. The least that a cut leaves in its box is a triangle.
            assert shapely.contains_xy(shape.buffer(1), painted).sum() > 0.45 * shape.area - 10
            if shape.area == pytest.approx(whole_areas[category]):
                as_painted = shape.buffer(1, join_style="mitre")  # OpenCV fills the outline too
                ious += best_ious([as_painted.exterior.coords], rectangles)
    assert len(ious) >= 16
    assert min(ious) > 0.9
    # Flips and quarter turns of the four bars alone would give eight angles in 90°.
    edges = np.diff(batch.instances.boxes[batch.instances.classes == 0, :2], axis=1)[:, 0]
    assert len(set((np.degrees(np.arctan2(*edges.T)) % 90).round(3))) > 8


def test_round_objects_keep_upright_boxes_in_turned_crops():
    samples = open_dataset(demo_dataset(oriented=True)).with_boxes(True).samples
    batch = CropSampler(
        samples, load_recipe(TrainOptions(), OrientedRCNNDetector), Scaling(), 0
    ).batch(0, 8)
    level = np.abs(batch.instances.boxes[:, 0] - batch.instances.boxes[:, 1]).min(axis=1) < 1e-6
    assert set(batch.instances.classes) == {0, 1, 2}
    assert level.tolist() == (batch.instances.classes == 2).tolist()


def test_a_crop_on_an_object_holds_it_whole_at_any_angle(tmp_path):
    corners = quad(400, 400, 40, 16, 0.3)
    paint(tmp_path / "images/a.png", size=(800, 800))
    write(tmp_path / "labels/a.txt", "0 " + " ".join(map(str, corners.flatten() / 800)))
    data = write(tmp_path / "data.yaml", {"train": "images", "val": "images"})
    recipe = replace(
        load_recipe(TrainOptions(), OrientedRCNNDetector), on_object=1, mosaic=0, scale=0, crop=128
    )
    batch = CropSampler(open_dataset(data).samples, recipe, Scaling(imgsz=800), 0).batch(0, 32)
    assert shapely.area(shapely.polygons(batch.instances.boxes)).tolist() == pytest.approx(
        [640] * 32
    )
