import math

import numpy as np
import pytest
import torch

import kcfs
from kcfs.data.load import open_dataset
from kcfs.data.sampler import CropSampler
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.io.preprocessing import Scaling
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from kcfs.training.schedule import Rates
from kcfs.training.step import TrainStep

RATES = Rates(0.01, 0.01, 0.9, 1)


@pytest.fixture
def learning(quick):
    recipe = load_recipe(TrainOptions(), YoloDetector)
    batch = CropSampler(open_dataset(quick["data"]).samples, recipe, Scaling(imgsz=64), 0).batch(
        0, 2
    )
    return TrainStep(kcfs.build(quick["cfg"]), recipe, torch.device("cpu"), torch.bfloat16), batch


def test_compiling_takes_the_whole_network_once(quick, monkeypatch):
    graphs, compile_ = [], torch.compile

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(
        torch, "compile", lambda run: compile_(run, backend=backend, fullgraph=True)
    )
    run = kcfs.train(**quick, compile=True)
    assert len(graphs) == 1
    assert len(kcfs.load(run.weights)(np.zeros((64, 64, 3), np.uint8))) == 1


def test_one_overflow_changes_nothing(learning):
    step, batch = learning
    step.run(batch, RATES)
    models = (step.detector, step.ema.module)
    before = [
        {name: tensor.clone() for name, tensor in model.state_dict().items()} for model in models
    ]
    step.detector.model[0].conv.register_forward_hook(lambda _m, _i, output: output * math.inf)
    step.run(batch, RATES)
    for model, saved in zip(models, before, strict=True):
        assert all(
            torch.equal(tensor, saved[name])
            for name, tensor in model.state_dict().items()
            if tensor.is_floating_point()
        )


def test_lasting_overflow_moves_to_full_precision(learning):
    step, batch = learning
    step.detector.model[0].conv.register_forward_hook(
        lambda _m, _i, output: output * math.inf if output.dtype != torch.float32 else output
    )
    losses = [step.run(batch, RATES) for _ in range(25)]
    assert (step.amp.dtype, step.updates) == (torch.float32, 5)
    assert math.isfinite(losses[-1]["box"])
    assert all(tensor.isfinite().all() for tensor in step.ema.module.state_dict().values())


def test_a_resumed_run_stays_in_full_precision(learning, quick):
    step, batch = learning
    before = step.state_dict()
    step.detector.model[0].conv.register_forward_hook(lambda _m, _i, output: output * math.inf)
    for _ in range(20):
        step.run(batch, RATES)
    for state, dtype in ((before, torch.bfloat16), (step.state_dict(), torch.float32)):
        resumed = TrainStep(kcfs.build(quick["cfg"]), step.recipe, step.device, torch.bfloat16)
        resumed.load_state_dict(state)
        assert resumed.amp.dtype == dtype


def test_a_device_without_foreach_kernels_learns(learning, monkeypatch):
    step, batch = learning
    for name in ("_device_has_foreach_support", "_has_foreach_support"):  # PyTorch's word on MPS
        monkeypatch.setattr(f"torch.nn.utils.clip_grad.{name}", lambda *_: False)
    step.run(batch, RATES)
    assert step.updates == 1
