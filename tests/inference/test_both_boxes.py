"""A model that gives an oriented and an upright box for each object."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

import kcfs
from kcfs.detectors.dense.decoding import decode
from kcfs.io.preprocessing import Scaling
from kcfs.structures.instances import Instances
from tests.runs import RUN, rows_of, stop_at
from tests.scenery import UTM, objects_in, painted, write_raster

OBJECTS = [(0, 100, 100, 160, 140), (1, 1150, 300, 1250, 340), (0, 900, 500, 1900, 560)]


@pytest.fixture
def dual_oracle(oracle):
    """Its upright boxes are exact, and its oriented ones a fifth narrower."""
    find = oracle._find

    def find_both(tile):
        found = find(tile)
        low, high = found.boxes.split(2, dim=1)
        long, angle = (high - low).max(dim=1, keepdim=True)
        short = 0.8 * (high - low).amin(dim=1, keepdim=True)
        rboxes = torch.cat([(low + high) / 2, long, short, angle * math.pi / 2], dim=1)
        return replace(found, boxes=rboxes, tight_xyxy=found.boxes)

    oracle.oriented, oracle.dual, oracle._find = True, True, find_both
    oracle.scaling = Scaling(scene_below=9)
    return oracle


def test_each_kind_comes_out_whole_across_seams_and_upright_is_the_default(dual_oracle):
    pixels = painted(OBJECTS, (2200, 700))
    [upright] = kcfs.load("any.pt")(pixels)
    [oriented] = kcfs.load("any.pt", boxes="oriented")(pixels)
    assert (upright.oriented, oriented.oriented) == (False, True)
    assert objects_in(upright) == sorted(OBJECTS)
    assert oriented.boxes == pytest.approx(upright.boxes)
    assert sorted(oriented.rboxes[:, 3]) == pytest.approx([32, 32, 48], abs=0.01)


def test_augmenting_keeps_the_upright_box(dual_oracle):
    [found] = kcfs.load("any.pt", augment=True)(painted(OBJECTS[:1], (320, 256)))
    assert found.boxes == pytest.approx(np.array([OBJECTS[0][1:]]), abs=0.6)


def test_a_resumed_scene_keeps_the_upright_boxes(dual_oracle, cli, tmp_path):
    scene = write_raster(tmp_path / "scene.tif", painted(OBJECTS, (3300, 700)), **UTM)
    stop_at(dual_oracle, 3)
    cli("detect", "--weights", "any.pt", "--source", scene, "--save-csv", status=130)
    dual_oracle.tiles.clear()
    cli("detect", "--resume")
    assert len(dual_oracle.tiles) == 1
    heights = [float(row["y2"]) - float(row["y1"]) for row in rows_of(RUN / "predictions.csv")]
    assert sorted(heights) == [40, 40, 60]


@pytest.mark.parametrize("boxes", ["upright", "oriented"])
def test_boats_moored_side_by_side_at_45_degrees_all_survive(dual_oracle, boxes):
    steps = torch.arange(10)[:, None] * torch.tensor([7.5, -7.5])
    centres = torch.tensor([100.0, 160.0]) + steps
    rboxes = torch.cat([centres, torch.tensor([80, 10, math.pi / 4]).expand(10, 3)], dim=1)
    tight = torch.cat([centres - 30, centres + 30], dim=1)  # neighbours have an IoU of 0.62
    boats = Instances(rboxes, torch.zeros(10).long(), torch.full((10,), 0.8), tight_xyxy=tight)
    dual_oracle._find = lambda _: boats
    [found] = kcfs.load("any.pt", boxes=boxes)(painted([], (256, 256)))
    assert len(found) == 10


def test_a_class_without_an_angle_has_its_upright_box_as_both():
    logits = np.zeros((1, 1, 1, 14), np.float32)
    logits[..., 2:12] = [0.5, -1, 0, 1, -1, 0, 0, 0, math.log(2), 0]
    [found] = decode([logits], [8], True, 0.4, np.array([True, False]))
    assert found.boxes[0, 4] == pytest.approx(math.pi / 4)
    assert found.boxes[1] == pytest.approx([4, 4, 64, 32, 0])
    assert found.tight_xyxy == pytest.approx(np.array([[-28, -12, 36, 20]] * 2))


def test_an_upright_model_refuses_to_give_oriented_boxes(oracle):
    with pytest.raises(kcfs.UsageError, match="only upright boxes"):
        kcfs.load("any.pt", boxes="oriented")
