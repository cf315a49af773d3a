"""Running an exported model. It needs no torch."""

import json
from functools import partial
from pathlib import Path

from kcfs.checkpoint.metadata import Checkpoint
from kcfs.detectors.decoding import Decoder, build_decoder
from kcfs.inference.backends.base import Backend
from kcfs.inference.backends.fallback import Float32Fallback, Predict
from kcfs.inference.backends.runtimes import Runtime, cpu_streams, open_onnx, open_openvino
from kcfs.io.pixels import Pixels
from kcfs.structures.instances import Instances
from kcfs.support.errors import InputError, UsageError


class ExportedBackend(Backend):
    """An ONNX or OpenVINO model, with the decoder of its head."""

    def __init__(self, runtime: Runtime, decoder: Decoder) -> None:
        self.stride = decoder.metadata["multiple"]
        self.oriented = decoder.oriented
        self.streams = cpu_streams()
        self._predict: Predict = partial(decoder.predict, runtime.forward)
        if in_float32 := runtime.in_float32:
            self._predict = Float32Fallback(
                self._predict, lambda: partial(decoder.predict, in_float32())
            )

    def predict(self, pixels: Pixels, min_score: float) -> list[Instances]:
        return self._predict(pixels, min_score)


def is_exported(path: Path) -> bool:
    """Whether a path names an ONNX or OpenVINO model, and not a checkpoint."""
    return path.suffix.lower() in (".onnx", ".xml") or (path.is_dir() and any(path.glob("*.xml")))


def open_exported(path: Path, device: str, noamp: bool) -> tuple[ExportedBackend, Checkpoint]:
    """The backend of an export, and a checkpoint with all but weights."""
    if device.lower() not in ("", "cpu"):
        raise UsageError(
            f"--device {device}: kcfs runs exported models on the CPU. Use the .pt file."
        )
    if not path.exists():
        raise InputError(path, "no such weights file. `kcfs export` writes one.")
    runtime = open_onnx(path) if path.suffix.lower() == ".onnx" else open_openvino(path, noamp)
    content = json.loads(runtime.metadata)
    head = content.pop("head", None)
    checkpoint = Checkpoint.from_content(content, path)
    return ExportedBackend(runtime, build_decoder(checkpoint.graph, head)), checkpoint
