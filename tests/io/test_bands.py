import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.enums import ColorInterp, Resampling

import kcfs
from kcfs.io.scenes import ImageFile, Scene
from tests.helpers import write
from tests.io.pixels import PIXELS, RANDOM, VALID
from tests.runs import detect_one
from tests.scenery import UTM, objects_in, painted, write_raster


def assert_all_water(scene):
    assert scene.valid((6, 4)) is None
    for size, rough in [((60, 40), False), ((12, 8), False), ((12, 8), True)]:
        assert (scene.read(size=size, rough=rough) == (30, 70, 100)).all()


def test_bands_are_chosen(oracle, tmp_path):
    pixels = painted([(0, 10, 10, 50, 60)], (640, 640))
    path = write_raster(
        tmp_path / "a.tif", np.dstack([pixels[..., 1], pixels[..., ::-1], pixels[..., 1]]), **UTM
    )
    assert objects_in(detect_one(path, bands=[4, 3, 2])) == [(0, 10, 10, 50, 60)]
    with pytest.raises(kcfs.UsageError, match="no band 6, only 5"):
        detect_one(path, bands=[6])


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
