"""The connected components of a graph, without SciPy, which the small install lacks."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from kcfs.structures.arrays import Ints


def components(count: int, pairs: Iterable[tuple[Ints, Ints]]) -> Ints:
    """For each of `count` rows, the lowest row that a chain of pairs joins it to."""
    rows, others = np.hstack([np.zeros((2, 0), np.int64), *map(np.array, pairs)])
    roots = np.arange(count)
    while (roots[rows] != roots[others]).any():
        lower, higher = np.sort([roots[rows], roots[others]], axis=0)
        np.minimum.at(roots, higher, lower)
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return roots


def rows_by_number(numbers: Ints) -> dict[int, Ints]:
    """Groups the indices of a vector by the value at each."""
    rows = defaultdict(list)
    for row, number in enumerate(numbers.tolist()):
        rows[number].append(row)
    return {number: np.array(own) for number, own in rows.items()}
