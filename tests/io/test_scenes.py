import numpy as np
import pytest

from kcfs.io.scenes import ImageFile, Scene
from tests.scenery import UTM, write_raster


def test_the_stretch_is_the_same_in_every_window(tmp_path):
    values = np.linspace(0, 2000, 3000, dtype=np.uint16)[None, :, None].repeat(50, 0).repeat(4, 2)
    scene = Scene(ImageFile(write_raster(tmp_path / "a.tif", values, **UTM)))
    assert np.array_equal(scene.read((100, 0, 400, 50)), scene.read()[:, 100:400])
    assert scene.read()[0, [0, 1500, 2999], 0] == pytest.approx([0, 128, 255], abs=1)
