"""The image size that a label file states says which frame its labels are in."""

import json

import numpy as np
import pytest
from PIL import Image

from kcfs.data.load import open_dataset
from kcfs.io.scenes import Scene
from tests.data.label_files import read_one
from tests.helpers import (
    SIZE,
    coco_text,
    errors_of,
    objects_of,
    paint,
    shared,
    voc_text,
    write,
    yolo_text,
)

OBJECT = (0, 20, 10, 90, 40)


def write_turned(path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    with Image.open(paint(path, [OBJECT])) as image:
        stored = image.copy()
    stored.save(path, exif=exif, quality=95 if path.suffix == ".jpg" else None, subsampling=0)


def painted_box(sample):
    rows, columns = np.nonzero(Scene(sample.file).read()[..., 0] > 170)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def hrsc_text():
    values = {"cx": 55, "cy": 25, "w": 70, "h": 30, "ang": 0}
    box = "".join(f"<mbox_{tag}>{value}</mbox_{tag}>" for tag, value in values.items())
    return (
        f"<HRSC_Image><Img_SizeWidth>{SIZE[0]}</Img_SizeWidth>"
        f"<Img_SizeHeight>{SIZE[1]}</Img_SizeHeight>"
        f"<HRSC_Objects><HRSC_Object>{box}</HRSC_Object></HRSC_Objects></HRSC_Image>"
    )


def opened(folder):
    dataset = open_dataset(folder)
    return dataset.samples[0], [str(problem) for problem in dataset.problems]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize(
    ("image", "file", "text"),
    [
        ("a.jpg", "a.xml", voc_text([OBJECT])),
        ("a.tif", "a.xml", hrsc_text()),
        ("a.png", "labels.json", coco_text({"a": [OBJECT]})),
    ],
    ids=["voc", "hrsc", "coco"],
)
def test_labels_of_the_stored_frame_turn_with_the_image(tmp_path, orientation, image, file, text):
    write_turned(tmp_path / "set" / image, orientation)
    write(tmp_path / "set" / file, text)
    sample, problems = opened(tmp_path / "set")
    left, top, right, bottom = painted_box(sample)
    assert sample.instances.xyxy.tolist() == [[left, top, right, bottom]]
    assert not problems
    if sample.instances.oriented:
        corners = {(x, y) for x in (left, right) for y in (top, bottom)}
        assert set(map(tuple, sample.instances.boxes[0].tolist())) == corners


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.xml", voc_text([(0, 80, 20, 110, 190)], SIZE[::-1])),
        ("a.xml", voc_text([(0, 80, 20, 110, 190)], (0, 0))),
        ("a.xml", voc_text([(0, 80, 20, 110, 190)], SIZE)),
        ("a.txt", yolo_text([(0, 80, 20, 110, 190)], SIZE[::-1])),
    ],
    ids=["upright size", "no size", "fits only upright", "shares"],
)
def test_other_labels_stay_upright(tmp_path, file, text):
    write_turned(tmp_path / "set/a.jpg", 6)
    write(tmp_path / "set" / file, text)
    assert opened(tmp_path / "set")[0].instances.xyxy.round(6).tolist() == [[80, 20, 110, 190]]


def test_the_reported_case():
    case = shared("cases/exif-stored-frame")
    expected = json.loads((case / "expected.json").read_text())["boxes"]
    found = {one.id: one.instances.xyxy.tolist() for one in open_dataset(case / "data").samples}
    assert found == {name: [row["xyxy"] for row in rows] for name, rows in expected.items()}


@pytest.mark.parametrize(
    ("stated", "doubtful"),
    [((100, 60), True), ((400, 240), True), (SIZE[::-1], True), ((50, 30), False), ((0, 0), False)],
)
def test_labels_that_may_be_for_another_size_are_reported(tmp_path, stated, doubtful):
    paint(tmp_path / "set/a.png")
    write(tmp_path / "set/a.xml", voc_text([OBJECT], stated))
    sample, problems = opened(tmp_path / "set")
    assert sample.instances.xyxy.tolist() == [list(OBJECT[1:])]
    assert len(problems) == doubtful
    assert all(f"{stated[0]}×{stated[1]}" in one and "200×120" in one for one in problems)


def test_stray_coordinates_are_clipped_and_repeats_count_once(tmp_path):
    dataset = read_one(tmp_path, "0 1.002 0.5 0.2 0.2\n1.0 0.09 0.5 0.2 0.2\n1 0.09 0.5 0.2 0.2\n")
    assert errors_of(dataset) == []
    assert objects_of(dataset) == {"a": [(0, 180.4, 48, 200, 72), (1, 0, 48, 38, 72)]}


def test_corners_on_one_line_are_an_error(tmp_path):
    assert (
        "line 1: the corners lie on one line"
        in errors_of(read_one(tmp_path, "1 1 2 2 3 3 4 4 ship 0", "labelTxt/a.txt"))[0]
    )
