import math

import pytest
import torch

from kcfs.detectors.orcnn import coding
from kcfs.ops.rotated_iou import rotated_iou
from tests.boxes import random_rboxes


def test_both_codings_round_trip():
    rboxes, others = random_rboxes(500, 300), random_rboxes(500, 300, seed=1)
    rboxes[:3, 4] = torch.tensor([0, -math.pi / 2, math.pi / 4])
    midpoints = coding.encode_midpoints(rboxes, others[:, :4])
    assert midpoints[0, 4:].tolist() == pytest.approx([1, 1], abs=1e-4)  # α = W/2 and β = H/2
    refinements = coding.encode_refinements(rboxes, others, torch.zeros_like(others))
    assert refinements[:, 4].abs().max() * 0.1 <= math.pi / 4 + 1e-6
    # Corners within 0.1 px of each other count as level, which is all that the first can lose.
    assert rotated_iou(coding.decode_midpoints(midpoints, others[:, :4]), rboxes).min() > 0.95
    assert rotated_iou(coding.decode_midpoints(midpoints, others[:, :4]), rboxes).median() > 0.9999
    assert rotated_iou(coding.decode_refinements(refinements, others), rboxes).min() > 0.9999


@pytest.mark.parametrize("guess", [-3, 3])
@pytest.mark.parametrize("tilt", [-0.02, 0.02])
def test_a_diamond_is_turned_onto_a_square_the_way_that_was_guessed(guess, tilt):
    square, diamond = torch.tensor([[[0, 0, 9, 9, tilt]], [[0, 0, 9, 9, math.pi / 4]]])
    offsets = coding.encode_refinements(square, diamond, torch.tensor([[0, 0, 0, 0, guess]]))
    assert offsets[0, 4] * 0.1 == pytest.approx(math.copysign(math.pi / 4, guess) + tilt)
