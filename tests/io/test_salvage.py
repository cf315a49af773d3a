import os
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio

import kcfs
from tests.mosaics import DETECT, OBJECTS, SIZE, boxes_of, found_boxes, mosaic, scene
from tests.runs import RUN, rows_of
from tests.scenery import UTM, on_map, painted, read_layer, write_raster

TILED = {"tiled": True, "blockxsize": 256, "blockysize": 256}


def spoil(path, column, row, overview=None):
    with rasterio.open(path) as file:
        start, length = (
            int(file.get_tag_item(f"BLOCK_{key}_{column}_{row}", "TIFF", 1, overview))
            for key in ("OFFSET", "SIZE")
        )
    with Path(path).open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * length)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_corrupt_tile_costs_only_its_own_ground(oracle, cli, dtype):
    spoil(scene(dtype=dtype, **TILED), 6, 0)
    printed = cli(*DETECT, "a.tif", "--save-crop", status=1)
    assert "x 1536 to 1792, y 0 to 256" in printed.err
    assert found_boxes() == boxes_of(OBJECTS[:2] + OBJECTS[3:])
    assert len(read_layer(RUN / "a.gpkg")[1]) == len(list(RUN.glob("crops/*/*"))) == 4
    assert cv2.imread(RUN / "a.jpg").shape == (512, 3072, 3)
    assert [list(row.values()) for row in rows_of(RUN / "unread.csv")] == [
        ["a.tif", "1536", "0", "1792", "256"]
    ]
    [gap] = read_layer(RUN / "unread/a.gpkg")[1]
    assert gap.equals(on_map((1536, 0, 1792, 256)))
    before = set(threading.enumerate())
    with pytest.raises(kcfs.UsageError, match="damaged"):
        kcfs.load("any.pt")(["a.tif"] * 3)
    assert not [one for one in set(threading.enumerate()) - before if "Pool" in one.name]

    cli("detect", "--resume", status=1)
    scene(dtype=dtype, **TILED)
    oracle.tiles.clear()
    cli("detect", "--resume")
    assert (found_boxes(), len(oracle.tiles)) == (boxes_of(OBJECTS), 1)
    assert len(list(RUN.glob("crops/*/*"))) == 5
    assert not any((RUN / name).exists() for name in ("unread", "unread.csv", ".unfinished"))


def test_strips_that_are_cut_off_are_listed_as_one(oracle, cli):
    path = write_raster(Path("a.tif"), painted(OBJECTS, SIZE), blockysize=8, **UTM)
    os.truncate(path, path.stat().st_size - 3 * 3072 * 128)
    assert "25% of it is unread (x 0 to 3072, y 384 to 512)" in cli(*DETECT, path, status=1).err
    assert found_boxes() == boxes_of(OBJECTS[:4])


def test_a_missing_source_is_listed_each_time_and_done_once_it_is_back(oracle, cli):
    mosaic(OBJECTS)
    Path("1.tif").unlink()
    assert "(x 1024 to 2048, y 0 to 512)" in cli(*DETECT, "all.vrt", status=1).err
    assert found_boxes() == boxes_of([OBJECTS[0], OBJECTS[4]])
    with pytest.raises(kcfs.UsageError, match=r"1\.tif is missing"):
        kcfs.load("any.pt")("all.vrt")
    mosaic(OBJECTS)
    cli("detect", "--resume")
    assert found_boxes() == boxes_of(OBJECTS)


def test_a_corrupt_overview_loses_nothing(oracle, cli):
    with rasterio.open(scene(**TILED), "r+") as file:
        file.build_overviews([4])
    spoil("a.tif", 0, 0, overview=0)
    cli(*DETECT, "a.tif", "--scale", 0.25)
    assert np.allclose(found_boxes(), boxes_of(OBJECTS), atol=4)
