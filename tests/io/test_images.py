import struct
import zlib

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image, ImageOps

from kcfs import UsageError
from kcfs.io.images import write_image
from kcfs.io.scenes import ImageFile, Scene
from tests.helpers import paint

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8)


def read_image(path):
    return Scene(ImageFile(path)).read()


def image_size(path):
    (scene := Scene(ImageFile(path))).check_intact()
    return scene.size


def write_tiff(path, bands, **profile):
    count, height, width = bands.shape
    transform = rasterio.Affine(1, 0, 5, 0, -1, 5)
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=bands.dtype, transform=transform, **profile
    ) as file:
        file.write(bands)
    return path


def blank_png(path, side, rows):
    def chunk(kind, content):
        return (
            struct.pack(">I", len(content))
            + kind
            + content
            + struct.pack(">I", zlib.crc32(kind + content))
        )

    header = struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0)
    body = zlib.compress(bytes((side // 8 + 1) * rows), 1)
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", body) + chunk(b"IEND", b"")
    )
    return path


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_agrees_with_pillow(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[0x0112] = orientation
    Image.fromarray(PIXELS).save(path, exif=exif, subsampling=0)
    with Image.open(path) as image:
        expected = ImageOps.exif_transpose(image)
    assert image_size(path) == expected.size
    assert np.abs(read_image(path).astype(int) - np.array(expected)).max() <= 2


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["RGBA", "L", "LA", "P", "1"])
def test_other_modes_equal_their_rgb(tmp_path, mode, suffix):
    image = Image.fromarray(PIXELS).convert(mode)
    image.save(path := tmp_path / f"a{suffix}")
    assert np.array_equal(read_image(path), np.array(image.convert("RGB")))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_alpha_is_a_mask(tmp_path, suffix):
    alpha = np.full((30, 50, 1), 255, np.uint8)
    alpha[:10] = 0
    Image.fromarray(np.dstack([PIXELS, alpha])).save(path := tmp_path / f"a{suffix}")
    assert (read_image(path)[:10] == 114).all()
    assert np.array_equal(read_image(path)[10:], PIXELS[10:])


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bits_keep_their_contrast(tmp_path, suffix):
    deep, path = (PIXELS / 255 * 2000).astype(np.uint16), tmp_path / f"a{suffix}"
    if suffix == ".tif":
        write_tiff(path, np.moveaxis(np.dstack([deep, np.zeros_like(deep[..., 0])]), 2, 0))
    else:
        cv2.imwrite(str(path), deep[..., ::-1])
    assert np.abs(read_image(path).astype(int) - PIXELS).max() <= 3


def test_nodata_does_not_affect_scaling(tmp_path):
    bands = np.moveaxis(PIXELS, 2, 0).astype(np.int16) * 8
    bands[:, :10] = -9999
    pixels = read_image(write_tiff(tmp_path / "a.tif", bands, nodata=-9999))
    assert (pixels[:10] == 114).all()
    assert np.abs(pixels[10:].astype(int) - PIXELS[10:]).max() <= 3


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".bmp"])
@pytest.mark.parametrize("read", [image_size, read_image])
def test_a_cut_file_is_an_error_and_trailing_bytes_are_not(tmp_path, suffix, read):
    path = paint(tmp_path / f"a{suffix}")
    whole, expected = path.read_bytes(), read(path)
    path.write_bytes(whole + b"trailing bytes")
    assert np.array_equal(read(path), expected)
    path.write_bytes(cut := whole[: len(whole) // 2])
    with pytest.raises(UsageError, match=rf"a\{suffix}: .*(cut short|damaged)"):
        read(path)
    assert path.read_bytes() == cut


def test_a_png_past_pillows_limit_opens(tmp_path):
    path = blank_png(tmp_path / "a.png", 20_000, rows=20_000)
    assert image_size(path) == (20_000, 20_000)
    assert read_image(path).shape == (20_000, 20_000, 3)


def test_an_image_past_our_limit_is_refused_from_its_header(tmp_path):
    with pytest.raises(UsageError, match="over the limit of 1,000,000,000 pixels"):
        read_image(blank_png(tmp_path / "a.png", 80_000, rows=1))


def test_any_path_can_be_written_and_read(tmp_path):
    write_image(path := tmp_path / "影像/DJI_01.PNG", PIXELS)
    assert np.array_equal(read_image(path), PIXELS)
