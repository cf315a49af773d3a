"""Class names: their spellings, their numbers and their limit."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kcfs.datasets.sample import Sample
from kcfs.support.errors import InputError, suggest
from kcfs.support.files import fold

MAX_CLASSES = 10_000


def unique_names(written: list[str], path: Path) -> list[str]:
    try:
        names = list(map(class_name, written))
    except ValueError as error:
        raise InputError(path, f"{error}.") from error
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(path, f"two classes are named '{repeated[0]}'. Give each its own name.")
    return names


class Classes:
    """Turns labels' classes into indexes. Without given names, it collects them."""

    def __init__(self, names: Sequence[str] | None) -> None:
        self._given = names is not None
        self._names = list(names or [])
        self._exact = {name: index for index, name in enumerate(self._names)}
        self._loose = {name_key(name): index for index, name in enumerate(self._names)}
        self._spellings: dict[int, Counter[str]] = defaultdict(Counter)

    def index(self, category: int | str) -> int:
        if isinstance(category, int):
            limit = len(self._names) if self._given else MAX_CLASSES
            if not 0 <= category < limit:
                raise ValueError(f"class {category} is out of range: ids run from 0 to {limit - 1}")
            self._names += numbered_names(category + 1, start=len(self._names))
            return category
        found = self._exact.get(category)
        if found is None:
            if self._given and name_key(category) not in self._loose:
                raise ValueError(
                    f"'{category}' is not among the names. {suggest(category, self._names)}"
                )
            found = self._exact[category] = self._loose.setdefault(
                name_key(category), len(self._names)
            )
            if found == len(self._names):
                self._names.append(category)
        if not self._given:
            self._spellings[found][category] += 1
        return found

    def settle(self, samples: Iterable[Sample]) -> tuple[list[str], list[Sample]]:
        """Collected names are sorted, in their commonest spelling, and the samples renumbered."""
        if not self._spellings:
            return self._names, list(samples)
        found = [self._spellings[index].most_common(1)[0][0] for index in range(len(self._names))]
        order = sorted(range(len(found)), key=lambda index: name_key(found[index]))
        renumbered = np.argsort(order)
        return [found[index] for index in order], [
            replace(sample, classes=renumbered[sample.classes]) for sample in samples
        ]


def name_key(name: str) -> str:
    """Equal for spellings such as 'Storage Tank' and 'storage-tank'."""
    return " ".join(fold(name).replace("-", " ").replace("_", " ").split())


def numbered_names(count: int, start: int = 0) -> list[str]:
    """For classes that have only numbers."""
    return [f"class{index}" for index in range(start, count)]


def class_name(written: object) -> str:
    """One spelling for text that looks the same."""
    name = " ".join(unicodedata.normalize("NFC", "" if written is None else str(written)).split())
    if not name or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise ValueError(f"a class needs a readable name, not {written!r}")
    return name
