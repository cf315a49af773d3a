"""Mixed precision, and recovering from the steps in which it overflows."""

import torch
from torch import Tensor, nn

from kcfs.detectors.base import Detector
from kcfs.nn.compat import copy_each
from kcfs.support.errors import UsageError
from kcfs.support.progress import log

_MAX_FAILURES = 20  # in a row; fp16 needs up to 16 to find its loss scale


class MixedPrecision:
    """Loss scaling that discards non-finite gradients, and gives way to fp32 after many."""

    def __init__(self, detector: Detector, device: torch.device, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
        self.overflowed = False  # whether mixed precision has been given up
        self.failures = torch.zeros((), dtype=torch.int32, device=device)  # in a row
        # A forward pass updates BatchNorm's statistics before an overflow can be noticed.
        self.statistics = [one for name, one in detector.named_buffers() if ".running_" in name]
        self._good = self._joined_statistics()
        sizes = [len(one) for one in self.statistics]
        self.good_statistics = list(self._good.split(sizes)) if sizes else []

    def discard_overflow(self, gradient_norm: Tensor, parameters: list[nn.Parameter]) -> None:
        """After an overflow, zeroes the clipped gradients and puts BatchNorm's statistics back.

        The device decides this by itself, so that the host need not wait for it.
        """
        statistics = self._joined_statistics()
        finite = gradient_norm.isfinite() & statistics.isfinite().all()
        torch.where(finite, statistics, self._good, out=self._good)
        copy_each(self.statistics, self.good_statistics)
        for parameter in parameters:  # clipping by a norm of inf or NaN has left only 0 and NaN
            if parameter.grad is not None:
                parameter.grad.nan_to_num_()
        self.scaler.update()
        self.failures = (self.failures + 1) * ~finite

    def check(self) -> None:
        """Acts on lasting overflow. It waits for the device, so it is called only now and then."""
        if self.failures < _MAX_FAILURES:
            return
        if self.dtype == torch.float32:
            raise UsageError(
                "Training diverged: the loss is no longer finite. Lower lr0 with --hyp."
            )
        log.warning("Mixed precision keeps overflowing, so training goes on in 32 bits.")
        self.use_float32()

    def use_float32(self) -> None:
        """Gives up mixed precision for the rest of the run."""
        self.overflowed = True
        self.failures.zero_()
        self.dtype = torch.float32
        self.scaler = torch.amp.GradScaler("cpu", enabled=False)

    def _joined_statistics(self) -> Tensor:
        return torch.cat(self.statistics) if self.statistics else self.failures.new_zeros(0).float()
