"""Checkpoint files: written atomically, and loaded without running any code."""

import io
from pathlib import Path
from pickle import UnpicklingError
from zipfile import BadZipFile, ZipFile

import torch

from kcfs.checkpoint.metadata import SHIPPED_WEIGHTS, Checkpoint
from kcfs.checkpoint.yolov5 import read_yolov5
from kcfs.detectors.base import Detector
from kcfs.detectors.build import build_detector
from kcfs.support.errors import InputError
from kcfs.support.files import BUNDLED, atomic_write

# Paths that mean the shipped model, where no such file exists.
_SHIPPED_ALIASES = (Path(SHIPPED_WEIGHTS.name), SHIPPED_WEIGHTS.relative_to(BUNDLED))
_READ_ERRORS = (BadZipFile, UnpicklingError, EOFError, OSError, RuntimeError, ValueError)


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    """Writes a checkpoint. If that fails, the previous file is unchanged."""
    # In memory first: writing to a file, torch.save hides the cause of a failure.
    buffer = io.BytesIO()
    torch.save(checkpoint.content(), buffer)
    with atomic_write(path) as file:
        file.write(buffer.getbuffer())


def load_detector(checkpoint: Checkpoint, origin: Path) -> Detector:
    """Builds a checkpoint's detector and loads its weights. `origin` names the file in errors."""
    detector = build_detector(checkpoint.graph, str(origin))
    try:
        detector.load_state_dict(checkpoint.weights)
    except RuntimeError as error:
        raise InputError(origin, "its weights do not fit its own graph.") from error
    return detector


def load_checkpoint(path: str | Path) -> Checkpoint:
    """Reads a checkpoint of kcfs, or an official one of YOLOv5, onto the CPU."""
    path = Path(path).expanduser()
    if not path.exists() and path in _SHIPPED_ALIASES:
        path = SHIPPED_WEIGHTS
    if not path.is_file():
        cause = "no such weights file. Training writes runs/train/<name>/weights/best.pt."
        raise InputError(path, cause)
    try:
        with ZipFile(path) as archive:
            if member := archive.testzip():  # torch.load ignores the checksums
                raise BadZipFile(member)
        if torch.serialization.get_unsafe_globals_in_checkpoint(path):
            graph, names, weights = read_yolov5(path)
            return Checkpoint(graph=graph, names=names, weights=weights)
        content = torch.load(path, map_location="cpu", weights_only=True)
    except _READ_ERRORS as error:
        raise InputError(path, "the file is damaged, or is not a checkpoint.") from error
    return Checkpoint.from_content(content, path)
