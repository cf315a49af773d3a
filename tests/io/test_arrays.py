"""A checkpoint's bands and stretch, for each kind of source."""

import numpy as np
import pytest
from PIL import Image

import kcfs
from kcfs.checkpoint.metadata import Checkpoint
from kcfs.io.pixels import Stretch
from kcfs.io.preprocessing import Preprocessing
from tests.helpers import NAMES
from tests.scenery import UTM, Oracle, write_raster

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (32, 48, 3), np.uint8)
REFLECTANCE = RANDOM.uniform(0, 0.4, (32, 48, 5)).astype(np.float32)


@pytest.fixture
def seen(monkeypatch):
    """The pixels that a model with a pixel rule is shown of a source."""

    def run(source, rule, **options):
        checkpoint = Checkpoint(
            graph={},
            names=NAMES,
            weights={},
            preprocessing=Preprocessing(
                **rule | {"stretch": rule.get("stretch") and Stretch(*rule["stretch"])}
            ),
        )
        monkeypatch.setattr("kcfs.inference.model.open_backend", lambda *_: (Oracle(), checkpoint))
        return kcfs.load("any.pt", scale=1, **options)(source)[0].scene().read()

    return run


@pytest.mark.parametrize(
    ("rule", "options", "order"),
    [
        ({"bands": [3, 2, 1]}, {}, [0, 1, 2]),
        ({"bands": [2]}, {}, [0, 1, 2]),
        ({"picture_bands": [3, 2, 1]}, {}, [2, 1, 0]),
        ({"bands": [3, 2, 1]}, {"bands": [2, 3, 1]}, [1, 2, 0]),
    ],
)
def test_pictures_ignore_the_bands_of_a_checkpoints_rasters(seen, rule, options, order):
    Image.fromarray(PIXELS).save("a.png")
    opaque = np.dstack([PIXELS, np.full((32, 48), 255, np.uint8)])
    for source in ("a.png", PIXELS, opaque):
        assert np.array_equal(seen(source, rule, **options), PIXELS[..., order])


def test_rasters_obey_a_checkpoints_bands(seen, tmp_path):
    path = write_raster(tmp_path / "a.tif", PIXELS, **UTM)
    assert np.array_equal(seen(path, {"bands": [3, 2, 1]}), PIXELS[..., ::-1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_reflectance_gets_the_checkpoints_stretch(seen, tmp_path, dtype):
    values = np.full((32, 48, 3), (0.08, 0.2, 0.4), dtype)
    rule = {"bands": [3, 2, 1], "stretch": ["float32", 0, 0.32]}
    for source in (values, write_raster(tmp_path / "a.tif", values, **UTM)):
        assert (seen(source, rule) == (255, 159, 64)).all()


@pytest.mark.parametrize(
    ("values", "rule"),
    [
        (REFLECTANCE[..., :3], {}),
        (REFLECTANCE, {"bands": [5, 3, 1]}),
        (RANDOM.uniform(0, 200, (40, 1500, 1)), {}),
        ((REFLECTANCE[..., :4] * 5000).astype(np.uint16), {"bands": [4, 3, 2]}),
        ((REFLECTANCE[..., :4] * 500).astype(int), {"stretch": ["int64", 0, 1000]}),
        (np.dstack([PIXELS, PIXELS[..., 0] // 128 * 180]), {}),
        (np.dstack([PIXELS, PIXELS[..., 0] // 2]), {"bands": [4, 1, 2]}),
    ],
)
def test_other_arrays_equal_their_files(seen, tmp_path, values, rule):
    path = write_raster(tmp_path / "a.tif", values, **UTM, photometric="minisblack")
    assert np.array_equal(seen(values, rule), seen(path, rule))


@pytest.mark.parametrize("rule", [{}, {"bands": [3, 2, 1]}])
def test_an_8_bit_picture_in_another_type_is_kept(seen, rule):
    dim = PIXELS // 3
    for values in (dim / 255, dim / np.float32(255), dim.astype(float), dim.astype(int)):
        assert np.array_equal(seen(values, rule), dim)


def test_masked_entries_are_nodata(seen):
    values = PIXELS.astype(np.int16) * 8
    values[:10] = -9999
    assert np.abs(seen(np.ma.masked_equal(values, -9999), {}).astype(int) - PIXELS)[10:].max() <= 3


def test_an_array_that_cannot_be_used_says_why(seen):
    with pytest.raises(kcfs.UsageError, match="no band 4, only 3"):
        seen(REFLECTANCE[..., :3], {"bands": [4, 3, 2]})
    with pytest.raises(kcfs.UsageError, match=r"\(height, width, bands\), not \(5, 32, 48\)"):
        seen(REFLECTANCE.transpose(2, 0, 1), {})
