"""Working as one of the processes that `torchrun` starts. Alone, each function is trivial."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from kcfs.support.errors import UsageError
from kcfs.support.progress import log

T = TypeVar("T")

# A rank may scan or validate for hours. A dead one is noticed at once, by its closed sockets.
_PATIENCE = timedelta(days=1)


@contextmanager
def joined() -> Iterator[None]:
    """Connects to the other ranks, if `torchrun` started any. Only the leader then logs."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or distributed.is_initialized():
        yield
        return
    distributed.init_process_group("gloo", timeout=_PATIENCE)
    level = log.level
    log.setLevel(level if is_leader() else logging.ERROR)
    try:
        yield
    except RuntimeError as error:
        if "gloo" not in str(error).lower():
            raise
        raise UsageError(f"Rank {rank()} stops, as another rank has failed.") from error
    finally:
        log.setLevel(level)
        distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def is_leader() -> bool:
    """Whether this is the rank that writes files."""
    return rank() == 0


def own_share(items: Sequence[T]) -> Sequence[T]:
    return items[rank() :: world_size()]


def join_shares(share: list[T]) -> list[T]:
    """Undoes `own_share`: every rank gets all items, in their first order."""
    shares = gather(share)
    return [shares[n % len(shares)][n // len(shares)] for n in range(sum(map(len, shares)))]


def gather(value: T) -> list[T]:
    """Every rank's value."""
    values = [value] * world_size()
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values


def by_leader(work: Callable[[], T]) -> T:
    """Only the leader does the work, and all get its result."""
    result: Any = work() if is_leader() else None
    return gather(result)[0]  # type: ignore[no-any-return]


def tensor_group(device: torch.device) -> Any:
    """The process group for tensors on `device`, or None if there is no other rank."""
    if world_size() == 1:
        return None
    if device.type == "cuda" and distributed.is_nccl_available():
        return distributed.new_group(backend="nccl")
    return distributed.group.WORLD


def average(tensors: list[Tensor], group: Any) -> None:
    """Replaces each tensor with its mean over the ranks."""
    if group and tensors:
        joint = torch.cat([tensor.flatten() for tensor in tensors]) / world_size()
        distributed.all_reduce(joint, group=group)
        parts = joint.split([tensor.numel() for tensor in tensors])
        torch._foreach_copy_(tensors, list(map(Tensor.view_as, parts, tensors)))
