"""A JPEG is refused if it lacks pixels, and for nothing else."""

import io
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from kcfs import UsageError
from kcfs.data.load import open_dataset
from kcfs.io.images import decode_image
from tests.helpers import errors_of, paint, shared, write

END = b"\xff\xd9"
PIXELS = np.random.default_rng(0).integers(0, 256, (75, 101, 4), np.uint8)
CODINGS = {
    "baseline": {},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_rows": 1},
    "thumbnail": {"comment": b"\xff\xd8\xff\xda" + END},  # has an end marker of its own
}
ODDITIES = {
    "none": lambda whole: whole,
    "no end marker": lambda whole: whole[:-2],
    "half an end marker": lambda whole: whole[:-1],
    "zeros for an end marker": lambda whole: whole[:-2] + bytes(9000),
    "trailing bytes": lambda whole: whole + b"trailing bytes",
    "bytes before the end marker": lambda whole: whole[:-2] + b"x" * 20 + END,
    "bytes in the header": lambda whole: whole.replace(b"\xff\xdb", b"abc\xff\xdb", 1),
    "unknown version": lambda whole: whole.replace(b"JFIF\0\x01", b"JFIF\0\x07", 1),
}


def encoded(pixels=PIXELS[..., :3], mode="RGB", **options):
    file = io.BytesIO()
    Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes()).save(file, "JPEG", **options)
    return file.getvalue()


def decoded(folder, content):
    (folder / "a.jpg").write_bytes(content)
    return decode_image(folder / "a.jpg")


def opencv_pixels(content):
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    return pixels[..., ::-1] if pixels.ndim == 3 else pixels


@pytest.mark.parametrize(
    "content",
    [
        *(encoded(subsampling=subsampling) for subsampling in range(3)),
        encoded(keep_rgb=True),
        encoded(PIXELS[..., 0], "L"),
        encoded(PIXELS, "CMYK"),
    ],
    ids=["444", "422", "420", "rgb", "grey", "cmyk"],
)
def test_the_pixels_are_those_of_opencv(tmp_path, content):
    assert np.array_equal(decoded(tmp_path, content), opencv_pixels(content))


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("oddity", ODDITIES)
def test_a_file_with_all_its_pixels_loads_quietly(tmp_path, capfd, coding, oddity):
    pixels = PIXELS[..., :3].copy()
    pixels[48:] = 128  # as a decoder fills what is missing
    whole = encoded(pixels, **CODINGS[coding])
    assert np.array_equal(decoded(tmp_path, ODDITIES[oddity](whole)), opencv_pixels(whole))
    assert not capfd.readouterr().err


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("oddity", ODDITIES)
def test_no_oddity_hides_a_cut(tmp_path, capfd, coding, oddity):
    whole = encoded(**CODINGS[coding])
    at_restart = [whole.index(b"\xff\xd2")] if coding == "restarts" else []
    for length in [len(whole) // 3, len(whole) * 2 // 3, len(whole) - 150, *at_restart]:
        with pytest.raises(UsageError, match=r"a\.jpg: .*cut short"):
            decoded(tmp_path, ODDITIES[oddity](whole[:length] + END))
    assert not capfd.readouterr().err


def test_a_missing_middle_is_an_error(tmp_path):
    whole = encoded(restart_marker_rows=1)
    with pytest.raises(UsageError, match="damaged"):
        decoded(tmp_path, whole[: whole.index(b"\xff\xd1")] + whole[whole.index(b"\xff\xd2") :])


def test_a_dataset_names_the_cut_file_each_time(tmp_path):
    shutil.copytree(shared("cases/jpeg-cut-with-end-marker/data"), tmp_path / "set")
    for _ in range(2):
        (error,) = errors_of(open_dataset(tmp_path / "set"))
        assert "p0.jpg" in error
        assert "cut short" in error


def test_detection_skips_the_cut_file(tmp_path, cli, oracle):
    whole = paint(tmp_path / "in/whole.jpg", [(0, 20, 20, 60, 60)]).read_bytes()
    (tmp_path / "in/cut.jpg").write_bytes(whole[: len(whole) // 2] + END)
    weights = write(tmp_path / "any.pt", "")
    printed = cli("detect", "--weights", weights, "--source", "in", "--save-txt", status=1)
    assert "cut.jpg: the image is damaged or cut short" in printed.out + printed.err
    assert [path.name for path in tmp_path.glob("runs/**/labels/*.txt")] == ["whole.txt"]
