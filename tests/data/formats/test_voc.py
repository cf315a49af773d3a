import pytest

from tests.data.label_files import read_one
from tests.helpers import errors_of, objects_of, voc_text


@pytest.mark.parametrize("size", [(0, 0), (640, 480), ("", "")])
def test_voc_uses_the_real_size(tmp_path, size):
    dataset = read_one(tmp_path, voc_text([(0, 12.5, 10, 50, 60)], size), "Annotations/a.xml")
    assert objects_of(dataset) == {"a": [(0, 12.5, 10, 50, 60)]}


def test_voc_boxes_for_another_size_are_an_error(tmp_path):
    (error,) = errors_of(
        read_one(tmp_path, voc_text([(0, 150, 10, 400, 60)], (640, 480)), "Annotations/a.xml")
    )
    assert all(part in error for part in ("a.xml, line 3", "200×120", "640×480"))
