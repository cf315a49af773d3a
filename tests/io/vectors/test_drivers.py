"""Layers are read in their own encoding, and never from a server."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import shapely

import kcfs
from kcfs.data.load import open_dataset
from kcfs.io.vectors.layer import VectorLayer
from tests.helpers import write
from tests.scenery import UTM, on_map, painted, write_layer, write_raster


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


@pytest.mark.parametrize("suffix", [".geojson", ".json", ".gpkg", ".shp"])
def test_a_layer_of_another_driver_is_refused(url, suffix):
    text = (
        f'<OGRVRTDataSource><OGRVRTLayer name="a"><SrcDataSource>{url}/a.geojson</SrcDataSource>'
        "</OGRVRTLayer></OGRVRTDataSource>"
    )
    with pytest.raises(kcfs.UsageError, match="the layer cannot be read"):
        VectorLayer(write(Path(f"a{suffix}"), text))


def test_a_pipeline_is_no_geojson(url):
    command = f"gdal vector pipeline ! read {url}/a.geojson ! write --of stream streamed_dataset"
    text = json.dumps({"type": "gdal_streamed_alg", "command_line": command})
    with pytest.raises(kcfs.UsageError, match="the layer cannot be read"):
        VectorLayer(write(Path("a.gdalg.json"), text))


def test_a_database_with_a_virtual_table_is_no_geopackage(url):
    statement = f"CREATE VIRTUAL TABLE a USING VirtualOGR('{url}/a.geojson')"
    with closing(sqlite3.connect("a.gpkg")) as database, database:
        database.execute("PRAGMA writable_schema = 1")
        database.execute("INSERT INTO sqlite_master VALUES ('table', 'a', 'a', 0, ?)", [statement])
    with pytest.raises(kcfs.UsageError, match="the layer cannot be read"):
        VectorLayer(Path("a.gpkg"))


@pytest.mark.parametrize(
    "crs",
    [
        '"crs": {"type": "link", "properties": {"href": "@"}}',
        '"CRS": {"Type": "URL", "properties": {"URL": "@"}}',
        r'"\u0063rs": {"type": "l\u0069nk", "properties": {"hr\u0065f": "@"}}',
        '"crs": {"type": "link", /* */ "properties": {"href": "@"}}',
    ],
)
@pytest.mark.parametrize("owner", ["FeatureCollection", "Polygon"])
def test_a_linked_crs_is_not_fetched(url, crs, owner):
    path = write_layer(Path("a.geojson"), [on_map((0, 0, 9, 9))], crs="EPSG:4326")
    document = json.loads(path.read_text())
    del document["crs"]
    write(path, json.dumps(document).replace(f'"{owner}"', f'"{owner}", {crs.replace("@", url)}'))
    with pytest.raises(kcfs.UsageError, match=r"CRS is a link|not valid JSON"):
        VectorLayer(path)


def test_a_field_may_hold_a_link(url):
    path = write_layer(Path("a.geojson"), [on_map((0, 0, 9, 9))], type=["link"], href=[url])
    assert VectorLayer(path).field("href").tolist() == [url]
