from dataclasses import replace

import numpy as np
import pytest

from kcfs.data.degradations import degrade
from kcfs.data.transforms import Crop
from tests.crops import plain_recipe
from tests.helpers import make_sample


@pytest.mark.parametrize("key", ["sensor", "haze", "blur", "noise", "jpeg"])
def test_a_degradation_changes_the_pixels_but_leaves_the_object_in_its_box(key):
    pixels = np.full((64, 64, 3), (60, 70, 50), np.uint8)
    pixels[21:43, 11:30] = (200, 180, 190)
    crop = Crop(pixels.copy(), make_sample([[11, 21, 30, 43]], [0]).instances)
    assert np.array_equal(degrade(crop, plain_recipe(), np.random.default_rng(0)).pixels, pixels)
    for seed in range(20):
        changed = degrade(crop, replace(plain_recipe(), **{key: 1}), np.random.default_rng(seed))
        grey = changed.pixels.mean(axis=2)
        rows, columns = np.nonzero(grey > (grey[:8].mean() + grey[28:36, 16:24].mean()) / 2)
        assert (columns.min(), rows.min(), columns.max(), rows.max()) == (11, 21, 29, 42)
        assert not np.array_equal(changed.pixels, pixels)
    assert np.array_equal(crop.pixels, pixels)
