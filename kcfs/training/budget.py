"""A run's budget, in batches or in seconds."""

import time
from dataclasses import dataclass

_VALIDATION_SHARE = 0.05
_REPORT_SECONDS = 8.0


@dataclass
class TimeSpent:
    """Seconds so far, over all of a run's restarts."""

    total: float = 0.0
    before_training: float = 0.0
    validating: float = 0.0
    one_validation: float = 0.0
    progress: float = 0.0


class Budget:
    def __init__(
        self, batches: int | None, hours: float | None, spent: TimeSpent, started: float
    ) -> None:
        """`started` is when this process began its work, by `time.monotonic`."""
        self.batches = batches
        self.spent = spent
        self.seconds = hours and hours * 3600
        self._origin = started - spent.total

    def elapsed(self) -> float:
        self.spent.total = time.monotonic() - self._origin
        return self.spent.total

    def progress(self, batch: int) -> float:
        """From 0 to 1, by whichever limit is nearer. Time is kept back for the final report."""
        spent = self.spent
        share = batch / self.batches if self.batches else 0.0
        if batch == 0:
            spent.before_training = self.elapsed()
        elif self.seconds:
            closing = min(2 * spent.one_validation + _REPORT_SECONDS, self.seconds / 2)
            usable = self.seconds - closing - spent.before_training
            share = max(
                share, (self.elapsed() - spent.before_training) / usable if usable > 0 else 1
            )
        spent.progress = min(max(share, spent.progress), 1)
        return spent.progress

    def seconds_left(self) -> float:
        done = max(self.spent.progress, 1e-9)
        estimate = (self.elapsed() - self.spent.before_training) * (1 - done) / done
        return (
            estimate if self.batches or not self.seconds else max(self.seconds - self.elapsed(), 0)
        )

    def allows_validation(self) -> bool:
        """A timed run keeps validation to a small share of its time."""
        cost = self.spent.validating + self.spent.one_validation
        return not self.seconds or cost <= _VALIDATION_SHARE * self.elapsed()

    def note_validation(self, seconds: float) -> None:
        self.spent.validating += seconds
        self.spent.one_validation = seconds
