import pytest
import torch

from kcfs.nn.fusion import WeightedConcat


def test_fusion_weights_are_normalised_and_never_negative():
    fusion = WeightedConcat([1, 1, 1])
    fusion.weights.data = torch.tensor([3.0, -2.0, 1.0])
    assert fusion([torch.ones(1, 1, 1, 1)] * 3).flatten().tolist() == pytest.approx(
        [0.75, 0, 0.25], abs=1e-4
    )
