import re
import runpy

import numpy as np
import pytest
import torch
from torchvision.ops import box_convert, distance_box_iou_loss, generalized_box_iou_loss

import kcfs
from kcfs.checkpoint.weights import load_checkpoint, load_detector
from kcfs.detectors.build import read_graph
from kcfs.nn.attention import CBAM, ECA, NAM, SE
from kcfs.nn.registry import MODULES
from kcfs.ops.iou_loss import BOX_MEASURES
from tests.helpers import ROOT, TINY_GRAPH, write


def variant(folder, **keys):
    return write(folder / "variant.yaml", {"base": "yolov5s-v5.0.yaml", **keys})


def count(module):
    return sum(one.numel() for one in module.parameters())


@pytest.mark.parametrize(
    ("neck", "expected"),
    [
        ("PANet", 7_071_633),
        ("BiFPN", 7_137_169 + 9),
        ("PANet+P2", 7_216_108),
        ("bifpn + p2", 7_298_028 + 14),
    ],
)
def test_necks_have_the_calculated_counts(tmp_path, neck, expected):
    assert count(kcfs.build(variant(tmp_path, neck=neck), nc=4)) == expected


@pytest.mark.parametrize(
    ("keys", "written"),
    [
        ({"neck": "PANet"}, "yolov5s-v5.0.yaml"),
        ({"neck": "BiFPN+P2", "attention": "CA"}, "kcfs.yaml"),
    ],
)
def test_switches_give_the_graphs_that_are_written_out(tmp_path, keys, written):
    made, expected = (
        kcfs.build(variant(tmp_path, **keys), nc=4).eval(),
        kcfs.build(written, nc=4).eval(),
    )
    assert torch.equal(made.head.anchors, expected.head.anchors)
    assert [one.row.sources for one in made.layers] == [one.row.sources for one in expected.layers]
    made.load_state_dict(expected.state_dict())
    images = torch.rand(1, 3, 64, 64)
    assert torch.equal(made(images), expected(images))


def test_attention_replaces_attention_and_is_read_by_the_head(tmp_path):
    plain = kcfs.build(variant(tmp_path, base="kcfs.yaml", attention="none"), nc=4)
    assert count(plain) == 7_298_028 + 14
    graph = TINY_GRAPH | {
        "head": [[-1, 1, "Conv", [16, 3, 2]], [[-3, -2, 3], 1, "Detect", ["nc", "anchors"]]]
    }
    layers = kcfs.build(write(tmp_path / "se.yaml", graph | {"attention": "se"})).layers
    assert (layers[3].row.module, layers[-1].row.sources) == ("SE", [1, 3, 4])


def test_a_base_is_found_beside_its_file_and_is_never_that_file(tmp_path):
    write(
        tmp_path / "kcfs.yaml", {"base": "kcfs.yaml", "width_multiple": 0.125, "depth_multiple": 1}
    )
    assert read_graph("kcfs.yaml")[0]["depth_multiple"] == 1
    assert read_graph("kcfs-n.yaml")[0]["depth_multiple"] == 0.33


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"neck": "BiFNP"}, "Did you mean 'BiFPN'"),
        ({"attention": "CBMA"}, "Did you mean 'CBAM'"),
        ({"atention": "SE"}, "Did you mean 'attention'"),
        ({"base": "gone.yaml"}, "variant.yaml: base gone.yaml: not found"),
        ({"base": "other.yaml"}, "circle"),
        ({**TINY_GRAPH, "neck": "PANet"}, "needs a backbone with rows at the strides"),
    ],
)
def test_a_bad_switch_is_named(tmp_path, keys, message):
    write(tmp_path / "other.yaml", {"base": "variant.yaml"})
    with pytest.raises(kcfs.UsageError, match=message):
        kcfs.build(variant(tmp_path, **keys))


def randomised(module):
    torch.manual_seed(0)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return module.eval(), torch.rand(2, 64, 5, 7) + 0.5


def test_se_and_eca_equal_timms():
    from timm.layers import EcaModule, SEModule

    for kind, theirs in ((SE, SEModule(64, rd_channels=4)), (ECA, EcaModule(64))):
        ours, features = randomised(kind(64))
        theirs.load_state_dict(
            dict(zip(theirs.state_dict(), ours.state_dict().values(), strict=True))
        )
        assert torch.allclose(ours(features), theirs(features), atol=1e-6)


def test_cbam_is_a_channel_gate_times_a_gate_of_positions():
    attention, features = randomised(CBAM(64))
    gates = (attention(features) / features)[0].flatten(1)
    assert torch.allclose(gates * gates[0, 0], gates[:, :1] * gates[:1], atol=1e-6)
    assert min(gates[0].std(), gates[:, 0].std()) > 0.01


def test_nam_weights_channels_by_their_scales():
    attention = NAM(2).eval()
    attention.bn.weight.data = torch.tensor([3.0, -1.0])
    expected = torch.tensor([3 * 0.75, -1 * 0.25]).sigmoid()
    assert torch.allclose(attention(torch.ones(1, 2, 1, 1)).flatten(), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "loss"), [("giou", generalized_box_iou_loss), ("diou", distance_box_iou_loss)]
)
def test_box_losses_equal_torchvisions(name, loss):
    boxes = torch.rand(2, 200, 4, generator=torch.Generator().manual_seed(0)) * 10 + 0.5
    expected = loss(*box_convert(boxes, "cxcywh", "xyxy"))
    assert torch.allclose(1 - BOX_MEASURES[name](*boxes), expected, atol=1e-5)


def test_the_recipe_chooses_the_anchors(quick, tmp_path):
    def anchors(method, **changes):
        cfg = write(tmp_path / "three.yaml", TINY_GRAPH | {"anchors": 3} | changes)
        hyp = write(tmp_path / "hyp.yaml", {"anchor_method": method})
        weights = kcfs.train(**quick | {"cfg": cfg, "epochs": 1}, hyp=hyp).weights
        return (
            load_detector(load_checkpoint(weights), weights).head.anchor_sizes().flatten().numpy()
        )

    assert anchors("COCO").round().tolist() == [10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119]
    plain, spread = anchors("kmeans"), anchors("kmeans++")
    assert all(8 < side < 20 for side in (*plain, *spread))  # 28 to 55 px, at 64 / 200
    assert not np.allclose(plain, spread, rtol=0.01)
    with pytest.raises(kcfs.UsageError, match="does not fit this head"):
        anchors("coco", anchors=2)


def test_the_documented_block_trains_and_loads(tmp_path, monkeypatch):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/studies.md").read_text(), re.S)
    assert len(example.splitlines()) <= 20
    monkeypatch.setitem(MODULES, "Gate", None)  # so that it is gone afterwards
    made = runpy.run_path(write(tmp_path / "mine.py", example))
    assert load_checkpoint(made["run"].weights).weights["model.10.conv.weight"].shape == (
        1,
        256,
        3,
        3,
    )
    del MODULES["Gate"]
    with pytest.raises(kcfs.UsageError, match=r"Gate.*kcfs\.register"):
        kcfs.load(made["run"].weights)


def test_a_built_in_block_cannot_be_replaced():
    with pytest.raises(kcfs.UsageError, match="Rename yours"):
        kcfs.register(type("Conv", (torch.nn.Module,), {}))
