import signal
from dataclasses import replace
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rasterio.transform import Affine

import kcfs
from kcfs.inference.merging import merge_tiles
from kcfs.inference.postprocess import NMSConfig
from kcfs.io.scenes import ImageFile, Scene
from kcfs.io.sources import output_names
from kcfs.structures.instances import Instances
from kcfs.structures.windows import Grid
from tests.helpers import paint, write
from tests.scenery import UTM, objects_in, on_map, painted, read_layer, write_layer, write_raster

SIZE = (2000, 1900)  # two windows each way, which overlap from x = 880 to 1120 and y = 844 to 1056
RUN = "runs/detect/exp"


def find(source, **options):
    return kcfs.load("any.pt", **options)(source)[0]


@pytest.mark.parametrize(
    "objects",
    [
        pytest.param([(0, 1100, 300, 1140, 320), (0, 980, 500, 1020, 520)], id="on seams"),
        pytest.param([(0, 980, 930, 1020, 970), (1, 1100, 1040, 1140, 1070)], id="at four windows"),
        pytest.param([(0, 700, 700, 1300, 1200), (1, 990, 940, 1010, 960)], id="inside another"),
        pytest.param([(0, 700, 300, 1400, 330), (0, 760, 333, 1500, 363)], id="side by side"),
        pytest.param([(0, 20, 935, 1980, 965)], id="longer than a window"),
        pytest.param([(0, 600, 300, 1115, 330), (0, 885, 400, 1500, 430)], id="nearly cut"),
        pytest.param([(0, 0, 0, 30, 30), (1, 1970, 1870, 2000, 1900)], id="in the corners"),
    ],
)
def test_each_object_comes_out_once_and_whole(oracle, objects):
    assert objects_in(find(painted(objects, SIZE))) == sorted(objects)
    assert oracle.views == [(1056, 1120)] * 4


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.integers(0, 2**32))
def test_any_boxes_survive_any_seams(oracle, monkeypatch, seed):
    monkeypatch.setattr("kcfs.inference.tiling.WINDOW", 320)
    monkeypatch.setattr("kcfs.inference.tiling.OVERLAP", 64)
    oracle.scaling = replace(oracle.scaling, imgsz=64)
    rng = np.random.default_rng(seed)
    size, objects = rng.integers(400, 1200, 2), []
    for _ in range(60):
        corner = rng.integers(0, size - 8)
        box = np.r_[corner, np.minimum(corner + (8 * 100 ** rng.random(2) ** 2).astype(int), size)]
        if all(
            (box[:2] > np.add(other[3:], 1)).any() or (box[2:] < np.subtract(other[1:3], 1)).any()
            for other in objects
        ):
            objects.append((int(rng.integers(2)), *box.tolist()))
    assert objects_in(find(painted(objects, size))) == sorted(objects)


@pytest.mark.parametrize("ends", [((100, 200), (3300, 3000)), ((3300, 100), (200, 2500))])
def test_a_slanted_bridge_is_one_box(oracle, ends):
    pixels = painted([], (3400, 3100))
    cv2.line(pixels, *ends, (250, 70, 70), 40)
    x, y, width, height = cv2.boundingRect((pixels[..., 0] > 160).astype(np.uint8))
    assert objects_in(find(pixels)) == [(0, x, y, x + width, y + height)]


@pytest.mark.parametrize("streams", [0, 3])
def test_batches_and_lanes_change_no_result(oracle, streams):
    oracle.streams, threads = streams, torch.get_num_threads()
    objects = [[(0, 10 + n, 10, 90, 50)] for n in range(7)]
    sizes = [(640, 64), (640, 64), SIZE, (640, 96), (640, 64), SIZE, (640, 64)]
    results = kcfs.load("any.pt")(list(map(painted, objects, sizes)))
    assert list(map(objects_in, results)) == objects
    assert torch.get_num_threads() == threads


def test_pieces_of_different_classes_stay_apart():
    grid = Grid(SIZE, SIZE, 1280, 192, 32)
    pieces = {
        index: Instances(np.array([box], float), np.array([index]), np.array([0.9]))
        for index, box in enumerate(([500, 0, 1120, 50], [880, 0, 1500, 50]))
    }
    assert (
        len(
            merge_tiles(pieces, grid, NMSConfig(confidence=0, iou=0.5, agnostic=False), False).boxes
        )
        == 2
    )
    assert merge_tiles(
        pieces, grid, NMSConfig(confidence=0, iou=0.5, agnostic=True), False
    ).boxes.tolist() == [[500, 0, 1500, 50]]


@pytest.mark.parametrize("kind", ["nodata", "nan", "alpha"])
def test_a_border_gives_no_boxes_and_does_not_change_the_stretch(oracle, tmp_path, kind):
    objects = [(0, 1210, 300, 1400, 420), (1, 1500, 1300, 1700, 1500)]
    values, profile = painted(objects, SIZE).astype(np.float32) * 8, {}
    values[:, :1200] = np.nan if kind == "nan" else 60_000
    if kind == "nodata":
        profile = {"nodata": 60_000}
    elif kind == "alpha":
        values = np.dstack([values, np.where(values[..., 0] < 60_000, 65_535, 0)]).astype(np.uint16)
        profile = {"photometric": "RGB", "alpha": "YES"}
    assert objects_in(find(write_raster(tmp_path / "a.tif", values, **UTM, **profile))) == objects
    assert len(oracle.views) == 2  # the empty windows are skipped


def test_a_box_on_nodata_is_dropped(oracle, tmp_path):
    pixels = painted([], (640, 640))
    pixels[:, :300] = 0
    path = write_raster(tmp_path / "a.tif", pixels, nodata=0, **UTM)
    find_in = oracle._find
    oracle._find = lambda _: find_in(
        painted([(0, 100, 50, 200, 90), (0, 280, 200, 380, 240)], (640, 640))
    )
    assert objects_in(find(path)) == [(0, 280, 200, 380, 240)]


def test_the_stretch_is_the_same_in_every_window(tmp_path):
    values = np.linspace(0, 2000, 3000, dtype=np.uint16)[None, :, None].repeat(50, 0).repeat(4, 2)
    scene = Scene(ImageFile(write_raster(tmp_path / "a.tif", values, **UTM)))
    assert np.array_equal(scene.read((100, 0, 400, 50)), scene.read()[:, 100:400])
    assert scene.read()[0, [0, 1500, 2999], 0] == pytest.approx([0, 128, 255], abs=1)


def test_bands_are_chosen(oracle, tmp_path):
    pixels = painted([(0, 10, 10, 50, 60)], (640, 640))
    path = write_raster(
        tmp_path / "a.tif", np.dstack([pixels[..., 1], pixels[..., ::-1], pixels[..., 1]]), **UTM
    )
    assert objects_in(find(path, bands=[4, 3, 2])) == [(0, 10, 10, 50, 60)]
    with pytest.raises(kcfs.UsageError, match="no band 6, only 5"):
        find(path, bands=[6])


@pytest.mark.parametrize(
    ("place", "view"),
    [
        (UTM | {"transform": Affine(0.05, 0, 500_000, 0, -0.05, 6_650_000)}, (192, 256)),
        # At 60° north, a Mercator metre and a degree of longitude have half their usual length.
        ({"crs": "EPSG:3857", "transform": Affine(0.1, 0, 0, 0, -0.1, 8_399_738)}, (192, 256)),
        ({"crs": "EPSG:4326", "transform": Affine(8.98e-7, 0, 9, 0, -8.98e-7, 60)}, (384, 256)),
    ],
)
def test_a_scene_is_resampled_to_the_models_ground_resolution(oracle, tmp_path, place, view):
    oracle.scaling = replace(oracle.scaling, gsd=0.5)
    found = find(
        write_raster(tmp_path / "a.tif", painted([(0, 500, 700, 900, 1000)], (2500, 1900)), **place)
    )
    assert oracle.views == [view]
    assert found.boxes[0] == pytest.approx([500, 700, 900, 1000], abs=10)


def test_a_plain_image_takes_its_scale_from_the_options(oracle, cli, tmp_path):
    cv2.imwrite("a.png", painted([], (2560, 1280)))
    command = ("detect", "--weights", "any.pt", "--source", "a.png", "--nosave")
    assert "Give --scale" in cli(*command, "--gsd", 0.1, status=2).err
    oracle.scaling = replace(oracle.scaling, gsd=0.5)
    assert "scaled by 0.2, from 0.1 to the model's 0.5 m" in cli(*command, "--gsd", 0.1).out
    assert "scaled by 0.4" in cli(*command, "--scale", 0.4).out
    assert "scaled by 0.25" in cli(*command, "--imgsz", 640).out
    assert oracle.views == [(256, 512), (512, 1024), (320, 640)]
    assert "enlarged 60 times" in cli(*command, "--gsd", 30, status=1).err


def test_a_vrt_gives_one_layer_without_doubles(oracle, cli, tmp_path):
    objects = [(0, 980, 100, 1020, 140), (1, 1500, 1500, 1540, 1520)]
    pixels = painted(objects, SIZE)
    for half in (0, 1):
        write_raster(tmp_path / f"{half}.tif", pixels[:, 1000 * half : 1000 * half + 1000], **UTM)
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{half}.tif</SourceFilename>'
            f'<SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" xSize="1000" ySize="1900"/>'
            f'<DstRect xOff="{1000 * half}" yOff="0" xSize="1000" ySize="1900"/></SimpleSource>'
            for half in (0, 1)
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    place = "<SRS>EPSG:32633</SRS><GeoTransform>500000,0.5,0,6650000,0,-0.5</GeoTransform>"
    write(
        tmp_path / "all.vrt",
        f'<VRTDataset rasterXSize="2000" rasterYSize="1900">{place}{bands}</VRTDataset>',
    )
    command = ("detect", "--weights", "any.pt", "--source", "all.vrt")
    cli(*command)
    assert sorted(shape.bounds for shape in read_layer(f"{RUN}/all.gpkg")[1]) == [
        on_map(one[1:]).bounds for one in objects
    ]
    (tmp_path / "1.tif").unlink()
    assert "1.tif" in cli(*command, status=1).err


def test_an_area_of_interest_limits_the_work(oracle, cli, tmp_path):
    objects = [(0, 100, 100, 140, 140), (0, 700, 700, 740, 740), (0, 1500, 1500, 1540, 1540)]
    write_raster(tmp_path / "a.tif", painted(objects, SIZE), **UTM)
    write_layer(tmp_path / "aoi.gpkg", [on_map((-900, -900, 500, 500))])
    cli("detect", "--weights", "any.pt", "--source", "a.tif", "--aoi", "aoi.gpkg")
    assert [shape.bounds for shape in read_layer(f"{RUN}/a.gpkg")[1]] == [
        on_map(objects[0][1:]).bounds
    ]
    assert len(oracle.views) == 1


def test_an_interrupted_folder_resumes_within_its_scene(oracle, cli, tmp_path):
    for name in "abc":
        write_raster(
            tmp_path / f"in/{name}.tif",
            painted([(0, 20, 935, 1980, 965), (1, 5, 5, 25, 25)], SIZE),
            **UTM,
        )
    command = ("detect", "--weights", "any.pt", "--source", "in", "--save-csv", "--nosave")
    cli(*command, "--name", "unbroken")
    views = count(1)
    oracle.before_view = lambda: (
        next(views) == 7 and signal.default_int_handler(signal.SIGINT, None)
    )
    cli(*command, status=130)
    assert sorted(path.name for path in (tmp_path / RUN).glob("[!.]*")) == ["a.gpkg"]
    with next((tmp_path / RUN).glob(".*/*.jsonl")).open("a") as journal:
        journal.write('\n{"file": "cut sh')
    assert "--conf-thres cannot change" in cli("detect", "--resume", "--conf", 0.5, status=2).err
    oracle.views.clear()
    assert "Found 3 storage tank, 3 car" in cli("detect", "--resume").out.replace(
        "3 car, 3 storage tank", "3 storage tank, 3 car"
    )
    assert len(oracle.views) == 6
    tables = [
        (tmp_path / f"runs/detect/{name}/predictions.csv").read_bytes()
        for name in ("exp", "unbroken")
    ]
    assert tables[0] == tables[1]
    assert "no unfinished run" in cli("detect", "--resume", status=2).err


def test_a_preview_is_of_bounded_size(oracle, cli, tmp_path):
    write_raster(tmp_path / "a.tif", painted([(0, 8000, 20, 8100, 60)], (8192, 100)), **UTM)
    cli("detect", "--weights", "any.pt", "--source", "a.tif", "--save-crop")
    assert cv2.imread(f"{RUN}/a.jpg").shape == (50, 4096, 3)
    assert cv2.imread(f"{RUN}/crops/car/a_1.jpg").shape == (50, 110, 3)


def test_a_video_gives_a_video_and_labels_for_each_frame(oracle, cli, tmp_path):
    writer = cv2.VideoWriter("flight.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (640, 320))
    for frame in range(6):
        writer.write(
            painted([(0, 64 * frame, 64, 64 * frame + 64, 128)], (640, 320))[..., ::-1].copy()
        )
    writer.release()
    write(tmp_path / "broken.mp4", "no video")
    printed = cli(
        "detect", "--weights", "any.pt", "--source", ".", "--save-txt", "--vid-stride", 2, status=1
    )
    assert "broken.mp4: this is not a video" in printed.err
    for frame in (1, 3, 5):
        row = np.loadtxt(f"{RUN}/labels/flight_{frame}.txt")
        assert row == pytest.approx([0, frame / 10 - 0.05, 0.3, 0.1, 0.2], abs=0.01)
    saved = cv2.VideoCapture(f"{RUN}/flight.mp4")
    assert (saved.get(cv2.CAP_PROP_FRAME_COUNT), saved.get(cv2.CAP_PROP_FPS)) == (3, 5)


def test_a_glob_does_not_read_earlier_results(oracle, cli, tmp_path):
    paint(tmp_path / "in/a.jpg")
    for _ in range(2):
        assert "1/1 " in cli("detect", "--weights", "any.pt", "--source", "**/*.jpg").out


def test_no_image_takes_the_name_of_a_videos_frame():
    names = output_names([Path("clip.mp4"), Path("clip_2.png")], ".")
    assert [name.stem for name in names] == ["clip", "clip_2.png"]


def test_one_class_is_chosen_by_number_or_by_a_name_that_is_one(oracle):
    model, pixels = kcfs.load("any.pt"), painted([(0, 5, 5, 50, 50), (1, 60, 5, 90, 50)], (640, 64))
    model.rename(["1", "2"], "a test")
    assert [model(pixels, classes=one)[0].counts() for one in ("1", 1)] == [{"1": 1}, {"2": 1}]
