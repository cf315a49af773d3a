"""Class names in the encodings that layers come in."""

import numpy as np
import pyogrio.raw
import pytest
import shapely

import kcfs
from kcfs.data.load import open_dataset
from tests.scenery import UTM, on_map, painted, write_raster


@pytest.fixture
def names(tmp_path):
    """The classes of a shapefile that is written in an encoding, and states a .cpg and an id."""

    def read(encoding, fields, cpg=None, language=0, **options):
        write_raster(tmp_path / "set/a.tif", painted([], (64, 64)), **UTM)
        pyogrio.raw.write(
            path := tmp_path / "set/a.shp",
            shapely.to_wkb([on_map((10, 10, 30, 30))]),
            [np.array([value], object) for value in fields.values()],
            list(fields),
            crs=UTM["crs"],
            geometry_type="Polygon",
            encoding=encoding,
        )
        path.with_suffix(".cpg").unlink()
        if cpg:
            path.with_suffix(".cpg").write_text(cpg)
        with path.with_suffix(".dbf").open("r+b") as table:
            table.seek(29)
            table.write(bytes([language]))
        return open_dataset(path.parent, **options).names

    return read


@pytest.mark.parametrize(
    ("encoding", "name", "stated"),
    [
        ("GBK", "飞机", {}),
        ("GBK", "船", {"language": 0x57}),
        ("GBK", "飞机", {"cpg": "UTF-8"}),
        ("GBK", "飞机", {"cpg": "unheard of"}),
        ("CP1251", "самолёт", {}),
        ("CP1252", "café", {}),
    ],
)
def test_an_unstated_encoding_is_named_as_the_cause(names, encoding, name, stated):
    with pytest.raises(kcfs.UsageError, match=r"a\.shp: the encoding of its field 'class'.*a\.cpg"):
        names(encoding, {"class": name}, **stated)


def test_a_garbled_field_name_is_put_down_to_the_encoding(names):
    with pytest.raises(kcfs.UsageError, match="the encoding of its field names"):
        names("GBK", {"类别": "ship"}, class_field="类别")


@pytest.mark.parametrize(
    ("encoding", "name", "stated"),
    [
        ("GBK", "飞机", {"cpg": "GBK"}),
        ("GBK", "飞机", {"cpg": "936"}),
        ("GBK", "飞机", {"language": 0x4D}),
        ("CP1252", "plantação", {"language": 0x57}),
        ("CP1252", "café", {"cpg": "ISO-8859-1"}),
        ("UTF-8", "飞机", {"cpg": "UTF-8"}),
        ("UTF-8", "飞机", {}),
    ],
)
def test_a_stated_encoding_and_utf8_are_read(names, encoding, name, stated):
    assert names(encoding, {name: name}, class_field=name, **stated) == [name]


@pytest.mark.parametrize("cpg", [None, "UTF-8"])
def test_garbled_fields_that_are_not_used_stop_nothing(names, cpg):
    assert names("GBK", {"class": "ship", "label": "船", "备注": "港口"}, cpg) == ["ship"]
