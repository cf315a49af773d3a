"""Which bands of a raster are seen, and which of its pixels hold data."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.enums import ColorInterp, Resampling

import kcfs
from kcfs.data.load import open_dataset
from kcfs.data.preprocessing import shared_stretch
from kcfs.io.scenes import ImageFile, Scene
from tests.helpers import shared, write
from tests.scenery import UTM, objects_in, on_map, painted, write_layer, write_raster

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(1, 255, (40, 60, 3), np.uint8)
VALID = np.arange(40)[:, None].repeat(60, 1) >= 10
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


@pytest.mark.parametrize("land", [0, 180, RANDOM.integers(150, 300, (40, 60)).clip(0, 255)])
def test_infrared_that_is_tagged_as_alpha_masks_nothing_at_any_size(tmp_path, land):
    water = np.full_like(PIXELS, (30, 70, 100))
    path = write_raster(
        tmp_path / "a.tif", np.dstack([water, VALID * land]).astype(np.uint8), **UTM
    )
    with rasterio.open(path, "r+") as file:
        assert file.colorinterp[3] == ColorInterp.alpha
        file.build_overviews([2, 4], Resampling.average)
    assert_all_water(Scene(ImageFile(path)))


def test_infrared_masks_nothing_in_a_mosaic_as_gdalbuildvrt_writes_it(tmp_path):
    water = np.dstack([np.full_like(PIXELS, (30, 70, 100)), VALID * np.uint8(180)])
    with rasterio.open(write_raster(tmp_path / "a.tif", water, **UTM), "r+") as file:
        file.build_overviews([2, 4], Resampling.average)
    bands = "".join(
        f'<VRTRasterBand dataType="Byte"><ColorInterp>{role}</ColorInterp><ComplexSource>'
        f'<SourceFilename relativeToVRT="1">a.tif</SourceFilename><SourceBand>{band}</SourceBand>'
        "<UseMaskBand>true</UseMaskBand></ComplexSource></VRTRasterBand>"
        for band, role in enumerate(["Red", "Green", "Blue", "Alpha"], 1)
    )
    text = f'<VRTDataset rasterXSize="60" rasterYSize="40">{bands}</VRTDataset>'
    assert_all_water(Scene(ImageFile(write(tmp_path / "a.vrt", text))))


def assert_all_water(scene):
    assert scene.valid((6, 4)) is None
    for size, rough in [((60, 40), False), ((12, 8), False), ((12, 8), True)]:
        assert (scene.read(size=size, rough=rough) == (30, 70, 100)).all()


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


def test_chips_of_nodata_leave_a_shared_stretch_alone(tmp_path):
    for number in range(10):
        values = np.full((8, 8, 1), 0 if number < 3 else 1000, np.uint16)
        values[4:] *= 2
        write_raster(tmp_path / f"set/{number}.tif", values, nodata=0, **UTM)
    chips = [SimpleNamespace(file=ImageFile(path)) for path in (tmp_path / "set").iterdir()]
    assert shared_stretch(chips) == ("uint16", 1000, 2000)


def test_only_pages_like_the_first_are_bands(tmp_path):
    red, green, blue = Image.fromarray(PIXELS).split()
    others = [red.resize((15, 10)), Image.fromarray(VALID)]
    red.save(tmp_path / "a.tif", save_all=True, append_images=[*others, green, blue])
    red.save(tmp_path / "b.tif", save_all=True, append_images=others)
    assert np.array_equal(Scene(ImageFile(tmp_path / "a.tif")).read(), PIXELS)
    assert np.array_equal(Scene(ImageFile(tmp_path / "a.tif", (3, 2, 1))).read(), PIXELS[..., ::-1])
    assert (Scene(ImageFile(tmp_path / "b.tif")).read() == PIXELS[..., :1]).all()
    with pytest.raises(kcfs.UsageError, match="no band 4, only 3"):
        Scene(ImageFile(tmp_path / "a.tif", (4,)))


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


@pytest.mark.parametrize("kind", ["tif", "png", "array"])
def test_a_grey_object_is_found_and_one_on_nodata_is_not(oracle, tmp_path, kind):
    objects = [(0, 10, 20, 40, 50), (0, 100, 20, 130, 50)]
    values = np.dstack([painted([], (160, 64)), np.full((64, 160), 255, np.uint8)])
    values[:, :60, 3] = 0
    values[20:50, 100:130, :3] = 114
    find_in = oracle._find
    oracle._find = lambda _: find_in(painted(objects, (160, 64)))
    if kind != "array":
        Image.fromarray(values).save(tmp_path / f"a.{kind}")
    [found] = kcfs.load("any.pt", scale=1)(values if kind == "array" else f"a.{kind}")
    assert objects_in(found) == objects[1:]


def test_a_grey_object_keeps_its_label_and_one_on_nodata_does_not(tmp_path):
    values = PIXELS * VALID[..., None]
    values[20:30, 20:30] = 114
    write_raster(tmp_path / "set/a.tif", values, nodata=0, **UTM)
    write_layer(tmp_path / "set/a.gpkg", [on_map((20, 20, 30, 30)), on_map((0, 0, 9, 9))])
    samples = [one for split in open_dataset(tmp_path / "set").splits.values() for one in split]
    assert sum(len(one.instances) for one in samples) == 1


def test_each_command_prints_each_choice_of_bands_once(oracle, cli, tmp_path):
    for number in range(3):
        write_raster(tmp_path / f"set/{number}.tif", np.dstack([PIXELS, PIXELS[..., :2]]), **UTM)
        (tmp_path / f"set/{number}.txt").write_text("0 0.5 0.5 0.2 0.2")
    line = "5-band rasters: using bands {} as red, green and blue."
    printed = cli("dataset", "--data", "set", "--bands", 4, 3, 2).out
    assert (printed.count("using bands"), printed.count(line.format("4 3 2"))) == (1, 1)
    for _ in range(2):
        printed = cli("detect", "--weights", "any.pt", "--source", "set", "--nosave").out
        assert printed.count(line.format("1 2 3")) == 1
