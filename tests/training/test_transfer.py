import pytest
import torch

import kcfs
from kcfs.checkpoint.metadata import Checkpoint
from kcfs.checkpoint.weights import load_checkpoint
from kcfs.detectors.orcnn.detector import OrientedRCNNDetector
from kcfs.nn.backbones import Timm
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from kcfs.training.transfer import freeze, start_backbones, transfer_weights
from tests.helpers import shared, write
from tests.networks import timm_graph
from tests.runs import weights_of


def transfer(source, detector):
    checkpoint = Checkpoint(graph={}, names=[], weights=source.state_dict())
    options = TrainOptions(cfg="b.yaml", weights="a.pt")
    transfer_weights(detector, checkpoint, options)
    start_backbones(detector, checkpoint, options)


@pytest.mark.parametrize(("source", "cfg"), [("yolov5n", "kcfs"), ("kcfs-r18", "kcfs")])
def test_weights_of_another_model_are_refused(source, cfg):
    with pytest.raises(kcfs.UsageError, match=r"a.pt does not fit --cfg b.yaml.*Leave out --cfg"):
        transfer(kcfs.build(f"{source}.yaml"), kcfs.build(f"{cfg}.yaml"))


@pytest.mark.parametrize(
    ("source", "cfg", "kernel"),
    [
        ("yolov5n", "kcfs-n", "model.7.conv.weight"),
        ("kcfs-r18", "orcnn-x-tiny", "model.0.body.conv1.weight"),
    ],
)
def test_a_backbone_alone_is_taken(source, cfg, kernel):
    source, detector = kcfs.build(f"{source}.yaml"), kcfs.build(f"{cfg}.yaml", nc=3)
    transfer(source, detector)
    assert torch.equal(detector.state_dict()[kernel], source.state_dict()[kernel])


def test_a_backbone_with_the_same_names_but_other_shapes_is_not_left_random(tmp_path, monkeypatch):
    source, detector = (
        kcfs.build(write(tmp_path / f"{name}.yaml", timm_graph(name)))
        for name in ("resnet50", "resnext50_32x4d")
    )
    assert source.state_dict().keys() == detector.state_dict().keys()
    source.model[0].mean.fill_(9)
    loaded = []
    monkeypatch.setattr(Timm, "load_pretrained", lambda backbone: loaded.append(backbone.name))
    transfer(source, detector)
    assert loaded == ["resnext50_32x4d"]
    assert detector.model[0].mean.max() < 1


@pytest.mark.parametrize("random", [False, True])
def test_the_default_recipe_fixes_a_stem_only_if_it_is_pretrained(random):
    detector, options = kcfs.build("orcnn-x-tiny.yaml"), TrainOptions(no_pretrained=random)
    freeze(detector, options, load_recipe(options, OrientedRCNNDetector))
    body = detector.train().model[0].body
    assert body.layer1[1].conv2.weight.requires_grad == random
    assert body.layer2[0].conv1.weight.requires_grad
    assert body.bn1.training


def test_fine_tuning_keeps_frozen_layers_and_saves_periodically(quick):
    first = kcfs.train(**quick)
    second = kcfs.train(
        **quick | {"cfg": None, "imgsz": None},
        weights=first.folder / "weights/last.pt",
        freeze=2,
        save_period=1,
    )
    same = [
        torch.equal(*(weights_of(run)[f"model.{row}.conv.weight"] for run in (first, second)))
        for row in range(3)
    ]
    assert same == [True, True, False]
    assert load_checkpoint(second.folder / "weights/epoch1.pt").preprocessing.scaling.imgsz == 64


def test_fine_tuning_from_an_official_checkpoint(quick, cli):
    weights = shared("data/yolov5/yolov5n.pt")
    printed = cli(
        "train",
        "--weights",
        weights,
        "--data",
        quick["data"],
        "--img",
        64,
        "--epochs",
        1,
        "--batch",
        2,
        "--noplots",
    )
    assert "Took 343 of 349 tensors" in printed.out  # all but the head's three convolutions
