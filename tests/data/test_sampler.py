from dataclasses import replace

import numpy as np

from kcfs.data.sampler import CropSampler
from kcfs.io.preprocessing import Scaling
from kcfs.structures.instances import Instances
from tests.crops import RECIPES


def test_a_batch_depends_only_on_its_seed_and_number(samples):
    first, second, other = (
        CropSampler(samples, RECIPES["default"], Scaling(imgsz=128), seed, keep_all)
        for seed, keep_all in ((1, True), (1, False), (2, True))
    )
    first.batch(0, 4)
    assert np.array_equal(first.batch(7, 4).images, second.batch(7, 4).images)
    assert not np.array_equal(first.batch(7, 4).images, other.batch(7, 4).images)


def test_no_label_of_a_crowded_crop_is_dropped(samples):
    corners = np.random.default_rng(0).uniform(0, 110, (2000, 2))
    labels = Instances.labels(np.hstack([corners, corners + 1.5]), np.zeros(2000, np.int64))
    crowded = replace(samples[0], instances=labels)
    recipe = replace(RECIPES["default"], mosaic=0, scale=0, crop=200)
    assert len(CropSampler([crowded], recipe, Scaling(imgsz=200), 0).batch(0, 1).instances) == 2000
