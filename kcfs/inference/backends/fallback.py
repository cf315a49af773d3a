"""Going on in 32 bits when 16 give outputs that are not finite, as on GTX 16 cards."""

from collections.abc import Callable
from threading import Lock

from kcfs.detectors.decoding import NonFiniteError
from kcfs.io.pixels import Pixels
from kcfs.structures.instances import Instances
from kcfs.support.progress import log

Predict = Callable[[Pixels, float], list[Instances]]


class Float32Fallback:
    """A `Predict` that several threads may call. It changes over once, and redoes that batch."""

    def __init__(self, reduced: Predict, prepare_full: Callable[[], Predict]) -> None:
        self._predict = reduced
        self._prepare_full: Callable[[], Predict] | None = prepare_full
        self._changing = Lock()

    def __call__(self, pixels: Pixels, min_score: float) -> list[Instances]:
        if self._prepare_full:
            try:
                return self._predict(pixels, min_score)
            except NonFiniteError:
                self._change_over()
        return self._predict(pixels, min_score)

    def _change_over(self) -> None:
        with self._changing:
            if self._prepare_full:
                log.warning(
                    "The model's outputs are not finite in 16 bits, so it goes on in 32. "
                    "--noamp starts there."
                )
                self._predict = self._prepare_full()
                self._prepare_full = None
