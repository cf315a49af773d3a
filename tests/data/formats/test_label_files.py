"""Label files as users have them."""

import codecs
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kcfs.data.load import open_dataset
from tests.helpers import (
    NAMES,
    coco_text,
    errors_of,
    objects_of,
    paint,
    scenes,
    voc_text,
    write,
    write_dataset,
)

KINDS = ["yolo", "voc", "coco", "dota"]
CLEAN = [(0, 80, 48, 120, 72)]
CORNERS = st.tuples(st.integers(0, 150), st.integers(0, 80), st.integers(1, 50), st.integers(1, 40))
RESAVED = {
    "bom": lambda text: codecs.BOM_UTF8.decode() + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: text.replace("\n", "\n\n \n"),
    "no last newline": str.rstrip,
}
RETYPED = {
    "tabs": lambda text: text.replace(" ", "\t"),
    "commas": lambda text: text.replace(" ", ","),
    "commas and spaces": lambda text: text.replace(" ", ", "),
    "decimal commas": lambda text: text.replace(".", ","),
    "semicolons": lambda text: text.replace(".", ",").replace(" ", ";") + ";;;;\n",
    "title": lambda text: "Survey of 2024\nclass x y w h\n" + text,
    "comment": lambda text: text + "# checked twice\n",
}


def read_one(folder, text, file="labels/a.txt"):
    paint(folder / "images/a.png")
    write(folder / file, text)
    return open_dataset(folder)


@given(
    st.lists(st.lists(CORNERS, min_size=2, max_size=5, unique=True), min_size=1, max_size=3),
    st.sampled_from(KINDS),
)
def test_every_format_gives_the_same_boxes(images, kind):
    labels = {
        f"s{number}": [(row % 2, x, y, x + w, y + h) for row, (x, y, w, h) in enumerate(boxes)]
        for number, boxes in enumerate(images)
    }
    with tempfile.TemporaryDirectory() as folder:
        dataset = open_dataset(write_dataset(Path(folder), labels, kind))
    assert (dataset.format, dataset.problems) == (kind, [])
    assert [name.replace("-", " ") for name in dataset.names] == NAMES
    assert objects_of(dataset) == labels


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        *((kind, name) for kind in KINDS for name in RESAVED),
        *((kind, name) for kind in ("yolo", "dota") for name in RETYPED),
    ],
)
def test_ordinary_variants_read_like_the_clean_file(tmp_path, kind, change):
    write_dataset(tmp_path, labels := scenes(3), kind)
    for file in tmp_path.rglob("*.*"):
        if file.suffix != ".png" and (change in RESAVED or file.name != "classes.txt"):
            write(file, (RESAVED | RETYPED)[change](file.read_text()))
    dataset = open_dataset(tmp_path)
    assert [
        problem for problem in dataset.problems if "taken for a title" not in str(problem)
    ] == []
    assert bool(dataset.problems) == (change == "title")
    assert objects_of(dataset) == labels


@pytest.mark.parametrize(
    "line",
    [
        "0,0.5,0.5,0.2,0.2",
        "0 0,5 0,5 0,2 0,2",
        "0.0 .5 5e-1 0.2 0.2",
        '0,"0,5","0,5","0,2","0,2"',
        "0 .4 .4 .6 .4 .5 .6",
    ],
)
def test_spellings_of_one_box(tmp_path, line):
    assert objects_of(read_one(tmp_path, line)) == {"a": CLEAN}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0,5 0.5 0,2 0,2", "unclear whether the commas"),
        ("0,0,5,0,5,0,2,0,2", "commas cannot both"),
        ("1.5 0.5 0.5 0.2 0.2", "whole number"),
        ("-1 0.5 0.5 0.2 0.2", "out of range"),
        ("0 100 60 40 24", "divide pixels"),
        ("0 0.5 0.5 0.2", "not 4 values"),
        ("0 0.5 0.5 0.2 0.2 0.9", "score"),
        ("0 0.5 nan 0.2 0.2", "not a number"),
        ("0 0.5 0.5 -0.2 0.2", "negative"),
        ("0 1.5 0.5 0.2 0.2", "wholly outside"),
        ("car 0.5 0.5 0.2 0.2", "whole number"),
        ("#N/A 0.5 0.5 0.2 0.2", "whole number"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(tmp_path, line, cause):
    (error,) = errors_of(read_one(tmp_path, f"0 0.1 0.1 0.1 0.1\n\n{line}\n"))
    assert "a.txt, line 3: " in error
    assert cause in error


def test_text_without_objects_is_not_taken_for_background(tmp_path):
    assert "line 1" in errors_of(read_one(tmp_path, "to be labelled\n"))[0]


def test_utf16_is_refused_by_name(tmp_path):
    read_one(tmp_path, "")
    (tmp_path / "labels/a.txt").write_text("0 0.5 0.5 0.2 0.2\n", "utf-16")
    assert "UTF-8" in errors_of(open_dataset(tmp_path))[0]


def test_stray_coordinates_are_clipped_and_repeats_count_once(tmp_path):
    dataset = read_one(tmp_path, "0 1.002 0.5 0.2 0.2\n1.0 0.09 0.5 0.2 0.2\n1 0.09 0.5 0.2 0.2\n")
    assert errors_of(dataset) == []
    assert objects_of(dataset) == {"a": [(0, 180.4, 48, 200, 72), (1, 0, 48, 38, 72)]}


def test_classes_txt_among_the_labels_names_the_classes(tmp_path):
    write(tmp_path / "labels/classes.txt", "\ufeffcafé\r\nship\r\n\r\n")
    dataset = read_one(tmp_path, "1 0.5 0.5 0.2 0.2")
    assert (dataset.names, dataset.problems) == (["café", "ship"], [])


def test_dota_headers_flags_and_letter_case(tmp_path):
    text = "imagesource:GoogleEarth\ngsd:0.12\n"
    text += "1 1 9 1 9 9 1 9 ship 1\n21 1 29 1 29 9 21 9 Ship\n31 1 39 1 39 9 31 9 ship 0\n"
    dataset = read_one(tmp_path, text, "labelTxt/a.txt")
    assert dataset.names == ["ship"]
    assert dataset.samples[0].instances.difficult.tolist() == [True, False, False]
    assert dataset.samples[0].instances.boxes[0].tolist() == [[1, 1], [9, 1], [9, 9], [1, 9]]


def test_corners_on_one_line_are_an_error(tmp_path):
    assert (
        "line 1: the corners lie on one line"
        in errors_of(read_one(tmp_path, "1 1 2 2 3 3 4 4 ship 0", "labelTxt/a.txt"))[0]
    )


@pytest.mark.parametrize("size", [(0, 0), (640, 480), ("", "")])
def test_voc_uses_the_real_size(tmp_path, size):
    dataset = read_one(tmp_path, voc_text([(0, 12.5, 10, 50, 60)], size), "Annotations/a.xml")
    assert objects_of(dataset) == {"a": [(0, 12.5, 10, 50, 60)]}


def test_voc_boxes_for_another_size_are_an_error(tmp_path):
    (error,) = errors_of(
        read_one(tmp_path, voc_text([(0, 150, 10, 400, 60)], (640, 480)), "Annotations/a.xml")
    )
    assert all(part in error for part in ("a.xml, line 3", "200×120", "640×480"))


@pytest.mark.parametrize(
    ("text", "file", "cause"),
    [
        (
            '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>',
            "Annotations/a.xml",
            "entities",
        ),
        ("<annotation>" + "<a>" * 10_000, "Annotations/a.xml", "limit of 32 levels"),
        ("<annotation>\n<object></annotation>", "Annotations/a.xml", "line 2: not valid XML"),
        ('{"images": [' + "[" * 100_000, "a.json", "nested too deeply"),
        ('{"images": [\n,]}', "a.json", "line 2: not valid JSON"),
        (
            coco_text({"a": CLEAN}).replace('"category_id": 3', '"category_id": 9'),
            "a.json",
            "category_id 9",
        ),
        (coco_text({"b": CLEAN}), "a.json", "no image 'b.png'"),
    ],
    ids=range(7),
)
def test_broken_xml_and_json(tmp_path, text, file, cause):
    assert cause in errors_of(read_one(tmp_path, text, file))[0]


def test_a_huge_label_file_is_refused(tmp_path):
    read_one(tmp_path, "")
    with (tmp_path / "labels/a.txt").open("wb") as file:
        file.truncate(100 << 20)
    assert "over the limit of 32 MiB" in errors_of(open_dataset(tmp_path))[0]


def test_a_change_of_the_same_length_is_seen(tmp_path):
    assert read_one(tmp_path, "1 0.5 0.5 0.2 0.2").samples[0].instances.classes.tolist() == [1]
    assert read_one(tmp_path, "2 0.5 0.5 0.2 0.2").samples[0].instances.classes.tolist() == [2]
    write(tmp_path / "classes.txt", "a\nb\nc")
    assert open_dataset(tmp_path).names == ["a", "b", "c"]


@pytest.mark.parametrize("ending", ["ship 0 checked", "ship 0 1", "ship 0.93"])
def test_an_extra_dota_column_does_not_become_a_class(tmp_path, ending):
    dataset = read_one(tmp_path, f"1 1 9 1 9 9 1 9 {ending}", "labelTxt/a.txt")
    assert "only a difficult flag" in errors_of(dataset)[0]


def test_class_names_have_one_spelling(tmp_path):
    text = coco_text({"a": CLEAN})
    assert read_one(tmp_path, text.replace("car", "cafe\u0301 "), "a.json").names[0] == "caf\u00e9"
    assert (
        "readable name" in errors_of(read_one(tmp_path, text.replace('"car"', "null"), "a.json"))[0]
    )


@pytest.mark.parametrize(
    "first", ["car 0.5 0.5 0.2", "(10,10),(50", '"0" "0.5"', "-1 .5 .5", "car nan nan nan nan"]
)
def test_a_damaged_first_label_is_no_title(tmp_path, first):
    for stem in "bc":  # which show the format
        write(tmp_path / f"labels/{stem}.txt", "0 0.5 0.5 0.2 0.2\n")
        paint(tmp_path / f"images/{stem}.png")
    assert "a.txt, line 1" in errors_of(read_one(tmp_path, f"{first}\n0 0.5 0.5 0.2 0.2\n"))[0]


@pytest.mark.parametrize("title", ["class x1 y1 x2 y2", "Exported 2024-05-01 10:30:00", "1.5.2024"])
def test_a_title_may_have_digits(tmp_path, title):
    dataset = read_one(tmp_path, f"{title}\n0 0.5 0.5 0.2 0.2\n")
    assert (errors_of(dataset), objects_of(dataset)) == ([], {"a": CLEAN})


def test_nwpu_rows_that_a_spreadsheet_has_quoted(tmp_path):
    assert objects_of(read_one(tmp_path, '"(80","48)","(120","72)","1"')) == {"a": CLEAN}
