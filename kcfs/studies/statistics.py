"""Means over seeds, and how sure a difference between two of them is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev, variance
from typing import Self

import numpy as np

from kcfs.studies.runs import Result


@dataclass(frozen=True)
class MeanStd:
    """The mean and standard deviation of a figure over seeds."""

    mean: float
    deviation: float | None = None  # the standard deviation, if there are several values

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        """Summarises one or more values."""
        return cls(fmean(values), stdev(values) if len(values) > 1 else None)


@dataclass(frozen=True)
class Difference:
    """A difference in mean mAP50, with its interval if both sides have several seeds."""

    mean: float
    interval: tuple[float, float] | None  # 95%

    @property
    def exceeds_noise(self) -> bool:
        """Whether there is an interval, and it leaves out zero."""
        return self.interval is not None and (self.interval[0] > 0 or self.interval[1] < 0)


def difference(runs: Sequence[Result], baseline: Sequence[Result]) -> Difference:
    """The gain in mAP50 of some runs over the baseline's, with a 95% interval.

    The interval is Welch's over seeds, widened by the variance that comes from the choice of
    images: that of the difference when both sides are scored on the same bootstrap samples.
    """
    from scipy.special import stdtrit  # slow to import

    sides = [[run["map50"] for run in side] for side in (runs, baseline)]
    mean = fmean(sides[0]) - fmean(sides[1])
    if min(map(len, sides)) < 2:
        return Difference(mean, None)
    own, other = (
        np.mean([run["resampled_map50"] for run in side], axis=0) for side in (runs, baseline)
    )
    variances = [variance(side) / len(side) for side in sides]
    total = sum(variances) + (float(np.var(own - other)) if len(own) else 0)
    spread = sum(part**2 / (len(side) - 1) for part, side in zip(variances, sides, strict=True))
    degrees_of_freedom = total**2 / spread if spread else 1e9
    margin = float(stdtrit(degrees_of_freedom, 0.975)) * math.sqrt(total)
    return Difference(mean, (mean - margin, mean + margin))
