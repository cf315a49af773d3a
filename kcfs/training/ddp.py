"""Training on several devices with DistributedDataParallel. One process bypasses it."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from kcfs.detectors.base import Detector, LossSettings
from kcfs.nn.backbones import Timm
from kcfs.nn.compat import copy_each
from kcfs.structures.instances import Batch
from kcfs.support import distributed


class DataParallelLoss:
    """A detector's loss, whose gradients are averaged over the ranks that `torchrun` started."""

    def __init__(self, detector: Detector, settings: LossSettings, device: torch.device) -> None:
        self._group: Any = None
        self.loss: nn.Module = _LossModule(detector, settings)
        if distributed.world_size() > 1:
            nccl = device.type == "cuda" and dist.is_nccl_available()
            self._group = dist.new_group(backend="nccl") if nccl else dist.group.WORLD
            self.loss = DistributedDataParallel(
                self.loss,
                broadcast_buffers=False,
                process_group=self._group,
                find_unused_parameters=any(isinstance(layer, Timm) for layer in detector.model),
            )

    def average(self, tensors: list[Tensor]) -> None:
        """Replaces each tensor with its mean over the ranks."""
        if self._group:
            joint = torch.cat([tensor.flatten() for tensor in tensors]) / distributed.world_size()
            dist.all_reduce(joint, group=self._group)
            parts = joint.split([tensor.numel() for tensor in tensors])
            copy_each(tensors, list(map(Tensor.view_as, parts, tensors)))


class _LossModule(nn.Module):
    """The loss as a module's output, which is what DistributedDataParallel wraps."""

    def __init__(self, detector: Detector, settings: LossSettings) -> None:
        super().__init__()
        self.detector = detector
        self.settings = settings

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """The scalar terms of the detector's loss on a batch, by name."""
        return self.detector.loss(batch, self.settings)
