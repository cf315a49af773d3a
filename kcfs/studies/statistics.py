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
    mean: float
    deviation: float | None = None  # the standard deviation, if there are several values

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        return cls(fmean(values), stdev(values) if len(values) > 1 else None)


@dataclass(frozen=True)
class Difference:
    mean: float
    interval: tuple[float, float] | None  # 95%

    @property
    def exceeds_noise(self) -> bool:
        return self.interval is not None and (self.interval[0] > 0 or self.interval[1] < 0)


def difference(runs: Sequence[Result], baseline: Sequence[Result]) -> Difference:
    """In mAP50. Welch's interval over seeds, widened by the variance that comes from the choice
    of images: that of the difference when both sides are scored on the same resamplings.
    """
    from scipy.special import stdtrit  # slow to import, and `kcfs.load` imports this module

    sides = [[run["map50"] for run in side] for side in (runs, baseline)]
    mean = fmean(sides[0]) - fmean(sides[1])
    if min(map(len, sides)) < 2:
        return Difference(mean, None)
    own, other = (
        np.mean([run["resampled_map50"] for run in side], axis=0) for side in (runs, baseline)
    )
    of_seeds = [variance(side) / len(side) for side in sides]
    total = sum(of_seeds) + (float(np.var(own - other)) if len(own) else 0)
    doubt = sum(part**2 / (len(side) - 1) for part, side in zip(of_seeds, sides, strict=True))
    reach = float(stdtrit(total**2 / doubt if doubt else 1e9, 0.975)) * math.sqrt(total)
    return Difference(mean, (mean - reach, mean + reach))
