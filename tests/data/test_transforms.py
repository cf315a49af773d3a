import math
from dataclasses import replace

import numpy as np

from kcfs.data.transforms import Crop, random_distortion, translation, warp
from kcfs.structures.instances import Instances
from tests.crops import RECIPES
from tests.polygons import quad


def test_flips_and_quarter_turns_are_exact_and_all_occur():
    pixels = np.zeros((10, 10, 3), np.uint8)
    pixels[1:3, 0:4] = 255
    crop, seen = Crop(pixels, Instances(np.array([[0.0, 1, 4, 3]]), np.array([0]))), set()
    for seed in range(60):
        distortion = random_distortion(
            replace(RECIPES["default"], scale=0), np.random.default_rng(seed)
        )
        turned = warp(crop, translation([5, 5]) @ distortion @ translation([-5, -5]), 10, 10, 0.5)
        left, top, right, bottom = box = tuple(turned.instances.boxes[0].astype(int))
        assert turned.pixels[top:bottom, left:right].sum() == turned.pixels.sum() == pixels.sum()
        seen.add(box)
    assert len(seen) == 8


def test_a_cut_box_is_kept_by_what_shows_and_not_by_the_box_around_that():
    diamond = quad(-10, 50, 40, 40, math.pi / 4)  # of which 21% shows
    crop = Crop(np.zeros((100, 100, 3), np.uint8), Instances(diamond[None], np.array([0])))
    assert [len(warp(crop, np.eye(3), 100, 100, least).instances) for least in (0.2, 0.22)] == [
        1,
        0,
    ]
