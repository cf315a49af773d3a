"""Dealing groups of images out to train, val and test, 7:2:1 and in proportion for each class."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from kcfs.data.sample import Sample

SHARES = {"train": 7, "val": 2, "test": 1}
SEED = 0  # not --seed, so that runs which differ only in their seed can be compared
_BACKGROUND = -1


def stratify(
    groups: Sequence[Sequence[Sample]], placed: Mapping[str, Sequence[Sample]]
) -> list[str]:
    """A split for each group. `placed` has a key for each split, with the images already in it."""
    classes = list(map(_classes, groups))
    rarity = Counter(index for own in classes for index in own)
    strata: dict[int, list[int]] = defaultdict(list)
    signatures = [min(sample.signature for sample in group) for group in groups]
    for row in sorted(range(len(groups)), key=lambda row: signatures[row]):
        strata[min(classes[row], key=lambda index: (rarity[index], index))].append(row)
    sizes = {name: len(samples) for name, samples in placed.items()}
    taught = _classes(placed["train"]) if placed["train"] else set()
    chosen: dict[int, str] = {}
    rng = np.random.default_rng(SEED)
    # One deal runs through all classes, rarest first, so that rounding does not add up.
    for index in sorted(strata, key=lambda index: (index == _BACKGROUND, rarity[index], index)):
        for position, row in enumerate(rng.permutation(strata[index]).tolist()):
            size = len(groups[row])
            split = min(sizes, key=lambda name: (sizes[name] + size / 2) / SHARES[name])
            if position == 0 and index not in taught:
                split = "train"  # a class must be learned before it can be scored
            if not sizes["val"] and sizes["train"] and (position or len(groups) - len(chosen) == 1):
                split = "val"
            chosen[row] = split
            sizes[split] += size
    return [chosen[row] for row in range(len(groups))]


def _classes(group: Sequence[Sample]) -> set[int]:
    return {index for one in group for index in one.objects.classes.tolist()} or {_BACKGROUND}
