import json

import pytest
import torch

import kcfs
from kcfs.checkpoint.weights import load_checkpoint
from tests.helpers import TINY_GRAPH, shared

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


def test_a_yaml_in_the_working_directory_wins(tmp_path):
    (tmp_path / "kcfs.yaml").write_text(json.dumps(TINY_GRAPH))
    assert len(kcfs.build("kcfs.yaml").layers) == 5
