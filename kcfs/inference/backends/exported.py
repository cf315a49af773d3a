"""Running an exported model. It needs no torch."""

import json
from functools import partial
from pathlib import Path

from kcfs.checkpoint.metadata import Checkpoint
from kcfs.detectors.decoding import Decoder, build_decoder
from kcfs.inference.backends.fallback import FallbackBackend
from kcfs.inference.backends.runtimes import Runtime, cpu_streams, open_onnx, open_openvino
from kcfs.support.errors import InputError, UsageError


class ExportedBackend(FallbackBackend):
    """An ONNX or OpenVINO model, with the decoder of its head."""

    def __init__(self, runtime: Runtime, decoder: Decoder) -> None:
        self.stride = decoder.metadata["multiple"]
        self.oriented = decoder.oriented
        self.dual = decoder.dual
        self.streams = cpu_streams()
        in_float32 = runtime.in_float32
        prepare_full = (lambda: partial(decoder.predict, in_float32())) if in_float32 else None
        super().__init__(partial(decoder.predict, runtime.forward), prepare_full)


def is_exported(path: Path) -> bool:
    """Whether a path names an ONNX or OpenVINO model, and not a checkpoint."""
    return path.suffix.lower() in (".onnx", ".xml") or (path.is_dir() and any(path.glob("*.xml")))


def open_exported(path: Path, device: str, noamp: bool) -> tuple[ExportedBackend, Checkpoint]:
    """Opens an export. Returns its backend, and its metadata as a checkpoint without weights."""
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
