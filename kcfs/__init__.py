"""Finds objects in aerial and satellite images. docs/python.md describes this API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kcfs.support.errors import UsageError

if TYPE_CHECKING:
    from kcfs.api import Run, ablate, build, load, train, validate
    from kcfs.inference.detections import Detections
    from kcfs.inference.model import Model
    from kcfs.nn.registry import register

__version__ = "0.1.0"
__all__ = [
    "Detections",
    "Model",
    "Run",
    "UsageError",
    "ablate",
    "build",
    "load",
    "register",
    "train",
    "validate",
]


def __getattr__(name: str) -> Any:
    """Imports PyTorch only on first use, so that commands which do not need it start at once."""
    if name in __all__:
        return getattr(import_module("kcfs.api"), name)
    raise AttributeError(f"module 'kcfs' has no attribute '{name}'")
