"""Splitting a dataset 7:2:1, and checking a user's own split for leaks."""

import filecmp
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

import numpy as np

from kcfs.datasets.problems import Problems
from kcfs.datasets.sample import Sample

SHARES = {"train": 7, "val": 2, "test": 1}
SEED = 0  # not --seed, so that runs which differ only in their seed can be compared
_BACKGROUND = -1


def draw_splits(
    samples: Sequence[Sample], names: Sequence[str], known: Mapping[int, str]
) -> dict[str, list[Sample]]:
    """Deals images out to the splits in `names`, in proportion for each class.

    Identical images stay together. Those whose signature is in `known` keep that split, so
    that a model is never scored on what it was trained on.
    """
    groups = _identical(samples)
    rarity = Counter(index for group in groups.values() for index in _classes(group))
    strata: dict[int, list[int]] = defaultdict(list)
    for key in sorted(groups):
        strata[min(_classes(groups[key]), key=lambda index: (rarity[index], index))].append(key)
    chosen = {key: known[key] for key in groups if known.get(key) in names}
    sizes = Counter(chosen[sample.signature] for sample in samples if sample.signature in chosen)
    rng = np.random.default_rng(SEED)
    # One deal runs through all classes, rarest first, so that rounding does not add up.
    for index in sorted(strata, key=lambda index: (index == _BACKGROUND, rarity[index], index)):
        fresh = [key for key in rng.permutation(strata[index]).tolist() if key not in chosen]
        for position, key in enumerate(fresh):
            split = min(names, key=lambda name: (sizes[name] + 0.5) / SHARES[name])
            if position == 0 and len(fresh) == len(strata[index]):
                split = "train"  # a class must be learned before it can be scored
            if not sizes["val"] and sizes["train"] and (position or len(groups) - len(chosen) == 1):
                split = "val"
            chosen[key] = split
            sizes[split] += len(groups[key])
    return {
        name: [sample for sample in samples if chosen[sample.signature] == name] for name in names
    }


def report_leaks(splits: Mapping[str, Sequence[Sample]], problems: Problems) -> None:
    groups = {name: _identical(samples) for name, samples in splits.items()}
    for first, second in combinations(groups, 2):
        for sample in splits[second]:
            twins = groups[first].get(sample.signature, [])
            same = (twin for twin in twins if filecmp.cmp(twin.path, sample.path, shallow=False))
            if twin := next(same, None):
                problems.warn(
                    sample.path,
                    f"this {second} image is the same as {twin.path} in {first}, "
                    f"so {second} scores read too high.",
                )


def _identical(samples: Iterable[Sample]) -> dict[int, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.signature].append(sample)
    return groups


def _classes(group: list[Sample]) -> set[int]:
    return {index for sample in group for index in sample.classes.tolist()} or {_BACKGROUND}
