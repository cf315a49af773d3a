"""A converted copy teaches nothing that its original did not, and stays on the map."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import Affine

from kcfs.data.convert import convert
from kcfs.data.load import open_dataset
from tests.helpers import (
    coco_text,
    objects_of,
    paint,
    scenes,
    stems_by_split,
    write,
    write_dataset,
    yolo_text,
)

OBJECTS = [(0, 10, 10, 40, 40), (0, 90, 50, 110, 70)]
PLACE = Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)
CORNERS = [(0, 0), (200, 0), (200, 120), (0, 120)]
GCPS = [GroundControlPoint(y, x, 500_000 + x / 2, 4_000_000 - y / 2) for x, y in CORNERS]


def raster_dataset(folder, **place):
    pixels = np.random.default_rng(0).integers(1, 100, (3, 120, 200), np.uint8)
    write(folder / "val/a.txt", yolo_text(OBJECTS))
    with rasterio.open(
        folder / "val/a.tif", "w", "GTiff", 200, 120, 3, "EPSG:32633", dtype="uint8", **place
    ) as file:
        file.write(pixels)
    return open_dataset(folder), pixels


def with_val(dataset, *samples):
    return replace(dataset, splits={"val": list(samples)})


def test_a_crowd_is_neither_one_object_nor_background_in_yolo(tmp_path):
    original = np.array(Image.open(paint(tmp_path / "set/a.png")))
    content = json.loads(coco_text({"a": [*OBJECTS, (0, 80, 40, 160, 100)]}))
    content["annotations"][2]["iscrowd"] = 1
    write(tmp_path / "set/val.json", json.dumps(content))
    for target in ("yolo", "coco"):
        convert(open_dataset(tmp_path / "set"), target, tmp_path / target)
    assert len((tmp_path / "yolo/labels/val/a.txt").read_text().splitlines()) == 2
    hidden = np.zeros((120, 200), bool)
    hidden[40:100, 80:160] = True
    hidden[50:70, 90:110] = False
    copy = np.array(Image.open(tmp_path / "yolo/images/val/a.png"))
    assert (copy[hidden] == [114, 114, 114, 0]).all()
    assert (copy[~hidden] == np.dstack([original, np.full((120, 200), 255)])[~hidden]).all()
    assert (np.array(Image.open(tmp_path / "coco/images/val/a.png")) == original).all()


@pytest.mark.parametrize("target", ["yolo", "yolo-obb", "coco"])
def test_unlabelled_ground_becomes_nodata(tmp_path, target):
    dataset, pixels = raster_dataset(tmp_path / "set", transform=PLACE)
    sample = replace(dataset.samples[0], labelled_area=shapely.box(0, 0, 105, 80))
    convert(with_val(dataset, sample), target, tmp_path / "copy")
    shown = np.zeros((120, 200), bool)
    shown[:80, :105] = shown[50:70, 90:110] = True  # an object on the edge stays whole
    with rasterio.open(tmp_path / "copy/images/val/a.tif") as copy:
        assert ((copy.dataset_mask() > 0) == shown).all()
        assert (copy.read() == np.where(shown, pixels, 114)).all()


@pytest.mark.parametrize("place", [{"transform": PLACE}, {"gcps": GCPS}], ids=["affine", "gcps"])
def test_parts_of_one_raster_keep_their_places(tmp_path, place):
    dataset, pixels = raster_dataset(tmp_path / "set", **place)
    windows = [(0, 0, 60, 45), (70, 45, 200, 120)]
    parts = [
        replace(
            dataset.samples[0], region=(x, y, right, bottom), width=right - x, height=bottom - y
        )
        for x, y, right, bottom in windows
    ]
    convert(with_val(dataset, *parts), "yolo", tmp_path / "copy")
    for x, y, right, bottom in windows:
        with rasterio.open(tmp_path / f"copy/images/val/a_{x}_{y}_{right}_{bottom}.tif") as copy:
            assert (copy.read() == pixels[:, y:bottom, x:right]).all()
            found = rasterio.transform.xy(copy.gcps[0] or copy.transform, 0, 0, offset="ul")
            assert found == pytest.approx((500_000 + x / 2, 4_000_000 - y / 2), abs=1e-3)
            assert (copy.gcps[1] or copy.crs).to_epsg() == 32633


def test_a_part_keeps_its_rpcs(tmp_path):
    one, east, north = (np.eye(20)[term].tolist() for term in range(3))
    rpcs = RPC(0, 1, 45, 0.01, one, north, 60, 60, 10, 0.01, one, east, 100, 100)
    dataset, _ = raster_dataset(tmp_path / "set", rpcs=rpcs)
    part = replace(dataset.samples[0], region=(70, 45, 200, 120), width=130, height=75)
    convert(with_val(dataset, part), "yolo", tmp_path / "copy")
    with rasterio.open(tmp_path / "copy/images/val/a.tif") as copy:
        found = rasterio.transform.xy(copy.rpcs, 0, 0, 0)
    assert found == pytest.approx(rasterio.transform.xy(rpcs, 45, 70, 0), abs=1e-6)


def test_a_georeference_in_files_beside_the_raster_is_copied(tmp_path):
    dataset, _ = raster_dataset(tmp_path / "set", transform=PLACE, PROFILE="BASELINE")
    convert(dataset, "yolo", tmp_path / "copy")
    with rasterio.open(tmp_path / "copy/images/val/a.tif") as copy:
        assert (copy.transform, copy.crs.to_epsg()) == (PLACE, 32633)


@pytest.mark.parametrize("target", ["yolo", "coco"])
@pytest.mark.parametrize("kind", ["yolo", "voc", "coco", "dota"])
def test_a_converted_copy_reads_back_the_same(cli, tmp_path, kind, target):
    original = open_dataset(write_dataset(tmp_path / "set", scenes(10) | {"empty": []}, kind))
    cli("dataset", "--data", "set", "--to", target, "--out", "copy")
    shutil.rmtree(tmp_path / "set")
    copy = open_dataset("copy")
    assert (copy.format, copy.names, copy.problems) == (target, original.names, [])
    assert objects_of(copy) == objects_of(original)
    assert {split: set(found) for split, found in stems_by_split(copy).items()} == {
        split: set(found) for split, found in stems_by_split(original).items()
    }
    assert (
        "not empty"
        in cli("dataset", "--data", "copy", "--to", target, "--out", "copy", status=2).err
    )
