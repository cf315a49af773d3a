import math

import pytest
import torch

import kcfs
from kcfs.detectors.orcnn.detector import OrientedRCNNDetector
from kcfs.structures.instances import Batch, Instances
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from tests.helpers import write
from tests.polygons import TINY_ORCNN, quad


@pytest.mark.parametrize("hyp", ["default", "paper"])
@pytest.mark.parametrize("objects", [0, 2])
def test_every_weight_gets_a_finite_gradient_with_objects_or_without(tmp_path, hyp, objects):
    detector = kcfs.build(write(tmp_path / "tiny.yaml", TINY_ORCNN))
    quads = torch.tensor(quad(30, 30, 30, 12, 0.5)).float().expand(objects, 4, 2)
    labels = Instances(quads, torch.arange(objects), images=torch.arange(objects))
    recipe = load_recipe(TrainOptions(hyp=hyp), OrientedRCNNDetector)
    terms = detector.loss(Batch(torch.rand(2, 3, 64, 64), labels), recipe.loss)
    sum(terms.values()).backward()
    assert terms["obj"].item() == pytest.approx(math.log(2), abs=0.05)
    assert terms["cls"].item() / recipe.loss.cls == pytest.approx(math.log(3), abs=0.1)
    assert all(one.grad.isfinite().all() for one in detector.parameters())
