import numpy as np
import pytest
from scipy.stats import ttest_ind

from kcfs.studies.statistics import difference


def results(scores, resampled=()):
    return [{"map50": score, "resampled_map50": list(resampled)} for score in scores]


def test_the_interval_is_welchs_and_widens_with_the_noise_of_images():
    first, second = [0.9, 0.93, 0.91], [0.85, 0.86, 0.89, 0.84]
    welch = ttest_ind(first, second, equal_var=False).confidence_interval()
    assert difference(results(first), results(second)).interval == pytest.approx(welch)
    hard_images = np.random.default_rng(0).normal(0.9, 0.05, 1000)
    shared = difference(results(first, hard_images), results(second, hard_images - 0.05))
    apart = difference(results(first, hard_images), results(second, hard_images[::-1]))
    assert shared.interval == pytest.approx(welch)
    assert (shared.exceeds_noise, apart.exceeds_noise) == (True, False)
    assert difference(results(first[:1]), results(second)).interval is None
