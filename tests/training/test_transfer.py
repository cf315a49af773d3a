"""Training stops where its scale or its starting weights would waste the run."""

from dataclasses import replace

import pytest
import torch

import kcfs
from kcfs.checkpoint.metadata import Checkpoint
from kcfs.data.preprocessing import fit_scaling, require_learnable
from kcfs.nn.backbones import Timm
from kcfs.training.options import TrainOptions
from kcfs.training.transfer import start_backbones, transfer_weights
from tests.helpers import make_sample, write
from tests.nn.test_backbones import graph


def image(side, *sizes):
    sample = make_sample([[0, 0, size, size] for size in sizes], [0] * len(sizes), name="a.tif")
    return replace(sample, width=side, height=side)


@pytest.mark.parametrize("options", [{"each_fits": True}, {"scale": 0.0533}])
def test_a_scale_that_loses_most_objects_is_refused_with_one_that_works(options):
    samples = [image(12_000, 40, 40, 400)]
    with pytest.raises(kcfs.UsageError, match=r"67%.*a.tif.*from 40 to 2.1 px.*--scale 0.6 "):
        require_learnable(samples, fit_scaling(samples, 640, **options))
    require_learnable(samples, fit_scaling(samples, 640, scale=0.6))
    require_learnable(samples, fit_scaling(samples, 640))


@pytest.mark.parametrize(
    "sample", [image(2000, 8, 20, 26, 60), image(700, 3, 3)], ids=["as in VisDrone", "tiny anyway"]
)
def test_small_objects_alone_do_not_stop_a_run(sample):
    require_learnable([sample], fit_scaling([sample], 640, each_fits=True))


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
        kcfs.build(write(tmp_path / f"{name}.yaml", graph(name)))
        for name in ("resnet50", "resnext50_32x4d")
    )
    assert source.state_dict().keys() == detector.state_dict().keys()
    source.model[0].mean.fill_(9)
    loaded = []
    monkeypatch.setattr(Timm, "load_pretrained", lambda backbone: loaded.append(backbone.name))
    transfer(source, detector)
    assert loaded == ["resnext50_32x4d"]
    assert detector.model[0].mean.max() < 1


def test_a_dropped_download_is_a_usage_error(monkeypatch):
    class RemoteProtocolError(Exception):
        """As the HTTP client's, which is no OSError."""

    def drop(*_arguments, **_options):
        raise RemoteProtocolError("peer closed connection")

    monkeypatch.setattr("timm.models._hub.hf_hub_download", drop)
    with pytest.raises(kcfs.UsageError, match=r"peer closed connection. Try again"):
        Timm("resnet18.a1_in1k", [4]).load_pretrained()


def test_a_cut_file_in_the_cache_is_a_usage_error(monkeypatch, tmp_path):
    cut = write(tmp_path / "model.safetensors", "cut short")
    monkeypatch.setattr("timm.models._hub.hf_hub_download", lambda *_, **__: str(cut))
    with pytest.raises(kcfs.UsageError, match="delete this model's folder in"):
        Timm("resnet18.a1_in1k", [4]).load_pretrained()
