"""A run's budget, in batches or in seconds."""

import time
from dataclasses import dataclass

_VALIDATION_SHARE = 0.05
_SAVING_SECONDS = 1.0
_PLOTTING_SECONDS = 4.0


@dataclass
class TimeSpent:
    """The seconds that a run has used, over all its restarts. Checkpoints store these fields."""

    total: float = 0.0
    before_training: float = 0.0
    validating: float = 0.0
    one_validation: float = 0.0  # the latest validation's seconds, or an estimate before the first
    progress: float = 0.0  # the share of the budget that is used, from 0 to 1


class Budget:
    """Tracks a run's progress against a limit in batches, in hours, or in both.

    `started` is when this process began its work, by `time.monotonic`. `plots` says whether the
    run ends by drawing them.
    """

    def __init__(
        self,
        batches: int | None,
        hours: float | None,
        spent: TimeSpent,
        started: float,
        plots: bool,
    ) -> None:
        self.batches = batches
        self.spent = spent
        self.seconds = hours and hours * 3600
        self._report_seconds = _SAVING_SECONDS + plots * _PLOTTING_SECONDS
        self._origin = started - spent.total

    def elapsed(self) -> float:
        """The seconds since the run began, including those before a restart."""
        self.spent.total = time.monotonic() - self._origin
        return self.spent.total

    def progress(self, batch: int) -> float:
        """The share of the budget that is used before this batch, by whichever limit is nearer.

        It runs from 0 to 1 and never falls. Time is kept back for the final validation and report.
        """
        spent = self.spent
        share = batch / self.batches if self.batches else 0.0
        if batch <= 1:  # the first step starts the loader and compiles, which is no progress
            spent.before_training = self.elapsed()
        elif self.seconds:
            closing = min(spent.one_validation + self._report_seconds, self.seconds / 2)
            usable = self.seconds - closing - spent.before_training
            used = self.elapsed() - spent.before_training
            share = max(share, used / usable if usable > 0 else 1)
        spent.progress = min(max(share, spent.progress), 1)
        return spent.progress

    def seconds_left(self) -> float:
        """The estimated seconds until the run ends."""
        if self.seconds and not self.batches:
            return max(self.seconds - self.elapsed(), 0)
        done = max(self.spent.progress, 1e-9)
        return (self.elapsed() - self.spent.before_training) * (1 - done) / done

    def allows_validation(self) -> bool:
        """Whether there is time to validate now. A timed run gives that 5% of its time at most."""
        cost = self.spent.validating + self.spent.one_validation
        return not self.seconds or cost <= _VALIDATION_SHARE * self.elapsed()

    def note_validation(self, seconds: float) -> None:
        """Records how long a validation took."""
        self.spent.validating += seconds
        self.spent.one_validation = seconds
