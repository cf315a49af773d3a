import numpy as np
import pytest
import timm
import torch

import kcfs
from kcfs.checkpoint.weights import load_checkpoint
from kcfs.nn.fuse import fuse_conv_bn
from kcfs.nn.joining import cat_channels
from tests.helpers import write

STEM = "model.0.body.conv1.weight"


def graph(name="resnet18.a1_in1k", strides=(4, 8)):
    return {
        "nc": 2,
        "anchors": 2,
        "backbone": [
            [-1, 1, "Timm", [name, list(strides)]],
            [0, 1, "Pick", [0]],
            [0, 1, "Pick", [1]],
        ],
        "head": [[[1, 2], 1, "Detect", ["nc", "anchors"]]],
    }


@pytest.fixture
def hub(monkeypatch):
    """Stands in for Hugging Face: its weights are all 0.01, and it counts its downloads."""
    create, asked = timm.create_model, []

    def create_model(name, pretrained=False, **options):
        model = create(name, **options)
        if pretrained:
            asked.append(name)
            torch.nn.init.constant_(model.conv1.weight, 0.01)
        return model

    monkeypatch.setattr(timm, "create_model", create_model)
    return asked


def test_only_a_new_run_downloads_its_backbone(quick, hub, tmp_path):
    options = quick | {"cfg": write(tmp_path / "timm.yaml", graph()), "epochs": 1, "freeze": 1}
    run = kcfs.train(**options)
    assert (load_checkpoint(run.weights).weights[STEM] == 0.01).all()
    kcfs.load(run.weights)(np.zeros((64, 64, 3), np.uint8))
    kcfs.train(**options, weights=run.weights)
    random = kcfs.train(**options, no_pretrained=True)
    assert load_checkpoint(random.weights).weights[STEM].std() > 0.001
    assert hub == ["resnet18.a1_in1k"]


def test_a_failed_download_is_no_silent_random_start(quick, cli, monkeypatch, tmp_path):
    create = timm.create_model

    def offline(name, pretrained=False, **options):
        if pretrained:
            raise ConnectionError("no route")
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", offline)
    assert (
        "--no-pretrained"
        in cli("train", "--cfg", "kcfs-r18.yaml", "--data", quick["data"], status=2).err
    )
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (graph("resnet19"), "timm has no model"),
        (graph("hf-hub:someone/resnet18"), "timm has no model"),
        (graph("resnet18.b7"), "b7"),
        (graph(strides=(4, 6)), "maps at the strides"),
    ],
)
def test_a_bad_backbone_names_its_layer(tmp_path, config, message):
    with pytest.raises(kcfs.UsageError, match=rf"layer 0 \(Timm\).*{message}"):
        kcfs.build(write(tmp_path / "timm.yaml", config))


@pytest.mark.parametrize("cfg", ["kcfs-n.yaml", "kcfs-r18.yaml"])
def test_folding_keeps_the_output(cfg):
    torch.manual_seed(0)
    detector, images = kcfs.build(cfg), torch.rand(2, 3, 64, 96)
    with torch.no_grad():
        for _ in range(60):  # gives BatchNorm statistics of its own
            detector(images)
        quick = fuse_conv_bn(detector)
        assert torch.allclose(quick(images), detector.eval()(images), rtol=1e-3, atol=1e-4)
    assert sum(isinstance(one, torch.nn.BatchNorm2d) for one in quick.modules()) == 1  # attention's


def test_joining_has_the_gradients_of_concatenation():
    maps = [torch.rand(2, width, 3, 3, dtype=torch.float64, requires_grad=True) for width in (1, 3)]
    assert torch.autograd.gradcheck(lambda *parts: cat_channels(list(parts)), maps)
