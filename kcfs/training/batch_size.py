"""Choosing a batch size that suits a device."""

import copy

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from kcfs.detectors.base import Detector
from kcfs.support import distributed
from kcfs.support.errors import UsageError

CPU_BATCH = 8  # a view costs a CPU as much in a larger batch, which only means fewer updates
_GPU_BATCH = 16
_MAX_VIEWS_PER_DEVICE = 64
_MIN_UPDATES_PER_EPOCH = 32
_MEMORY_SHARE = 0.5  # gradients, workspaces and validation need the rest


def require_even_shares(size: int) -> None:
    if size % distributed.world_size():
        raise UsageError(
            f"--batch-size {size} cannot be shared evenly by {distributed.world_size()} ranks."
        )


def fitting_batch_size(views_per_epoch: int, view_bytes: int, free_bytes: int) -> int:
    """Views per device: the largest power of 2 that fits, and leaves a small set enough updates."""
    useful = views_per_epoch // _MIN_UPDATES_PER_EPOCH // distributed.world_size()
    useful = min(max(useful, _GPU_BATCH), _MAX_VIEWS_PER_DEVICE)
    most = max(min(useful, int(_MEMORY_SHARE * free_bytes / view_bytes)), 1)
    return 1 << (most.bit_length() - 1)


def bytes_per_view(detector: Detector, side: int, dtype: torch.dtype) -> int:
    """What a forward pass keeps for the backward one. Weights are the same for any batch."""
    probe = copy.deepcopy(detector).cpu().train()

    def kept(views: int) -> int:
        storages = {}

        def note(tensor: Tensor) -> Tensor:
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        with saved_tensors_hooks(note, lambda tensor: tensor):
            _alive = probe.run(torch.zeros(views, 3, side, side))
        return sum(storages.values())

    return (kept(3) - kept(2)) * dtype.itemsize // 4


def automatic_batch_size(
    detector: Detector, side: int, views_per_epoch: int, device: torch.device, dtype: torch.dtype
) -> int:
    """The batch of all ranks together."""
    per_device = CPU_BATCH if device.type == "cpu" else _GPU_BATCH
    if device.type == "cuda":
        free = min(distributed.gather(torch.cuda.mem_get_info(device)[0]))
        per_device = fitting_batch_size(
            views_per_epoch, bytes_per_view(detector, side, dtype), free
        )
    return per_device * distributed.world_size()
