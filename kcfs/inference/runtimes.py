"""Running an exported model, in ONNX Runtime or OpenVINO."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from kcfs.datasets.pixels import Pixels
from kcfs.detectors.base import Candidates
from kcfs.geometry.boxes import cxcywh_to_xyxy
from kcfs.inference.checkpoint import FORMAT_VERSION, Checkpoint, checked_content
from kcfs.support.errors import InputError, UsageError

METADATA_KEY = "kcfs"
Run = Callable[[Pixels], NDArray[np.float32]]


class ExportedNetwork:
    device = torch.device("cpu")

    def __init__(self, run: Run, stride: int) -> None:
        self._run, self.stride = run, stride

    def predict(self, pixels: Pixels, min_score: float) -> list[Candidates]:
        found = []
        for rows in self._run(pixels):
            chosen = torch.from_numpy(rows[rows[:, 4] > min_score])
            best, classes = chosen[:, 5:].max(dim=1)
            scores = chosen[:, 4] * best
            kept = scores > min_score
            found.append(Candidates(cxcywh_to_xyxy(chosen[kept, :4]), scores[kept], classes[kept]))
        return found


def is_exported(path: Path) -> bool:
    return path.suffix.lower() in (".onnx", ".xml") or (path.is_dir() and any(path.glob("*.xml")))


def open_exported(path: Path, device: str | int, noamp: bool) -> tuple[ExportedNetwork, Checkpoint]:
    """The network, and a checkpoint with all but weights."""
    if str(device).lower() not in ("", "cpu"):
        raise UsageError(
            f"--device {device}: kcfs runs exported models on the CPU. Use the .pt file."
        )
    if not path.exists():
        raise InputError(path, "no such weights file. `kcfs export` writes one.")
    opener = _open_onnx if path.suffix.lower() == ".onnx" else _open_openvino
    run, text = opener(path, noamp)
    if not text:
        raise InputError(path, "`kcfs export` did not write it, so its classes are unknown.")
    content = json.loads(text)
    stride = content.pop("stride")
    splits = {
        split: torch.tensor(digests, dtype=torch.int64)
        for split, digests in content["splits"].items()
    }
    return ExportedNetwork(run, stride), checked_content(content | {"splits": splits}, path)


def describe(checkpoint: Checkpoint, stride: int) -> str:
    """The metadata that makes an exported file self-contained."""
    content = {entry.name: getattr(checkpoint, entry.name) for entry in fields(checkpoint)}
    splits = {split: digests.tolist() for split, digests in checkpoint.splits.items()}
    return json.dumps(
        content
        | {
            "kcfs_format": FORMAT_VERSION,
            "stride": stride,
            "splits": splits,
            "weights": {},
            "training": None,
        }
    )


def import_extra(name: str) -> Any:
    """Imports a package of the `export` extra, with its usage reports turned off."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise UsageError(
            f'{name} is not installed. Install kcfs with its extra: pip install ".[export]"'
        ) from error


def _open_onnx(path: Path, _noamp: bool) -> tuple[Run, str | None]:
    runtime = import_extra("onnxruntime")
    runtime.disable_telemetry_events()
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    # Idle threads would take the core that decodes the next image.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        session = runtime.InferenceSession(path, settings, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no other base
        raise InputError(path, "the file is damaged, or is not an ONNX model.") from error

    def run(pixels: Pixels) -> NDArray[np.float32]:
        images = np.divide(
            np.ascontiguousarray(pixels.transpose(0, 3, 1, 2)), 255, dtype=np.float32
        )
        return np.asarray(session.run(None, {"images": images})[0])

    return run, session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)


def _open_openvino(path: Path, noamp: bool) -> tuple[Run, str | None]:
    openvino = import_extra("openvino")
    core = openvino.Core()
    try:
        model = core.read_model(min(path.glob("*.xml")) if path.is_dir() else path)
    except RuntimeError as error:
        raise InputError(path, "the file is damaged, or is not an OpenVINO model.") from error
    text = model.get_rt_info(METADATA_KEY).astype(str) if model.has_rt_info(METADATA_KEY) else None
    steps = openvino.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    steps.input().model().set_layout(openvino.Layout("NCHW"))
    steps.input().preprocess().convert_element_type(openvino.Type.f32).scale(255.0)
    settings = {"INFERENCE_NUM_THREADS": torch.get_num_threads()} | (
        {"INFERENCE_PRECISION_HINT": "f32"} if noamp else {}
    )
    request = core.compile_model(steps.build(), "CPU", settings).create_infer_request()
    return lambda pixels: request.infer(pixels, share_inputs=True, share_outputs=True)[0], text
