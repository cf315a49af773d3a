import pytest

from tests.data.label_files import read_one
from tests.helpers import errors_of


def test_dota_headers_flags_and_letter_case(tmp_path):
    text = "imagesource:GoogleEarth\ngsd:0.12\n"
    text += "1 1 9 1 9 9 1 9 ship 1\n21 1 29 1 29 9 21 9 Ship\n31 1 39 1 39 9 31 9 ship 0\n"
    dataset = read_one(tmp_path, text, "labelTxt/a.txt")
    assert dataset.names == ["ship"]
    assert dataset.samples[0].instances.difficult.tolist() == [True, False, False]
    assert dataset.samples[0].instances.boxes[0].tolist() == [[1, 1], [9, 1], [9, 9], [1, 9]]


@pytest.mark.parametrize("ending", ["ship 0 checked", "ship 0 1", "ship 0.93"])
def test_an_extra_dota_column_does_not_become_a_class(tmp_path, ending):
    dataset = read_one(tmp_path, f"1 1 9 1 9 9 1 9 {ending}", "labelTxt/a.txt")
    assert "only a difficult flag" in errors_of(dataset)[0]
