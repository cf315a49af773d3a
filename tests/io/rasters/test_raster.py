"""Which bands of a raster are seen, and which of its pixels hold data."""

import json

import numpy as np
import pytest
import rasterio
from PIL import Image

from kcfs.io.scenes import ImageFile, Scene
from tests.helpers import shared
from tests.io.pixels import PIXELS, VALID
from tests.scenery import UTM, write_raster

ALPHA = VALID * np.uint8(255)
FLT_MAX = float(np.finfo(np.float32).max)


def scene_of(path, pixels, bands=None, **profile):
    return Scene(ImageFile(write_raster(path, pixels, **UTM, **profile), bands))


def assert_top_is_nodata(scene, expected=PIXELS, tolerance=0):
    pixels, valid = scene.read_masked()
    assert np.array_equal(valid, VALID)
    assert np.array_equal(scene.valid((6, 4)), VALID[5::10, 5::10])
    assert np.abs(pixels.astype(int) - expected)[VALID].max() <= tolerance


@pytest.mark.parametrize("case", ["nir-marked-alpha", "multipage-tiff"])
def test_the_shared_cases_have_their_colours(case):
    folder = shared(f"cases/{case}")
    for name, pixel in json.loads((folder / "expected.json").read_text())["pixels"].items():
        x, y = pixel["xy"]
        assert Scene(ImageFile(folder / "data" / name)).read()[y, x].tolist() == pixel["rgb"]


def test_feathered_and_wholly_clear_alpha_are_masks(tmp_path):
    feathered = ALPHA.copy()
    feathered[10:18] = np.linspace(20, 240, 8)[:, None]
    assert_top_is_nodata(scene_of(tmp_path / "a.tif", np.dstack([PIXELS, feathered])))
    assert not scene_of(tmp_path / "b.tif", np.zeros((40, 60, 4), np.uint8)).valid((6, 4)).any()


@pytest.mark.filterwarnings("ignore::rasterio.errors.NodataShadowWarning")
def test_alpha_and_nodata_both_count(tmp_path):
    values = np.dstack([PIXELS, np.full_like(ALPHA, 255)])
    values[:5, :, 3] = 0
    values[5:10, :, :3] = 0
    assert_top_is_nodata(scene_of(tmp_path / "a.tif", values, nodata=0))


def test_a_nodata_colour_and_a_stored_mask_count(tmp_path):
    values = np.where(VALID[..., None], PIXELS, np.uint8([255, 0, 255]))
    with rasterio.open(write_raster(tmp_path / "a.tif", values, **UTM), "r+") as file:
        file.update_tags(NODATA_VALUES="255 0 255")
    with rasterio.open(write_raster(tmp_path / "b.tif", PIXELS, **UTM), "r+") as file:
        file.write_mask(VALID)
    for name in ("a.tif", "b.tif"):
        assert_top_is_nodata(Scene(ImageFile(tmp_path / name)))


@pytest.mark.parametrize("bands", [None, (1,)])
def test_the_nodata_value_in_one_band_is_a_real_pixel(tmp_path, bands):
    values = np.where(VALID[..., None], PIXELS, np.uint8(255))
    values[20:, :, 0] = 255
    scene = scene_of(tmp_path / "a.tif", values, bands, nodata=255)
    assert_top_is_nodata(scene, values[..., :1] if bands else values)


@pytest.mark.parametrize(
    ("dtype", "fill", "declared"),
    [
        ("float32", -FLT_MAX, -3.40282e38),
        ("float32", -FLT_MAX, -3.4e38),
        ("float32", -FLT_MAX, None),
        ("float32", 9.96921e36, None),
        ("float64", np.finfo(float).min, None),
        ("float64", float(np.float32(-9999.9)), -9999.9),
    ],
)
def test_float_nodata_leaves_the_contrast(tmp_path, dtype, fill, declared):
    values = np.where(VALID[..., None], PIXELS / 1000, fill).astype(dtype)
    assert_top_is_nodata(scene_of(tmp_path / "a.tif", values, nodata=declared), tolerance=3)


def test_nodata_in_one_band_leaves_the_contrast(tmp_path):
    values = PIXELS.astype(np.int16) * 8
    values[:10, :, 1] = -9999
    pixels = scene_of(tmp_path / "a.tif", values, nodata=-9999).read()
    assert np.abs(pixels.astype(int) - PIXELS)[10:].max() <= 3


def test_the_mask_follows_a_region_and_a_turn(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in ("a.png", "a.tif"):
        Image.fromarray(np.dstack([PIXELS, ALPHA])).save(tmp_path / name, exif=exif)
        scene = Scene(ImageFile(tmp_path / name, region=(20, 0, 40, 10)))
        assert scene.valid((2, 1)).tolist() == [[True, False]]
        assert Scene(ImageFile(tmp_path / name, region=(0, 0, 30, 60))).valid((3, 6)) is None


def test_one_damaged_tile_leaves_the_rest_of_a_16_bit_scene(tmp_path):
    values = np.tile(PIXELS, (16, 11, 1)).astype(np.uint16) * 8
    path = write_raster(tmp_path / "a.tif", values, **UTM, tiled=True, compress="deflate")
    with rasterio.open(path) as file:
        start = int(file.get_tag_item("BLOCK_OFFSET_1_1", "TIFF", 1))
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(100))
    assert np.abs(Scene(ImageFile(path)).read((0, 0, 60, 40)).astype(int) - PIXELS).max() <= 3
