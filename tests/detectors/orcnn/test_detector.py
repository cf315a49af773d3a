"""The oriented detector. All tests of its trained model are here, so that it is trained once."""

import zipfile
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

import kcfs
from kcfs.detectors.orcnn.detector import OrientedRCNNDetector
from kcfs.inference.options import NMSOptions
from kcfs.support.extras import import_extra
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from kcfs.training.transfer import freeze
from tests.helpers import write
from tests.networks import count_parameters
from tests.polygons import TINY_ORCNN, best_ious, painted_quads, quad, write_oriented_dataset
from tests.runs import watched_losses, weights_of


@pytest.mark.parametrize(
    ("cfg", "total", "trainable"),
    [("orcnn-r50.yaml", 41_365_098, 41_139_754), ("orcnn-r101.yaml", 60_357_226, 60_131_882)],
)
def test_the_baselines_have_the_published_sizes(cfg, total, trainable):
    detector = kcfs.build(cfg, nc=15)
    freeze(detector, TrainOptions(), load_recipe(TrainOptions(hyp="paper"), OrientedRCNNDetector))
    assert (count_parameters(detector), count_parameters(detector, trainable=True)) == (
        total,
        trainable,
    )
    assert not detector.train().model[0].body.layer4[0].bn1.training


def test_a_graph_without_batch_norm_trains(tmp_path):
    pools = [[-1, 1, "nn.MaxPool2d", [factor]] for factor in (4, 2)]
    head = [[[0, 1], 1, "FPN", [8]], [-1, 1, "OrientedRCNN", ["nc", 8, 4, 20]]]
    steady = dict.fromkeys(("lr0", "warmup_lr", "warmup_bias_lr"), 0.01) | {"lrf": 1}
    plain = {"optimizer": "SGD", "momentum": 0.9, "weight_decay": 0, "max_gradient": 1000}
    options = {
        "cfg": write(tmp_path / "plain.yaml", {"nc": 2, "backbone": pools, "head": head}),
        "hyp": write(tmp_path / "hyp.yaml", steady | plain | {"nominal_batch": 2, "ema": False}),
        "data": write_oriented_dataset(tmp_path / "set", 2)[0],
    }
    with watched_losses(OrientedRCNNDetector) as calls:
        run = kcfs.train(**options, imgsz=64, epochs=1, batch=2, noamp=True, noplots=True)
    assert run.metrics["steps"] == len(calls) == 8
    detector = calls[0].detector
    assert not any(isinstance(one, torch.nn.BatchNorm2d) for one in detector.modules())
    optimizer = torch.optim.SGD(detector.parameters(), 0.01, 0.9, nesterov=True)
    for call in calls:
        optimizer.zero_grad()
        sum(detector.loss(call.batch, call.settings).values()).backward()
        optimizer.step()
    torch.testing.assert_close(dict(weights_of(run)), dict(detector.state_dict()))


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
