import shutil
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest
import shapely

from kcfs.data.dataset import Dataset
from kcfs.detectors.build import build_detector
from kcfs.nn.registry import MODULES
from kcfs.studies import package_code
from kcfs.studies.digests import code_digest, data_digest
from kcfs.studies.user_code import describe_user_code
from tests.helpers import ROOT, TINY_GRAPH, make_sample, paint, write

BLOCK = '''
import own_helpers
from torch import nn

GAIN = 2

def gate(maps):
    """Gates."""
    from own_late import shift
    return own_helpers.squash(maps) * GAIN + shift()

class Own(nn.Module):
    def forward(self, maps):
        return gate(maps)  # a comment
'''
FILES = {
    "own_block": BLOCK,
    "own_helpers": "def squash(maps, power=1):\n    return maps.sigmoid() ** power\nUNUSED = 5",
    "own_late": "def shift():\n    return 0.5",
}


@pytest.fixture
def tiny_digest():
    detector = build_detector(TINY_GRAPH, "tiny")
    return lambda: code_digest(TINY_GRAPH, detector)


def test_edits_to_kcfs_count_where_they_can_shape_a_run(tiny_digest, tmp_path, monkeypatch):
    copy = shutil.copytree(ROOT / "kcfs", tmp_path / "kcfs", ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(package_code, "_PACKAGE", copy)

    def counts(name, edit=lambda text: text + "\nGAIN = 2\n"):
        before = tiny_digest()
        write(copy / name, edit((copy / name).read_text("utf-8")))
        return tiny_digest() != before

    for name in ("yolo/loss", "yolo/assignment", "../data/transforms", "../ops/iou_loss"):
        assert counts(f"detectors/{name}.py")
    assert counts("evaluation/matching.py")
    assert not counts("cli/train.py")
    assert not counts("evaluation/plots.py")
    assert not counts("nn/blocks.py", lambda text: '# Why.\n\n"""Reworded. ' + text[3:])
    assert all((copy / name).exists() for name in package_code._WITHOUT_EFFECT)


def test_a_replaced_loss_counts(tiny_digest, monkeypatch):
    assert describe_user_code([]) == []
    before = tiny_digest()
    monkeypatch.setattr("kcfs.detectors.yolo.detector.YoloDetector.loss", lambda *_: 0)
    assert tiny_digest() != before


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("* GAIN", "/ GAIN", True),
        ("GAIN = 2", "GAIN = 3", True),
        ("sigmoid", "tanh", True),
        ("power=1", "power=2", True),
        ("0.5", "0.25", True),
        ("a comment", "another\n\n", False),
        ("Gates.", "Lets through.", False),
        ("UNUSED = 5", "UNUSED = 6", False),
    ],
)
def test_the_helpers_of_a_users_block_count(tmp_path, monkeypatch, old, new, counts):
    graph = TINY_GRAPH | {"head": [[-1, 1, "Own", []], [[1, 3], 1, "Detect", ["nc", "anchors"]]]}
    digests = []
    for folder, text in (("before", old), ("after", new)):
        for name, source in FILES.items():
            write(tmp_path / folder / f"{name}.py", source.replace(old, text))
        monkeypatch.syspath_prepend(tmp_path / folder)
        monkeypatch.setitem(MODULES, "Own", import_module("own_block").Own)
        digests.append(code_digest(graph, build_detector(graph, "own")))
        for name in FILES:
            del sys.modules[name]
    assert (digests[0] != digests[1]) == counts


def test_labelled_ground_and_the_pixels_of_a_part_count(tmp_path):
    def digest_of(**changes):
        sample = replace(make_sample([[0, 0, 9, 9]], [0]), path=tmp_path / "a.png", **changes)
        return data_digest(Dataset(Path(), Path(), "gis", ["car"], {"train": [sample]}, (), []))

    grounds = [None, shapely.box(0, 0, 50, 50), shapely.box(0, 0, 50, 60)]
    digests = [digest_of(labelled_area=ground) for ground in grounds]
    assert digest_of(labelled_area=shapely.box(0, 0, 50, 50, ccw=False)) == digests[1]
    for seed in (1, 2):
        paint(tmp_path / "a.png", seed=seed)
        digests.append(digest_of(region=(0, 0, 50, 50)))
    assert len(set(digests)) == 5
