import copy
import math
from contextlib import nullcontext
from dataclasses import replace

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


def test_an_overflow_teaches_nothing(learning):
    step, batch = learning
    models = (step.detector, step.ema.module)
    before = [copy.deepcopy(model.state_dict()) for model in models]
    step.detector.model[0].conv.register_forward_hook(lambda _m, _i, output: output * math.inf)
    step.run(batch, RATES)
    decay = RATES.weights * step.recipe.weight_decay
    for model, saved in zip(models, before, strict=True):
        for name, tensor in model.state_dict().items():
            if tensor.is_floating_point():
                torch.testing.assert_close(tensor, saved[name], rtol=1.01 * decay, atol=0)


def test_lasting_overflow_moves_to_full_precision(learning):
    step, batch = learning
    step.detector.model[0].conv.register_forward_hook(
        lambda _m, _i, output: output * math.inf if output.dtype != torch.float32 else output
    )
    finite = []
    for _ in range(22):
        finite.append(math.isfinite(step.run(batch, RATES)["box"]))
        step.amp.check()
    assert finite == [False] * 20 + [True] * 2
    assert all(tensor.isfinite().all() for tensor in step.ema.module.state_dict().values())


@pytest.mark.parametrize("cfg", ["kcfs2-n.yaml", "kcfs2-n-obb.yaml", "kcfs-n.yaml"])
def test_a_step_never_waits_for_the_device(cfg, quick, monkeypatch):
    """A tensor on the meta device has no values, so anything that reads one raises."""
    monkeypatch.setattr("kcfs.training.step.autocast", lambda *_: nullcontext())
    detector = kcfs.build(cfg, nc=2)
    recipe = load_recipe(TrainOptions(), type(detector))
    samples = open_dataset(quick["data"]).with_boxes(detector.oriented).samples
    batch = CropSampler(samples, recipe, Scaling(imgsz=64), 0).batch(0, 2)
    batch = replace(batch, ignored=np.zeros((2, 64, 64), bool))
    step = TrainStep(detector, recipe, torch.device("meta"), torch.float32)
    assert all(term.is_meta for term in step.run(batch, RATES).values())
    assert step.updates == 1
    with pytest.raises(RuntimeError, match="meta"):
        step.amp.check()


def test_a_batch_that_does_not_fit_in_memory_runs_in_parts(learning, quick):
    step, _ = learning
    samples = open_dataset(quick["data"]).samples
    batch = CropSampler(samples, step.recipe, Scaling(imgsz=64), 0).batch(0, 8)
    room, seen = 3, []

    def limited(_module, inputs):
        if len(inputs[0]) > room:
            raise torch.OutOfMemoryError
        seen.append(inputs[0])

    step.detector.model[0].register_forward_pre_hook(limited)
    assert math.isfinite(step.run(batch, RATES)["box"])
    assert (list(map(len, seen)), step.updates) == ([2] * 4, 1)
    assert np.allclose(torch.cat(seen).permute(0, 2, 3, 1) * 255, batch.images, atol=0.01)
    room = 1
    with pytest.raises(kcfs.UsageError, match=r"ran out of memory.*--batch-size"):
        step.run(batch, RATES)


def test_a_resumed_run_stays_in_full_precision(learning, quick):
    step, batch = learning
    before = step.state_dict()
    step.detector.model[0].conv.register_forward_hook(lambda _m, _i, output: output * math.inf)
    for _ in range(20):
        step.run(batch, RATES)
    step.amp.check()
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
