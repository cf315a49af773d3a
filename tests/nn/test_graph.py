import copy

import pytest
import torch

import kcfs
from kcfs.detectors.build import build_detector
from kcfs.detectors.dense.detector import DenseDetector
from kcfs.structures.instances import Batch, Instances
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from tests.helpers import ROOT, TINY_GRAPH


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([-1, 1, "Cnov", [16]], "layer 3 .*unknown module. Did you mean 'Conv'"),
        ([-1, 1, "__import__('os').getcwd", []], "layer 3 .*unknown module"),
        ([-1, 1, "Conv", [16, 3, 1, None, 5]], "layer 3 .*divisible.*16 channels"),
        ([[0, 2], 1, "Concat", [1]], "layer 3 .*stride 2.*stride 8"),
        ([7, 1, "Conv", [16]], "layer 3: 'from' must name an earlier layer"),
        ([-1, "Conv"], "layer 3: expected"),
    ],
)
def test_a_bad_row_is_named(row, message):
    graph = copy.deepcopy(TINY_GRAPH)
    graph["head"][0] = row
    with pytest.raises(kcfs.UsageError, match=message):
        build_detector(graph, "mine.yaml")


@pytest.mark.parametrize("cfg", sorted(path.name for path in (ROOT / "models").glob("*.yaml")))
def test_every_graph_takes_any_size_and_trains_every_parameter(cfg):
    model = kcfs.build(cfg, nc=3)
    with torch.no_grad():
        output = model(torch.rand(2, 3, 70, 100))
    box = torch.tensor([[10.0, 10], [50, 10], [50, 40], [10, 40]])
    boxes = box[None] if model.oriented else box[::2].reshape(1, 4)
    labels = Instances(boxes, torch.tensor([1]), images=torch.tensor([0]))
    terms = model.loss(
        Batch(torch.rand(2, 3, 64, 64), labels), load_recipe(TrainOptions(), type(model)).loss
    )
    sum(terms.values()).backward()
    box_columns = 4 if type(model) is DenseDetector else 5  # with an objectness or an angle
    assert output.shape[::2] == (2, box_columns + 4 * model.dual + 3)
    assert all(one.grad is not None and one.grad.isfinite().all() for one in model.parameters())
