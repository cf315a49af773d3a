import os
import threading
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio

import kcfs
from tests.helpers import ROOT, write
from tests.scenery import UTM, on_map, painted, read_layer, write_layer, write_raster
from tests.studies.test_ablate import rows_of

RUN = Path("runs/detect/exp")
SIZE = (3072, 512)  # three windows, from x = 0, 960 and 1920
OBJECTS = [(0, 100, 50, 140, 90), (0, 1300, 50, 1340, 90), (1, 1600, 50, 1640, 90)]
OBJECTS += [(1, 1600, 300, 1640, 340), (0, 2800, 400, 2840, 440)]
DETECT = ("detect", "--weights", "any.pt", "--save-csv", "--source")
TILED = {"tiled": True, "blockxsize": 256, "blockysize": 256}


def found_boxes():
    rows = rows_of(RUN / "predictions.csv")
    return sorted(tuple(round(float(row[key])) for key in ("x1", "y1", "x2", "y2")) for row in rows)


def boxes_of(objects):
    return sorted(tuple(box) for _, *box in objects)


def spoil(path, column, row, overview=None):
    with rasterio.open(path) as file:
        start, length = (
            int(file.get_tag_item(f"BLOCK_{key}_{column}_{row}", "TIFF", 1, overview))
            for key in ("OFFSET", "SIZE")
        )
    with Path(path).open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * length)


def scene(objects=OBJECTS, dtype=np.uint8, **layout):
    pixels = painted(objects, SIZE).astype(dtype)
    pixels[-16:, :, 1] = 250  # so that a stretch reaches the objects' brightness
    return write_raster(Path("a.tif"), pixels, compress="deflate", **UTM, **layout)


def mosaic(objects):
    """A VRT of a VRT of three rasters, of which only those that differ are written anew."""
    for number, part in enumerate(np.hsplit(painted(objects, SIZE), 3)):
        path = Path(f"{number}.tif")
        if not path.exists() or (rasterio.open(path).read(1) != part[..., 0]).any():
            write_raster(path, part, **UTM)
    if not Path("all.vrt").exists():
        write_vrt("inner.vrt", {f"{number}.tif": (1024 * number, 1024) for number in range(3)})
        write_vrt("all.vrt", {"inner.vrt": (0, 3072)})


def write_vrt(name, sources):
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{source}</SourceFilename>'
            f'<SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" xSize="{width}" '
            f'ySize="512"/><DstRect xOff="{left}" yOff="0" xSize="{width}" ySize="512"/>'
            "</SimpleSource>"
            for source, (left, width) in sources.items()
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    write(Path(name), f'<VRTDataset rasterXSize="3072" rasterYSize="512">{bands}</VRTDataset>')


def stop_at(oracle, view):
    views = count(1)

    def stop():
        if next(views) == view:
            raise KeyboardInterrupt

    oracle.before_view = stop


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
    oracle.views.clear()
    cli("detect", "--resume")
    assert (found_boxes(), len(oracle.views)) == (boxes_of(OBJECTS), 1)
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


def test_resuming_redoes_the_windows_of_a_changed_source(oracle, cli):
    mosaic(OBJECTS)
    stop_at(oracle, 3)
    cli(*DETECT, "all.vrt", status=130)
    changed = [(0, 300, 200, 340, 240), *OBJECTS[1:]]
    mosaic(changed)
    oracle.views.clear()
    cli("detect", "--resume")
    assert (found_boxes(), len(oracle.views)) == (boxes_of(changed), 2)


def test_resuming_redoes_a_finished_mosaic_and_drops_its_outputs(oracle, cli):
    mosaic(OBJECTS)
    write_vrt("later.vrt", {"inner.vrt": (0, 3072)})
    stop_at(oracle, 4)
    cli(*DETECT, "[al]*.vrt", "--save-crop", "--save-txt", status=130)
    mosaic([])
    cli("detect", "--resume")
    assert found_boxes() == list(RUN.glob("crops/*")) == list(RUN.glob("labels/*.txt")) == []


@pytest.mark.parametrize(
    ("option", "given", "edited"),
    [
        ("--aoi", "aoi.shp", "aoi.prj"),
        ("--aoi", "aoi.gpkg:aoi", "aoi.gpkg"),
        ("--weights", "net_openvino_model", "net_openvino_model/net.bin"),
    ],
)
def test_no_part_of_the_model_or_the_area_may_change(oracle, cli, option, given, edited):
    scene()
    for name in ("aoi.shp", "aoi.gpkg"):
        write_layer(Path(name), [on_map((0, 0, *SIZE))])
    write(Path("net_openvino_model/net.bin"), "weights")
    stop_at(oracle, 1)
    cli(*DETECT, "a.tif", option, given, status=130)
    os.utime(edited, (1e9, 1e9))
    assert "have changed" in cli("detect", "--resume", status=2).err


def test_a_run_of_version_0_1_resumes(oracle, cli):
    objects = [(0, 20, 20, 60, 50), (1, 1900, 10, 1950, 40)]
    write(Path("any.pt"), "weights")
    Path("in").mkdir()
    for name in "ab":
        cv2.imwrite(f"in/{name}.bmp", painted(objects, (2000, 64))[..., ::-1])
    for name in ("any.pt", "in/a.bmp", "in/b.bmp"):
        os.utime(name, (1e9, 1e9))
    write(RUN / ".kcfs-run", "")
    for file in (ROOT / "tests/fixtures/unfinished-detect").iterdir():
        write(RUN / ".unfinished" / file.name, file.read_text().replace("<cwd>", str(Path.cwd())))
    cli("detect", "--resume")
    assert (found_boxes(), len(oracle.views)) == (boxes_of(objects * 2), 1)
