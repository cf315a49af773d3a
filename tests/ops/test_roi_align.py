import math

import pytest
import torch
from torchvision.ops import roi_align

from kcfs.ops.roi_align import rotated_roi_align
from tests.boxes import random_rboxes


def test_roi_align_at_angle_0_is_torchvisions_in_value_and_gradient():
    torch.manual_seed(0)
    maps = [torch.randn(2, 3, 64 // stride, 96 // stride, requires_grad=True) for stride in (4, 8)]
    rboxes = random_rboxes(40, 90) * torch.tensor([1, 1, 1, 1, 0])  # some reach far off the maps
    images, levels = torch.arange(40) % 2, torch.arange(40) // 20
    rois = torch.cat(
        [images[:, None], rboxes[:, :2] - rboxes[:, 2:4] / 2, rboxes[:, :2] + rboxes[:, 2:4] / 2], 1
    )
    wanted = torch.cat(
        [roi_align(maps[n], rois[levels == n], 7, 0.25 / 2**n, 2, aligned=True) for n in (0, 1)]
    )
    found = rotated_roi_align(maps, (4, 8), rboxes, images, levels, 7).permute(0, 3, 1, 2)
    assert torch.allclose(found, wanted, atol=1e-4)
    ours, theirs = (torch.autograd.grad(one.square().sum(), maps) for one in (found, wanted))
    assert all(torch.allclose(a, b, atol=1e-3) for a, b in zip(ours, theirs, strict=True))


def test_roi_align_samples_along_a_turned_box():
    ys, xs = torch.meshgrid(torch.arange(64) + 0.5, torch.arange(64) + 0.5, indexing="ij")
    zero, rbox = torch.zeros(1, dtype=torch.int64), torch.tensor([[30, 34, 28, 14, 0.6]])
    places = rotated_roi_align([torch.stack([xs, ys])[None]], [1], rbox, zero, zero, 7)[0]
    assert places[3, 6].tolist() == pytest.approx(
        [30 + 12 * math.cos(0.6), 34 + 12 * math.sin(0.6)]
    )
    assert places[6, 3].tolist() == pytest.approx([30 - 6 * math.sin(0.6), 34 + 6 * math.cos(0.6)])
