"""The interface for decoding the outputs of an exported network. It needs no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, ClassVar

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from kcfs.detectors import HEADS
from kcfs.io.pixels import Pixels
from kcfs.structures.arrays import Array
from kcfs.structures.instances import Instances
from kcfs.support.errors import UsageError

Forward = Callable[[Pixels], Sequence[NDArray[np.float32]]]  # runs an export on (B, H, W, 3) bytes


class Decoder(ABC):
    """Turns one kind of head's exported outputs into boxes.

    `metadata` holds the result of `Detector.export_metadata`, and the stride as `multiple`.
    """

    oriented: ClassVar[bool] = False
    dual: ClassVar[bool] = False

    def __init__(self, metadata: dict[str, Any]) -> None:
        self.metadata = metadata

    @abstractmethod
    def predict(self, forward: Forward, pixels: Pixels, min_score: float) -> list[Instances]:
        """Each image's boxes that score above `min_score`, before NMS."""


def build_decoder(graph: dict[str, Any], metadata: dict[str, Any]) -> Decoder:
    """Builds the decoder for the head in a graph's last row."""
    head = graph["head"][-1][2]
    return import_module(f"{HEADS[head]}.decoding").DECODERS[head](metadata)


class NonFiniteError(UsageError):
    """A network gave NaN or infinity. It reaches a user only where 32 bits do not help."""


def require_finite(*outputs: Array) -> None:
    """Raises on NaN or infinity, which would fail every threshold and so look like no objects."""
    # Extremes carry NaN along, and unlike a sum they cannot overflow.
    xp = array_namespace(*outputs)
    extremes = [extreme for output in outputs for extreme in (output.min(), output.max())]
    if not xp.isfinite(xp.stack(extremes)).all():
        raise NonFiniteError(
            "The model's outputs are not finite, even in 32 bits: its weights are damaged, or "
            "its training diverged. Give other --weights, or train again with a lower lr0."
        )
