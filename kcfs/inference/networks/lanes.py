"""Giving a CPU's cores an image each: the layers of a detector are too small to share well."""

from collections.abc import Callable, Iterable, Iterator
from operator import length_hint
from typing import TypeVar

import torch

from kcfs.support.prefetch import prefetch

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_LANES = 8  # more would only wait for the interpreter's lock


def cpu_lanes() -> int:
    return min(torch.get_num_threads(), _MAX_LANES)


def in_lanes(work: Callable[[Item], Result], items: Iterable[Item], lanes: int) -> Iterator[Result]:
    """Like `prefetch`, with PyTorch's threads divided among the workers."""
    threads, lanes = torch.get_num_threads(), max(min(lanes, length_hint(items, lanes)), 1)

    def in_lane(item: Item) -> Result:
        if torch.get_num_threads() != (own := max(threads // lanes, 1)):
            torch.set_num_threads(own)  # for this thread, and for those that start later
        return work(item)

    try:
        yield from prefetch(in_lane, items, lanes)
    finally:
        torch.set_num_threads(threads)
