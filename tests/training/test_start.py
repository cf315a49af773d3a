"""What a run starts from, and what it keeps of it."""

from pathlib import Path

import pytest
import torch

import kcfs
from kcfs.checkpoint.metadata import Checkpoint
from kcfs.checkpoint.weights import save_checkpoint
from kcfs.detectors.build import build_detector, read_graph
from kcfs.training.options import TrainOptions
from kcfs.training.setup import set_up_new_run
from kcfs.training.start import Start
from tests.helpers import write, write_named
from tests.networks import TINY_DENSE


def head_of(**options):
    return Start.of(TrainOptions(**options)).graph["head"][-1][2]


@pytest.mark.parametrize(
    ("options", "head"),
    [
        ({"cfg": "kcfs2-aerial.yaml"}, "DualDense"),
        ({"cfg": "kcfs2-aerial.yaml", "boxes": "upright"}, "Dense"),
        ({"cfg": "kcfs2-n.yaml", "boxes": "oriented"}, "OrientedDense"),
        ({"cfg": "kcfs-n.yaml", "boxes": "upright"}, "Detect"),
    ],
    ids=str,
)
def test_the_options_choose_the_head(options, head):
    assert head_of(**options) == head


def test_a_head_without_angles_refuses_to_learn_them():
    with pytest.raises(kcfs.UsageError, match="learns only the other kind"):
        head_of(cfg="kcfs-n.yaml", boxes="oriented")


@pytest.mark.parametrize(("boxes", "columns"), [(None, slice(5, 9)), ("oriented", slice(0, 5))])
def test_fine_tuning_starts_with_a_dual_model_s_answers(tmp_path, boxes, columns):
    graph, origin = read_graph(write(tmp_path / "a.yaml", TINY_DENSE | {"detector": "DualDense"}))
    dual = build_detector(graph := graph | {"nc": 3}, origin).eval()
    for parameter in dual.head.outputs.parameters():
        parameter.data.normal_(std=0.3)
    names = ["airplane", "ship", "vehicle"]
    save_checkpoint(Checkpoint(graph=graph, names=names, weights=dual.state_dict()), Path("a.pt"))
    data = write_named(tmp_path / "set", ["boat", "tree"])
    setup = set_up_new_run(
        TrainOptions(weights="a.pt", data=data, boxes=boxes), torch.device("cpu")
    )
    images = torch.rand(1, 3, 64, 64)
    [before] = dual(images)
    [after] = setup.detector.eval()(images)
    assert setup.dataset.names == ["boat", "tree"]
    assert torch.allclose(after[:, :-2], before[:, columns], atol=1e-3)
    assert torch.allclose(after[:, -2], before[:, 9 + names.index("ship")], atol=1e-5)
    assert after[:, -1].max() < 0.01
