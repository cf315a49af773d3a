"""The dense detector from start to finish, for both kinds of box."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import kcfs
from kcfs.cli import main
from kcfs.studies.costs import gflops
from tests.helpers import write
from tests.networks import TINY_DENSE
from tests.polygons import best_ious, write_oriented_dataset


@pytest.fixture(scope="module", params=["Dense", "OrientedDense", "DualDense"])
def trained(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dense")
    data, labels = write_oriented_dataset(folder / "set", 16)
    cfg = write(folder / "tiny.yaml", TINY_DENSE | {"detector": request.param})
    hyp = write(folder / "hyp.yaml", {"lr0": 0.02, "mosaic": 0, "scale": 0.1})
    options = {"imgsz": 96, "epochs": 40, "noval": True, "noplots": True, "noamp": True}
    run = kcfs.train(cfg=cfg, data=data, hyp=hyp, project=folder, **options)
    boxes = "upright" if request.param == "Dense" else "oriented"
    return SimpleNamespace(run=run, labels=labels, images=folder / "set/images", boxes=boxes)


@pytest.mark.parametrize("augment", [False, True])
def test_bars_and_squares_get_tight_boxes(trained, augment):
    overlaps = []
    for found in kcfs.load(trained.run.weights, augment=augment, boxes=trained.boxes)(
        trained.images
    ):
        wanted = np.array([corners for _, corners in trained.labels[found.file.path.stem]])
        if trained.boxes == "upright":
            bounds = np.hstack([wanted.min(axis=1), wanted.max(axis=1)])
            wanted = bounds[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
        assert sorted(found.classes) == [0, 1]
        overlaps.append(best_ious(wanted, found.corners))
    # A square at a random angle would overlap its label by 0.79.
    assert (np.mean(overlaps, axis=0) > [0.8, 0.87]).all()


def test_exports_detect_as_the_checkpoint(trained, tmp_path):
    pytest.importorskip("onnxscript", reason="the export extra is not installed")
    weights = trained.run.weights
    command = ["export", "--weights", str(weights), "--out", str(tmp_path), "--include", "openvino"]
    assert main([*command, "onnx"]) == 0
    assert main([*command, "--int8"]) == 0
    wanted = kcfs.load(weights, noamp=True)(trained.images)
    for name in ("best.onnx", "best_openvino_model"):
        for one, found in zip(wanted, kcfs.load(name, noamp=True)(trained.images), strict=True):
            assert found.corners == pytest.approx(one.corners, abs=0.01)
            assert found.scores == pytest.approx(one.scores, abs=1e-4)
    int8 = kcfs.validate(weights="best_int8_openvino_model", boxes=trained.boxes, noplots=True)
    assert int8.metrics["map50"] > 0.95


def test_heatmaps_are_drawn(trained, cli, tmp_path):
    cli("detect", "--weights", trained.run.weights, "--source", trained.images, "--heatmap")
    assert len(list(tmp_path.glob("runs/detect/exp/heatmaps/*"))) == 16


@pytest.mark.parametrize("cfg", ["kcfs2-n.yaml", "kcfs2-n-obb.yaml"])
def test_the_graphs_for_a_cpu_cost_at_most_6_gflops(cfg):
    assert gflops(kcfs.build(cfg), 640) <= 6


@pytest.mark.parametrize("base", ["kcfs-n.yaml", "yolov5n.yaml", "orcnn-x-tiny.yaml"])
def test_one_line_gives_any_graph_the_head(base, tmp_path):
    detector = kcfs.build(
        write(tmp_path / "a.yaml", {"base": base, "detector": "orienteddense"}), nc=3
    )
    assert detector.oriented
    assert detector.eval()(torch.zeros(1, 3, 128, 128)).shape[2] == 5 + 3
