"""Outputs that are not finite fall back to 32 bits, and there they are an error."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import kcfs
from kcfs.checkpoint.metadata import Checkpoint
from kcfs.checkpoint.weights import save_checkpoint
from kcfs.detectors.decoding import build_decoder
from kcfs.inference.backends.exported import ExportedBackend
from kcfs.inference.backends.pytorch import TorchBackend
from kcfs.inference.backends.runtimes import Runtime
from tests.helpers import NAMES, TINY_GRAPH, paint, write
from tests.polygons import TINY_ORCNN

CPU = torch.device("cpu")
PIXELS = np.random.default_rng(0).integers(256, size=(2, 64, 64, 3), dtype=np.uint8)
LAYERS = [
    (TINY_GRAPH, "model.0"),
    (TINY_GRAPH, "model.4.m.1"),
    (TINY_ORCNN, "model.0"),
    (TINY_ORCNN, "model.7.rpn_logits"),
    (TINY_ORCNN, "model.7.class_logits"),
]


@pytest.fixture(autouse=True)
def _sixteen_bits(monkeypatch):
    monkeypatch.setattr("kcfs.nn.devices.fast_dtype", lambda _: torch.bfloat16)
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():  # its kernels would refuse them
        monkeypatch.setattr("kcfs.inference.backends.pytorch.fuse_activations", lambda *_: None)


def spoiled_in_16_bits(_module, _inputs, output):
    return output if output.dtype == torch.float32 else output * math.nan


def assert_same(found, wanted):
    for ours, theirs in zip(found, wanted, strict=True):
        assert len(theirs.scores) > 0
        torch.testing.assert_close((ours.boxes, ours.scores), (theirs.boxes, theirs.scores))


@pytest.mark.parametrize(("graph", "layer"), LAYERS)
def test_every_thread_redoes_its_batch_in_32_bits_after_one_message(graph, layer, tmp_path, caplog):
    detector = kcfs.build(write(tmp_path / "tiny.yaml", graph))
    wanted = TorchBackend(detector, CPU, noamp=True).predict(PIXELS, 0.001)
    detector.get_submodule(layer).register_forward_hook(spoiled_in_16_bits)
    backend = TorchBackend(detector, CPU, noamp=False)
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(backend.predict, [PIXELS] * 3, [0.001] * 3):
            assert_same(found, wanted)
    assert caplog.text.count("goes on in 32") == 1


@pytest.mark.parametrize("graph", [TINY_GRAPH, TINY_ORCNN])
def test_an_export_falls_back_if_its_runtime_can(graph, tmp_path):
    detector = kcfs.build(write(tmp_path / "tiny.yaml", graph)).eval().requires_grad_(False)

    def sound(pixels):
        outputs = list(
            detector.export_outputs(torch.tensor(pixels).permute(0, 3, 1, 2) / 255).values()
        )
        return [output.numpy() for output in outputs[1:] or outputs]

    def spoiled(pixels):
        return [np.full_like(output, math.inf) for output in sound(pixels)]

    def predict(*runtime):
        metadata = {"multiple": detector.stride, **detector.export_metadata()}
        return ExportedBackend(Runtime(*runtime), build_decoder(graph, metadata)).predict(
            PIXELS, 0.001
        )

    assert_same(predict(spoiled, None, lambda: sound), predict(sound, None))
    with pytest.raises(kcfs.UsageError, match="not finite"):
        predict(spoiled, None)


@pytest.mark.parametrize("graph", [TINY_GRAPH, TINY_ORCNN])
def test_damaged_weights_are_an_error_and_not_an_empty_result(graph, cli, tmp_path):
    weights = kcfs.build(write(tmp_path / "tiny.yaml", graph)).state_dict()
    weights["model.1.bn.running_var"][0] = -1
    save_checkpoint(Checkpoint(graph=graph, names=NAMES, weights=weights), tmp_path / "bad.pt")
    printed = cli("detect", "--weights", "bad.pt", "--source", paint(tmp_path / "a.png"), status=2)
    assert "not finite, even in 32 bits" in printed.err
