"""Preparing training batches ahead of the device that consumes them."""

import os
import sys
from collections.abc import Generator
from functools import partial

from kcfs.data.sampler import CropSampler
from kcfs.structures.instances import Batch
from kcfs.support import distributed
from kcfs.support.prefetch import prefetch, prefetch_in_process


def load_batches(
    sampler: CropSampler, first: int, size: int, workers: int | None, on_cpu: bool
) -> Generator[Batch, None, None]:
    """Prefetches this rank's share of each batch of `size` crops, from batch `first` on."""
    if workers is None:
        cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        workers = 1 if on_cpu else min(max(cores, 1), 8)
    share = slice(distributed.rank(), None, distributed.world_size())
    draw = partial(sampler.batch, size=size, share=share)
    numbers = range(first, sys.maxsize)
    if on_cpu or not workers:
        return prefetch(draw, numbers, workers)
    # A GPU waits for Python to launch each kernel, so the threads must not share its lock.
    return prefetch_in_process(partial(prefetch, draw, numbers, workers))
