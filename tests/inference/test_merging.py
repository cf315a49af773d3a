from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kcfs
from kcfs.inference.merging import merge_tiles
from kcfs.inference.postprocess import NMSConfig
from kcfs.structures.instances import Instances
from kcfs.structures.windows import Grid
from tests.boxes import lattice
from tests.helpers import peak_mib
from tests.polygons import best_ious, painted_quads, quad
from tests.runs import detect_one
from tests.scenery import FOUR_TILES, objects_in, painted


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
    assert objects_in(detect_one(painted(objects, FOUR_TILES))) == sorted(objects)
    assert oracle.tiles == [(1056, 1120)] * 4


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.integers(0, 2**32))
def test_any_boxes_survive_any_seams(oracle, monkeypatch, seed):
    monkeypatch.setattr("kcfs.inference.tiling.TILE_SIDE", 320)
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
    assert objects_in(detect_one(painted(objects, size))) == sorted(objects)


@pytest.mark.parametrize("ends", [((100, 200), (3300, 3000)), ((3300, 100), (200, 2500))])
def test_a_slanted_bridge_is_one_box(oracle, ends):
    pixels = painted([], (3400, 3100))
    cv2.line(pixels, *ends, (250, 70, 70), 40)
    x, y, width, height = cv2.boundingRect((pixels[..., 0] > 160).astype(np.uint8))
    assert objects_in(detect_one(pixels)) == [(0, x, y, x + width, y + height)]


def test_pieces_of_different_classes_stay_apart():
    grid = Grid(FOUR_TILES, FOUR_TILES, 1280, 192, 32)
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


def test_a_crowded_seam_needs_no_table_of_all_pairs():
    grid, boxes = Grid((2000, 1000), (2000, 1000), 1280, 400), lattice(2000) + np.tile([900, 0], 2)
    found = Instances(boxes, np.zeros(2000, np.int64), np.full(2000, 0.5))
    merged, mib = peak_mib(
        lambda: merge_tiles({0: found, 1: found}, grid, NMSConfig(confidence=0, iou=0.45), False)
    )
    assert sorted(merged.boxes.tolist()) == sorted(boxes.tolist())
    assert mib < 60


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
