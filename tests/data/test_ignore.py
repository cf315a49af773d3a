"""Nothing is learned as background where nobody labelled, in crowds, or on cut objects."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely

from kcfs.data.sampler import CropSampler
from kcfs.structures.boxes import corners
from tests.crops import AS_IT_IS, BLUE, RED, ignored_scene, plain_recipe

GROUND = shapely.Polygon([(20, 30), (380, 10), (300, 290), (40, 250)]).difference(
    shapely.box(120, 100, 200, 160)
)


def coloured(batch, band, least=128):
    pixels = batch.images.astype(int)
    return pixels[..., band] - pixels[..., 1] > least  # so that grey padding is not


def grown(masks, reach):
    kernel = np.ones((2 * reach + 1,) * 2, np.uint8)
    return np.stack([cv2.dilate(mask.astype(np.uint8), kernel) for mask in masks]) > 0


def under_labels(batch):
    masks = np.zeros(batch.images.shape[:3], np.uint8)
    for image, quad in zip(batch.instances.images, corners(batch.instances.boxes), strict=True):
        cv2.fillPoly(masks[image], [quad.round().astype(np.int32)], 1)
    return masks


@pytest.mark.parametrize(
    "settings",
    [
        plain_recipe(crop=96),
        plain_recipe(crop=96, degrees=180, shear=10, perspective=0.0005, mixup=0.5),
        plain_recipe("paper"),  # which tiles the raster
    ],
    ids=["crops", "turned and blended", "whole images"],
)
def test_the_mask_lies_on_unlabelled_ground_and_crowds(tmp_path, settings):
    crowds = [(220, 60, 280, 120), (250, 90, 300, 150)]
    sample = ignored_scene(tmp_path, (400, 300), [(60, 60, 90, 80)], crowds, GROUND)
    batch = CropSampler([sample], replace(settings, ignore_cut=False), AS_IT_IS, 0).batch(0, 32)
    inner = (slice(None), slice(4, -4), slice(4, -4))
    blue = coloured(batch, BLUE, least=60)
    assert blue.mean() > 0.05
    assert (blue & ~grown(batch.ignored, 1)).sum() < 0.001 * blue.sum()
    assert (batch.ignored & ~grown(blue, 3))[inner].sum() < 0.005 * blue.sum()


@pytest.mark.parametrize("oriented", [False, True])
@pytest.mark.parametrize("crop", [96, 0])
def test_each_object_in_a_crop_is_labelled_or_ignored(tmp_path, crop, oriented):
    boxes = [(x, y, x + 36, y + 24) for x in range(10, 560, 61) for y in range(10, 370, 47)]
    sample = ignored_scene(tmp_path, (600, 400), boxes, oriented=oriented)
    settings = plain_recipe(oriented=oriented, crop=crop, min_visible=0.6)
    batch, plain = (
        CropSampler([sample], replace(settings, ignore_cut=flag), AS_IT_IS, 0).batch(0, 16)
        for flag in (True, False)
    )
    unlabelled = coloured(batch, RED) & ~grown(under_labels(batch), 2)
    assert unlabelled.sum() > 1000
    assert grown(batch.ignored, 1)[unlabelled].mean() > 0.999
    assert batch.ignored.sum() < 2 * unlabelled.sum()
    assert plain.ignored is None
    assert np.array_equal(plain.images, batch.images)
    assert np.array_equal(plain.instances.boxes, batch.instances.boxes)


@pytest.mark.parametrize("crop", [64, 0])
def test_crops_and_epochs_come_from_labelled_ground(tmp_path, crop):
    plots = shapely.box(50, 50, 306, 306).union(shapely.box(1500, 300, 1756, 556))
    sample = ignored_scene(tmp_path, (1800, 600), [(100, 100, 130, 120)], labelled=plots)
    sampler = CropSampler([sample], plain_recipe(crop=crop, on_object=0), AS_IT_IS, 0)
    # Tiles overlap, so some ground counts twice.
    assert 1 <= sampler.crops_per_epoch * sampler.side**2 / plots.area < 1.7
    assert coloured(sampler.batch(0, 64), BLUE).mean() < 0.3  # against 0.88 of the raster
