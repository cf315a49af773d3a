import numpy as np
import pytest

from kcfs.data.convert import convert
from kcfs.data.load import open_dataset
from tests.data.label_files import CLEAN, read_one
from tests.helpers import errors_of, objects_of, paint, write
from tests.polygons import best_ious, quad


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


def test_bow_ties_outlines_and_plain_rows_all_become_quads_and_survive_a_copy(tmp_path):
    corners = quad(60, 60, 50, 20, 0.5)
    outline = np.vstack([corners + 50 * np.array([1, 0]), [[110, 60]]])
    rows = (
        " ".join(map(str, (points / (200, 120)).flat))
        for points in (corners[[0, 2, 1, 3]], outline)
    )
    paint(tmp_path / "set/images/a.png")
    write(
        tmp_path / "set/labels/a.txt", "".join(f"0 {row}\n" for row in rows) + "0 0.9 0.5 0.1 0.5"
    )
    wanted = [corners, outline[:4], quad(180, 60, 20, 60, 0)]
    dataset = open_dataset(write(tmp_path / "set/data.yaml", {"train": "images", "val": "images"}))
    convert(dataset, "yolo-obb", tmp_path / "copy")
    for read in (dataset, open_dataset(tmp_path / "copy")):
        assert min(best_ious(wanted, read.samples[0].instances.boxes)) > 0.9999
