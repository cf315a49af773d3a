"""Opening a model in ONNX Runtime or OpenVINO."""

import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from kcfs.detectors.decoding import Forward
from kcfs.inference.backends.base import MAX_STREAMS
from kcfs.io.pixels import Pixels, normalize
from kcfs.support.errors import InputError
from kcfs.support.extras import import_extra

METADATA_KEY = "kcfs"
_FOREIGN = "`kcfs export` did not write it, so its classes are unknown."


class Runtime(NamedTuple):
    """An opened export, which several threads may run at once."""

    forward: Forward
    metadata: str  # JSON
    in_float32: Callable[[], Forward] | None = None  # prepares 32 bits, if `forward` has fewer


def cpu_threads() -> int:
    """The number of cores to use. As in PyTorch, OMP_NUM_THREADS overrides it."""
    requested = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(requested), 1) if requested.isdecimal() else cv2.getNumberOfCPUs()


def cpu_streams() -> int:
    """How many images an export works on at once."""
    return min(cpu_threads(), MAX_STREAMS)


def to_planes(pixels: Pixels) -> NDArray[np.float32]:
    """Turns (B, H, W, 3) bytes into an export's (B, 3, H, W) input."""
    return normalize(np.ascontiguousarray(pixels.transpose(0, 3, 1, 2)))


def logits_only(model: Any) -> Any:
    """Returns an OpenVINO model without its first output, the one that decodes every box."""
    return import_extra("openvino").Model(model.get_results()[1:], model.get_parameters())


def open_onnx(path: Path) -> Runtime:
    """Opens an ONNX file that `kcfs export` wrote, in ONNX Runtime."""
    runtime = import_extra("onnxruntime")
    runtime.disable_telemetry_events()
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = cpu_threads() // cpu_streams()
    onnx = import_extra("onnx")
    try:
        model = onnx.load(path, load_external_data=False)
        metadata = {entry.key: entry.value for entry in model.metadata_props}.get(METADATA_KEY)
        if metadata and (logits := [output.name for output in model.graph.output[1:]]):
            model = onnx.utils.Extractor(model).extract_model(["images"], logits)
        serialized = model.SerializeToString()
        session = runtime.InferenceSession(serialized, settings, ["CPUExecutionProvider"])
    except Exception as error:  # their errors share no other base
        raise InputError(path, "the file is damaged, or is not an ONNX model.") from error
    if not metadata:
        raise InputError(path, _FOREIGN)
    return Runtime(lambda pixels: session.run(None, {"images": to_planes(pixels)}), metadata)


def open_openvino(path: Path, noamp: bool) -> Runtime:
    """Opens an OpenVINO folder or XML file that `kcfs export` wrote."""
    openvino = import_extra("openvino")
    core = openvino.Core()
    try:
        model = core.read_model(min(path.glob("*.xml")) if path.is_dir() else path)
    except RuntimeError as error:
        raise InputError(path, "the file is damaged, or is not an OpenVINO model.") from error
    if not model.has_rt_info(METADATA_KEY):
        raise InputError(path, _FOREIGN)
    metadata = model.get_rt_info(METADATA_KEY).astype(str)
    computes_boxes = len(model.outputs) == 1  # whose coordinates 16 bits cannot hold
    # OpenVINO computes channels-last, so planes would only be turned back.
    steps = openvino.preprocess.PrePostProcessor(model if computes_boxes else logits_only(model))
    steps.input().tensor().set_layout(openvino.Layout("NHWC"))
    steps.input().model().set_layout(openvino.Layout("NCHW"))
    model = steps.build()
    in_float32 = partial(_compiled, core, model, INFERENCE_PRECISION_HINT="f32")
    has_16_bits = core.get_property("CPU", "INFERENCE_PRECISION_HINT") != openvino.Type.f32
    if noamp or computes_boxes or not has_16_bits:
        return Runtime(in_float32(), metadata)
    return Runtime(_compiled(core, model), metadata, in_float32)


def _compiled(core: Any, model: Any, **hints: str) -> Forward:
    """Compiles an OpenVINO model for the CPU. Each calling thread gets its own request."""
    threads = {"INFERENCE_NUM_THREADS": cpu_threads(), "NUM_STREAMS": cpu_streams()}
    compiled = core.compile_model(model, "CPU", hints | threads)
    local = threading.local()

    def forward(pixels: Pixels) -> list[NDArray[np.float32]]:
        if not hasattr(local, "request"):
            local.request = compiled.create_infer_request()
        outputs = local.request.infer(normalize(pixels), share_inputs=True, share_outputs=True)
        return list(outputs.values())

    return forward
