import cv2
import numpy as np
import pytest
from PIL import Image

from tests.helpers import shared


def redness(path):
    red, _, blue = np.array(Image.open(path)).astype(float).transpose(2, 0, 1)
    return red - blue


@pytest.mark.parametrize("window", [1280, 640])
def test_heat_lies_on_the_objects_of_the_chosen_class(cli, tmp_path, monkeypatch, window):
    monkeypatch.setattr("kcfs.inference.tiling.TILE_SIDE", window)
    source = shared("data/NWPU VHR-10 dataset/positive image set/001.jpg")
    cli("detect", "--source", source, "--heatmap", "--nosave", "--classes", "airplane")
    heat = redness(tmp_path / "runs/detect/exp/heatmaps/001.jpg") - 0.55 * redness(source)
    y, x = np.unravel_index(cv2.blur(heat, (15, 15)).argmax(), heat.shape)
    assert 563 < x < 630  # its one label
    assert 478 < y < 573
    assert (heat > 0).mean() < 0.05
    assert not (tmp_path / "runs/detect/exp/001.jpg").exists()


def test_a_layer_can_be_mapped_and_nothing_found_gives_no_heat(cli, fitted, tmp_path):
    source, detect = (
        fitted.images / "scene0.png",
        ["detect", "--weights", fitted.weights, "--source"],
    )
    cli(*detect, source, "--heatmap-layer", 4)
    cli(*detect, source, "--heatmap", "--conf", 1)
    some, none = (
        redness(tmp_path / f"runs/detect/{name}/heatmaps/scene0.png") - 0.55 * redness(source)
        for name in ("exp", "exp2")
    )
    assert np.ptp(none) < 3 < 50 < np.ptp(some)
    assert "layers 0 to 31" in cli(*detect, source, "--heatmap-layer", 32, status=2).err
