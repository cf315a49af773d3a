import copy
import json

import pytest
import torch

import kcfs
from kcfs.checkpoint.weights import load_checkpoint
from kcfs.detectors.build import build_detector
from kcfs.nn.attention import CoordinateAttention
from kcfs.nn.blocks import Focus
from kcfs.nn.fusion import WeightedConcat
from kcfs.structures.instances import Batch, Instances
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from tests.helpers import ROOT, TINY_GRAPH, shared

FUSION_WEIGHTS = 14


@pytest.mark.parametrize(
    ("cfg", "classes", "expected"),
    [
        ("kcfs.yaml", 10, 7_341_028 + FUSION_WEIGHTS),
        ("yolov5s-v5.0.yaml", 4, 7_071_633),
        ("yolov5s.yaml", 80, 7_235_389),
    ],
)
def test_parameter_counts_match_the_paper(cfg, classes, expected):
    assert sum(one.numel() for one in kcfs.build(cfg, nc=classes).parameters()) == expected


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
    assert output.shape[::2] == (2, 8)
    assert all(one.grad is not None and one.grad.isfinite().all() for one in model.parameters())


def test_kcfs_has_a_head_at_stride_four():
    assert kcfs.build("kcfs-n.yaml").head.strides == [4, 8, 16, 32]


def test_official_weights_reproduce_yolov5():
    expected = json.loads(shared("expected/yolov5n-forward.json").read_text())
    model = kcfs.build("yolov5n.yaml", nc=80).eval()
    model.load_state_dict(load_checkpoint(shared("data/yolov5/yolov5n.pt")).weights)
    c, y, x = torch.meshgrid(*map(torch.arange, (3, 96, 128)), indexing="ij")
    output = model((((x * x + 3 * y * y + x * y) // 16 + 85 * c) % 256)[None] / 255)[0]
    assert list(output.shape) == expected["shape"]
    for row, values in expected["first_7_columns_of_row"].items():
        assert output[int(row), :7].tolist() == pytest.approx(values, rel=1e-3)


def test_fusion_weights_are_normalised_and_never_negative():
    fusion = WeightedConcat([1, 1, 1])
    fusion.weights.data = torch.tensor([3.0, -2.0, 1.0])
    assert fusion([torch.ones(1, 1, 1, 1)] * 3).flatten().tolist() == pytest.approx(
        [0.75, 0, 0.25], abs=1e-4
    )


def test_coordinate_attention_is_a_product_of_row_and_column_gates():
    attention, features = CoordinateAttention(512).eval(), torch.rand(1, 512, 5, 7) + 1
    gates = (attention(features) / features)[0]
    assert sum(one.numel() for one in attention.parameters()) == 25_648
    assert torch.allclose(gates * gates[:, :1, :1], gates[:, :, :1] * gates[:, :1, :], atol=1e-6)


def test_focus_orders_its_phases_as_yolov5_does():
    focus = Focus(1, 4)
    focus.conv = torch.nn.Identity()
    assert focus(torch.tensor([[[[0, 1], [10, 11]]]])).flatten().tolist() == [0, 10, 1, 11]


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


def test_a_yaml_in_the_working_directory_wins(tmp_path):
    (tmp_path / "kcfs.yaml").write_text(json.dumps(TINY_GRAPH))
    assert len(kcfs.build("kcfs.yaml").layers) == 5
