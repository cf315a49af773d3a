"""Mixed precision, and recovering from the steps in which it overflows."""

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm

from kcfs.detectors.base import Detector
from kcfs.nn.compat import copy_each
from kcfs.support.errors import UsageError
from kcfs.support.progress import log

_MAX_FAILURES = 20  # in a row; fp16 needs up to 16 to find its loss scale


class MixedPrecision:
    """Loss scaling that skips non-finite updates, and falls back to fp32 after many in a row."""

    def __init__(self, detector: Detector, device: torch.device, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
        self.overflowed = False  # whether mixed precision has been given up
        self.failures = 0
        # A forward pass updates BatchNorm's statistics before an overflow can be noticed.
        self.statistics = [one for name, one in detector.named_buffers() if ".running_" in name]
        self.good_statistics = [buffer.clone() for buffer in self.statistics]

    def accept(self, gradient_norm: Tensor) -> bool:
        """Whether the update is finite. If not, BatchNorm's statistics are put back."""
        finite = bool((gradient_norm + get_total_norm(self.statistics)).isfinite())
        if finite:
            copy_each(self.good_statistics, self.statistics)
        else:
            copy_each(self.statistics, self.good_statistics)
        self.scaler.update()
        self.failures = 0 if finite else self.failures + 1
        if self.failures < _MAX_FAILURES:
            return finite
        if self.dtype == torch.float32:
            raise UsageError(
                "Training diverged: the loss is no longer finite. Lower lr0 with --hyp."
            )
        log.warning("Mixed precision keeps overflowing, so training goes on in 32 bits.")
        self.use_float32()
        return False

    def use_float32(self) -> None:
        """Gives up mixed precision for the rest of the run."""
        self.overflowed = True
        self.failures = 0
        self.dtype = torch.float32
        self.scaler = torch.amp.GradScaler("cpu", enabled=False)
