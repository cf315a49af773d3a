"""Oriented boxes through the readers and the commands."""

import csv
import json
import math
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely
import torch

import kcfs
from kcfs.data.convert import convert
from kcfs.data.demo import demo_dataset
from kcfs.data.load import open_dataset
from kcfs.data.sampler import CropSampler
from kcfs.data.transforms import Crop, warp
from kcfs.detectors.orcnn.detector import OrientedRCNNDetector
from kcfs.inference.options import NMSOptions
from kcfs.io.preprocessing import Scaling
from kcfs.structures.instances import Instances
from kcfs.support.extras import import_extra
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from tests.helpers import errors_of, paint, shared, write
from tests.polygons import TINY_ORCNN, best_ious, painted_quads, quad, write_oriented_dataset
from tests.scenery import UTM, write_layer, write_raster


@pytest.fixture(scope="module")
def turned(tmp_path_factory):
    """A very small ORCNN-X, after training on eight images."""
    folder = tmp_path_factory.mktemp("turned")
    data, labels = write_oriented_dataset(folder / "set", 8)
    options = {
        "cfg": write(folder / "tiny.yaml", TINY_ORCNN),
        "hyp": write(folder / "hyp.yaml", {"proposals": 32, "rois": 32, "lr0": 0.006, "mosaic": 0}),
        "data": data,
        "imgsz": 96,
        "device": "cpu",
        "noval": True,
    }
    run = kcfs.train(**options, epochs=45, project=folder)
    return SimpleNamespace(run=run, options=options, labels=labels, images=folder / "set/images")


def patches(pixels):
    """The class and OpenCV's rectangle of each patch of red and blue."""
    for category, band in enumerate((0, 2)):
        mask = (pixels[..., band] > 160).astype(np.uint8)
        for outline in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
            (x, y), (width, height), degrees = cv2.minAreaRect(outline)
            yield category, (x + 0.5, y + 0.5, width + 0.3, height + 0.3, math.radians(degrees))


@pytest.fixture
def turning_oracle(oracle):
    def find(view):
        rows = torch.tensor([[*rbox, category] for category, rbox in patches(view)]).reshape(-1, 6)
        return Instances(rows[:, :5], rows[:, 5].long(), torch.full((len(rows),), 0.8))

    oracle.oriented, oracle._find = True, find


def test_it_learns_bars_and_squares_at_their_angles(turned):
    metrics = turned.run.metrics
    assert (metrics["protocol"], metrics["oriented"]) == ("dota", True)
    assert metrics["map50"] > 0.9
    for objects, found in zip(
        turned.labels.values(), kcfs.load(turned.run.weights)(turned.images), strict=True
    ):
        assert min(best_ious([corners for _, corners in objects], found.corners)) > 0.6
        assert found.boxes.shape == (len(found), 4)
    assert metrics["map75"] > 0.7  # which a square at a wrong angle misses
    assert (turned.run.folder / "review.html").is_file()


def test_saved_corners_and_a_submission_score_as_the_model(turned):
    run = kcfs.validate(weights=turned.run.weights, save_conf=True, save_dota=True, noplots=True)
    zipfile.ZipFile(run.folder / "Task1.zip").extractall("task")
    assert sorted(path.name for path in Path("task").iterdir()) == [
        "Task1_car.txt",
        "Task1_storage tank.txt",
    ]
    for folder in (run.folder / "labels", "task"):
        again = kcfs.validate(predictions=folder, data=turned.options["data"], noplots=True)
        assert again.metrics["oriented"]
        assert again.metrics["map50_95"] == pytest.approx(turned.run.metrics["map50_95"], abs=0.005)


def test_a_seed_repeats_a_run_although_the_loss_samples(turned):
    first, second = (kcfs.train(**turned.options, epochs=1, noplots=True) for _ in range(2))
    a, b = (torch.load(run.weights)["weights"] for run in (first, second))
    assert all(torch.equal(a[name], b[name]) for name in a)


def test_upright_labels_cannot_teach_angles_but_can_score_them(turned, quick, cli):
    printed = cli("train", "--cfg", turned.options["cfg"], "--data", quick["data"], status=2)
    assert "its labels are upright" in printed.err
    run = kcfs.validate(weights=turned.run.weights, data=quick["data"], noplots=True)
    assert (run.metrics["protocol"], run.metrics["oriented"]) == ("coco", False)


def test_an_export_has_only_standard_operators_and_finds_the_same(turned, cli):
    pytest.importorskip("onnxscript", reason="the export extra is not installed")
    cli("export", "--weights", turned.run.weights, "--include", "onnx", "openvino", "--out", ".")
    assert {node.domain for node in import_extra("onnx").load("best.onnx").graph.node} == {""}
    wide = [painted_quads([(0, quad(30 + 40 * n, 30, 36, 14, n))], (192, 64), n) for n in range(3)]
    ours = kcfs.load(turned.run.weights, noamp=True, scale=1)
    for name in ("best.onnx", "best_openvino_model"):
        theirs = kcfs.load(name, scale=1)
        batched = theirs.predictor.stream(wide, theirs.nms_config(NMSOptions()), 3)
        for wanted, found in zip(ours(wide), batched, strict=True):
            assert len(wanted) > 0
            assert found.corners == pytest.approx(wanted.corners, abs=0.05)


@pytest.mark.parametrize(("protocol", "key"), [(None, "voc07"), ("voc12", "voc12")])
def test_scores_are_the_dota_devkits(protocol, key):
    found = shared("expected/dota-task1")
    run = kcfs.validate(
        data=shared("data/dota-sample"), predictions=found, protocol=protocol, noplots=True
    )
    aps = {name: row["ap50"] for name, row in run.metrics["per_class"].items()}
    assert aps == pytest.approx(json.loads((found / "ap50.json").read_text())[key], abs=1e-4)
    assert run.metrics["protocol"] == (protocol or "dota")


def test_a_scene_gives_each_object_once_and_whole(turning_oracle):
    rng = np.random.default_rng(0)
    objects = [
        (0, quad(x + rng.uniform(-9, 9), y + rng.uniform(-9, 9), 70, 20, rng.uniform(0, 3)))
        for x in range(60, 2600, 101)
        for y in range(60, 800, 101)
    ]
    objects.append((1, quad(1300, 1500, 2000, 60, 0.45)))  # longer than any window
    [found] = kcfs.load("any.pt")(painted_quads(objects, (2700, 2100)))
    assert found.tiling.windows > 4
    assert len(found) == len(objects)
    assert min(best_ious([corners for _, corners in objects], found.corners)) > 0.85


def test_detect_writes_corners_and_measures_on_the_map(turning_oracle, cli, tmp_path):
    corners = quad(1500, 200, 200, 40, math.radians(-60))  # 30° east of north
    write_raster(tmp_path / "port.tif", painted_quads([(0, corners)], (1800, 400)), **UTM)
    cli(
        "detect",
        "--weights",
        "any.pt",
        "--source",
        "port.tif",
        "--save-conf",
        "--save-csv",
        "--save-dota",
    )
    run = tmp_path / "runs/detect/exp"
    row = np.loadtxt(run / "labels/port.txt")
    with (run / "predictions.csv").open(encoding="utf-8-sig") as file:
        header, line = csv.reader(file)
    task = zipfile.ZipFile(run / "Task1.zip").read("Task1_car.txt").split()
    assert (header[-1], task[0]) == ("y4", b"port")
    for written in (row[1:9].reshape(4, 2) * (1800, 400), line[3:], task[2:]):
        assert best_ious([corners], np.array(written, float).reshape(1, 4, 2))[0] > 0.93
    about, _, [shape], values = pyogrio.raw.read(run / "port.gpkg")
    fields = {name: column[0] for name, column in zip(about["fields"], values, strict=True)}
    points = shapely.get_coordinates(shapely.from_wkb(shape)).T
    degrees = pyproj.Transformer.from_crs(UTM["crs"], 4326, always_xy=True).transform(*points)
    sides = sorted(pyproj.Geod(ellps="WGS84").line_lengths(*degrees))
    assert (fields["length"], fields["width"]) == pytest.approx((sides[-1], sides[0]), abs=0.01)
    assert fields["orientation"] == pytest.approx(30, abs=0.5)


def test_views_keep_boxes_on_their_objects_at_any_angle(tmp_path):
    samples = open_dataset(write_oriented_dataset(tmp_path, 4)[0]).with_boxes(True).samples
    recipe = replace(
        load_recipe(TrainOptions(), OrientedRCNNDetector), hsv_h=0, hsv_s=0, hsv_v=0, mosaic=0.5
    )
    batch = CropSampler(samples, recipe, Scaling(imgsz=192), 0).batch(0, 16)
    ious = [
        iou
        for image, pixels in enumerate(batch.images)
        if (batch.instances.images == image).any()
        for iou in best_ious(
            batch.instances.boxes[batch.instances.images == image],
            [quad(*rbox) for _, rbox in patches(pixels)],
        )
    ]
    assert np.percentile(ious, 25) > 0.85


def test_round_objects_keep_upright_boxes_in_turned_views():
    samples = open_dataset(demo_dataset(oriented=True)).with_boxes(True).samples
    batch = CropSampler(
        samples, load_recipe(TrainOptions(), OrientedRCNNDetector), Scaling(), 0
    ).batch(0, 8)
    level = np.abs(batch.instances.boxes[:, 0] - batch.instances.boxes[:, 1]).min(axis=1) < 1e-6
    assert set(batch.instances.classes) == {0, 1, 2}
    assert level.tolist() == (batch.instances.classes == 2).tolist()


def test_hrsc_is_read_as_published():
    dataset = open_dataset(shared("data/hrsc-sample"))
    [sample] = dataset.samples
    assert (dataset.format, dataset.names) == ("hrsc", ["ship"])
    assert sample.instances.xyxy.tolist() == [[318, 39, 766, 759]]
    assert (
        best_ious([quad(522.6854, 396.3961, 777.237, 189.8481, 1.078961)], sample.instances.boxes)[
            0
        ]
        > 0.9999
    )


def hrsc_text(angle):
    values = {"cx": 60, "cy": 60, "w": 50, "h": 10, "ang": angle}
    tags = "".join(f"<mbox_{key}>{value}</mbox_{key}>" for key, value in values.items())
    return f"<HRSC_Image>\n<HRSC_Object>{tags}</HRSC_Object></HRSC_Image>"


def test_hrsc_lists_pick_one_of_its_copies_and_degrees_are_refused(tmp_path):
    for stem, split in enumerate(("train", "val", "test")):
        write(tmp_path / f"ImageSets/{split}.txt", f"{stem}\n")
        for part in ("FullDataSet", "Train"):
            paint(tmp_path / part / f"AllImages/{stem}.bmp", seed=stem)
            write(tmp_path / part / f"Annotations/{stem}.xml", hrsc_text(45 if stem == 2 else 0.5))
    dataset = open_dataset("hrsc2016.yaml", data_root=tmp_path)
    assert [one.id for one in dataset.splits["val"]] == ["FullDataSet/AllImages/1.bmp"]
    [error] = errors_of(dataset)
    assert "2.xml" in error
    assert "degrees" in error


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


def test_a_gis_polygon_becomes_its_smallest_rectangle(tmp_path):
    corners = quad(100, 80, 90, 30, 1.0)
    write_raster(tmp_path / "a.tif", painted_quads([], (200, 160)), **UTM)
    shape = shapely.Polygon([UTM["transform"] @ tuple(point) for point in corners])
    write_layer(tmp_path / "a.gpkg", [shape.buffer(-1).buffer(1)])
    assert (
        best_ious([corners], open_dataset(tmp_path / "a.tif").samples[0].instances.boxes)[0] > 0.98
    )


def test_a_crop_on_an_object_holds_it_whole_at_any_angle(tmp_path):
    corners = quad(400, 400, 40, 16, 0.3)
    paint(tmp_path / "images/a.png", size=(800, 800))
    write(tmp_path / "labels/a.txt", "0 " + " ".join(map(str, corners.flatten() / 800)))
    data = write(tmp_path / "data.yaml", {"train": "images", "val": "images"})
    recipe = replace(
        load_recipe(TrainOptions(), OrientedRCNNDetector), on_object=1, mosaic=0, scale=0, crop=128
    )
    batch = CropSampler(open_dataset(data).samples, recipe, Scaling(imgsz=800), 0).batch(0, 32)
    assert shapely.area(shapely.polygons(batch.instances.boxes)).tolist() == pytest.approx(
        [640] * 32
    )


def test_a_cut_box_is_judged_by_what_shows_and_not_by_the_box_around_that():
    diamond = quad(-10, 50, 40, 40, math.pi / 4)  # of which 21% is in view
    view = Crop(np.zeros((100, 100, 3), np.uint8), Instances(diamond[None], np.array([0])))
    assert [len(warp(view, np.eye(3), 100, 100, least).instances) for least in (0.2, 0.22)] == [
        1,
        0,
    ]


def test_heat_lies_on_oriented_objects_and_augment_keeps_them(turned, cli, tmp_path):
    stem, objects = next(iter(turned.labels.items()))
    source = turned.images / f"{stem}.png"
    cli("detect", "--weights", turned.run.weights, "--source", source, "--heatmap")
    drawn = cv2.imread(str(tmp_path / "runs/detect/exp/heatmaps" / source.name))
    colours = (drawn - 0.55 * cv2.imread(str(source))) / 0.45
    scale = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_JET).reshape(-1, 3)
    heat = np.abs(colours[:, :, None] - scale).sum(axis=3).argmin(axis=2)
    inside = np.zeros(heat.shape, np.uint8)
    cv2.fillPoly(inside, [corners.round().astype(np.int32) for _, corners in objects], 1)
    assert heat[inside == 1].mean() > 5 * heat[inside == 0].mean() + 10
    assert (
        kcfs.validate(weights=turned.run.weights, augment=True, noplots=True).metrics["map50"] > 0.9
    )


def test_a_study_compares_oriented_variants(turned):
    head = [[TINY_ORCNN["head"][0][0], 1, "FPN", [16]], TINY_ORCNN["head"][-1]]
    study = {
        "data": str(turned.options["data"]),
        "train": {"imgsz": 64, "epochs": 1, "batch_size": 2, "hyp": str(turned.options["hyp"])},
        "val": {"max_size": 50},
        "common": {"base": str(turned.options["cfg"])},
        "variants": {"FPN": {"head": head}, "W-PAFPN": None},
    }
    table = (kcfs.ablate(write(Path("necks.yaml"), study), seeds=1) / "table.md").read_text("utf-8")
    assert "the dota protocol" in table
    assert "up to 50 px" in table


def test_ucas_corners_reach_the_views():
    samples = open_dataset(shared("data/ucas-aod-sample")).with_boxes(True).samples
    written = np.loadtxt(shared("data/ucas-aod-sample/CAR/P0001.txt"))[:, :8].reshape(-1, 4, 2)
    assert min(best_ious(written, samples[0].instances.boxes)) > 0.999
    batch = CropSampler(
        samples, load_recipe(TrainOptions(), OrientedRCNNDetector), Scaling(), 0
    ).batch(0, 2)
    assert batch.instances.boxes.shape[1:] == (4, 2)
