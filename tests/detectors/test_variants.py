import pytest
import torch

import kcfs
from kcfs.detectors.build import read_graph
from tests.helpers import TINY_GRAPH, write
from tests.networks import count_parameters


def variant(folder, **keys):
    return write(folder / "variant.yaml", {"base": "yolov5s-v5.0.yaml", **keys})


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
    assert count_parameters(kcfs.build(variant(tmp_path, neck=neck), nc=4)) == expected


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
    assert count_parameters(plain) == 7_298_028 + 14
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
