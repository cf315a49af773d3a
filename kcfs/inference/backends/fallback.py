"""Falling back to 32 bits when 16 give outputs that are not finite, as on GTX 16 cards."""

from collections.abc import Callable
from threading import Lock

from kcfs.detectors.decoding import NonFiniteError
from kcfs.inference.backends.base import Backend
from kcfs.io.pixels import Pixels
from kcfs.structures.instances import Instances
from kcfs.support.progress import log

Predict = Callable[[Pixels, float], list[Instances]]


class FallbackBackend(Backend):
    """A backend that switches to 32 bits at the first NaN or infinity, and redoes that batch.

    `prepare_full` builds the 32-bit function. It is None if `predict` already computes in 32 bits.
    """

    def __init__(self, predict: Predict, prepare_full: Callable[[], Predict] | None) -> None:
        self._predict = predict
        self._prepare_full = prepare_full
        self._lock = Lock()

    def predict(self, pixels: Pixels, min_score: float) -> list[Instances]:
        """Each image's boxes above `min_score` before NMS, for (B, H, W, 3) bytes."""
        if self._prepare_full:
            try:
                return self._predict(pixels, min_score)
            except NonFiniteError:
                self._switch()
        return self._predict(pixels, min_score)

    def _switch(self) -> None:
        with self._lock:
            if self._prepare_full:
                log.warning(
                    "The model's outputs are not finite in 16 bits, so it goes on in 32. "
                    "--noamp starts there."
                )
                self._predict = self._prepare_full()
                self._prepare_full = None
