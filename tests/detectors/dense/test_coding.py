import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kcfs.detectors.dense.coding import decode_angles, encode_angles
from kcfs.detectors.dense.decoding import decode
from tests.polygons import iou, polygon

ANGLES = st.floats(-math.pi / 2, math.pi / 2)


@given(ANGLES, st.floats(1, 30))
def test_any_box_comes_back_from_its_angle_vectors(angle, aspect):
    [decoded] = decode_angles(encode_angles(np.array([[0, 0, 10 * aspect, 10, angle]])))
    boxes = (polygon(0, 0, 10 * aspect, 10, turn) for turn in (angle, decoded))
    assert iou(*boxes) > 0.999


@pytest.mark.parametrize(("sides", "border"), [((40, 10), math.pi / 2), ((20, 20), math.pi / 4)])
def test_the_vectors_do_not_jump_where_the_angle_does(sides, border):
    below, above = encode_angles(np.array([[0, 0, *sides, turn] for turn in (border, -border)]))
    assert below == pytest.approx(above, abs=1e-9)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_logits_become_the_boxes_worked_out_by_hand(convert):
    fine, coarse = (np.full((2, side, side, 6), -9, np.float32) for side in (4, 2))
    fine[1, 2, 3] = [0.5, -0.25, 0, math.log(0.5), 2, -9]
    coarse[0, 0, 1] = [0, 0, math.log(2), 0, 0, 1]  # two classes at once
    first, second = decode([convert(fine), convert(coarse)], [8, 16], False, 0.25)
    assert np.asarray(second.boxes) == pytest.approx(np.array([[16, 10, 48, 26]]))
    assert np.asarray(first.boxes) == pytest.approx(np.array([[-40, -24, 88, 40]] * 2))
    assert (first.classes.tolist(), second.classes.tolist()) == ([0, 1], [0])
    assert first.scores.tolist() == pytest.approx([0.5, 1 / (1 + math.exp(-1))])
