from tests.data.label_files import CLEAN, read_one
from tests.helpers import objects_of


def test_nwpu_rows_that_a_spreadsheet_has_quoted(tmp_path):
    assert objects_of(read_one(tmp_path, '"(80","48)","(120","72)","1"')) == {"a": CLEAN}
