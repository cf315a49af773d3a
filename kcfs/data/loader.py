"""Keeping a device supplied with batches."""

import os
import sys
from collections.abc import Generator
from functools import partial

import torch

from kcfs.data.sampler import Batch, ViewSampler
from kcfs.support import distributed
from kcfs.support.prefetch import prefetch, produced_apart


def feed(
    sampler: ViewSampler, first: int, size: int, workers: int | None, device: torch.device
) -> Generator[Batch, None, None]:
    """This rank's share of each batch, from number `first` on."""
    on_cpu = device.type == "cpu"
    if workers is None:
        cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        workers = 1 if on_cpu else min(max(cores, 1), 8)
    draw = partial(
        sampler.batch, size=size, share=slice(distributed.rank(), None, distributed.world_size())
    )
    numbers = range(first, sys.maxsize)
    if on_cpu or not workers:
        return prefetch(draw, numbers, workers)
    # A GPU waits for Python to launch each kernel, so the threads must not share its lock.
    return produced_apart(partial(prefetch, draw, numbers, workers))
