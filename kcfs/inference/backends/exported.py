"""Running an exported model, in ONNX Runtime or OpenVINO."""

import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kcfs.checkpoint.metadata import Checkpoint, checked_content
from kcfs.detectors import detector_kind
from kcfs.detectors.base import Candidates, Detector
from kcfs.detectors.orcnn.decoding import look_closer
from kcfs.inference.backends.fallback import Fallback, Predict
from kcfs.inference.backends.pytorch import cpu_lanes
from kcfs.io.pixels import Pixels
from kcfs.nn.devices import require_finite
from kcfs.support.errors import InputError, UsageError
from kcfs.support.extras import import_extra

METADATA_KEY = "kcfs"
Forward = Callable[[Pixels], Sequence[NDArray[np.float32]]]  # gives what `Detector.read` takes


class _Runtime(NamedTuple):
    run: Forward
    metadata: str | None
    in_full: Callable[[], Forward] | None = None  # prepares 32 bits, if `run` has fewer


class ExportedNetwork:
    device = torch.device("cpu")

    def __init__(self, runtime: _Runtime, kind: type[Detector], facts: dict[str, Any]) -> None:
        self._read = kind.read
        self._facts = facts
        self.stride = facts["multiple"]
        self.oriented = kind.oriented
        self.lanes = cpu_lanes()
        self._predict: Predict = partial(self._predict_by, runtime.run)
        if in_full := runtime.in_full:
            self._predict = Fallback(self._predict, lambda: partial(self._predict_by, in_full()))

    def predict(self, pixels: Pixels, min_score: float) -> list[Candidates]:
        return self._predict(pixels, min_score)

    def _predict_by(self, run: Forward, pixels: Pixels, min_score: float) -> list[Candidates]:
        if not self.oriented:
            return self._read(list(map(torch.from_numpy, run(pixels))), self._facts, min_score)

        def tables(views: Pixels) -> Tensor:
            copy = torch.tensor(run(views)[0])  # the next run reuses the runtime's buffer
            require_finite(copy)
            return copy

        whole = (
            look_closer(tables, view, table, self.stride, min_score)
            for view, table in zip(pixels, tables(pixels), strict=True)
        )
        return [self._read([table[None]], self._facts, min_score)[0] for table in whole]


def as_input(pixels: Pixels) -> NDArray[np.float32]:
    planes = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))
    return np.asarray(np.multiply(planes, 1 / 255, dtype=np.float32))


def logits_only(model: Any) -> Any:
    """An OpenVINO model without the part that decodes every box."""
    return import_extra("openvino").Model(model.get_results()[1:], model.get_parameters())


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
    runtime = opener(path, noamp)
    if not runtime.metadata:
        raise _foreign(path)
    content = json.loads(runtime.metadata)
    head = content.pop("head", None)
    checkpoint = checked_content(content, path)
    splits = {name: torch.tensor(own, dtype=torch.int64) for name, own in checkpoint.splits.items()}
    return ExportedNetwork(runtime, detector_kind(checkpoint.graph), head), replace(
        checkpoint, splits=splits
    )


def describe(checkpoint: Checkpoint, detector: Detector) -> str:
    """The metadata that makes an exported file self-contained."""
    content = replace(checkpoint, weights={}, training=None).content()
    head = {"multiple": detector.stride, **detector.facts()}
    return json.dumps(content | {"head": head}, default=torch.Tensor.tolist)


def _open_onnx(path: Path, _noamp: bool) -> _Runtime:
    runtime = import_extra("onnxruntime")
    runtime.disable_telemetry_events()
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads() // cpu_lanes()
    onnx = import_extra("onnx")
    try:
        model = onnx.load(path, load_external_data=False)
        text = {entry.key: entry.value for entry in model.metadata_props}.get(METADATA_KEY)
        if text and len(model.graph.output) > 1:
            model = onnx.utils.Extractor(model).extract_model(
                ["images"], [output.name for output in model.graph.output[1:]]
            )
        session = runtime.InferenceSession(
            model.SerializeToString(), settings, ["CPUExecutionProvider"]
        )
    except Exception as error:  # their errors share no other base
        raise InputError(path, "the file is damaged, or is not an ONNX model.") from error

    def run(pixels: Pixels) -> list[NDArray[np.float32]]:
        return list(session.run(None, {"images": as_input(pixels)}))

    return _Runtime(run, text)


def _open_openvino(path: Path, noamp: bool) -> _Runtime:
    openvino = import_extra("openvino")
    core = openvino.Core()
    try:
        model = core.read_model(min(path.glob("*.xml")) if path.is_dir() else path)
    except RuntimeError as error:
        raise InputError(path, "the file is damaged, or is not an OpenVINO model.") from error
    if not model.has_rt_info(METADATA_KEY):
        raise _foreign(path)
    text = model.get_rt_info(METADATA_KEY).astype(str)
    computes_boxes = len(model.outputs) == 1  # whose coordinates 16 bits cannot hold
    model = _channels_last(model if computes_boxes else logits_only(model))
    in_full = partial(_compiled, core, model, INFERENCE_PRECISION_HINT="f32")
    if (
        noamp
        or computes_boxes
        or core.get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.f32
    ):
        return _Runtime(in_full(), text)
    return _Runtime(_compiled(core, model), text, in_full)


def _compiled(core: Any, model: Any, **hints: str) -> Forward:
    settings = {
        **hints,
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "NUM_STREAMS": cpu_lanes(),
    }
    compiled, own = core.compile_model(model, "CPU", settings), threading.local()

    def run(pixels: Pixels) -> list[NDArray[np.float32]]:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        images = np.divide(pixels, 255, dtype=np.float32)
        return list(own.request.infer(images, share_inputs=True, share_outputs=True).values())

    return run


def _channels_last(model: Any) -> Any:
    """OpenVINO computes channels-last, so planes would only be turned back."""
    openvino = import_extra("openvino")
    steps = openvino.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_layout(openvino.Layout("NHWC"))
    steps.input().model().set_layout(openvino.Layout("NCHW"))
    return steps.build()


def _foreign(path: Path) -> InputError:
    return InputError(path, "`kcfs export` did not write it, so its classes are unknown.")
