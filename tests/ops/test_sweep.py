import torch
from torchvision.ops import box_iou

from kcfs.ops.sweep import touching_pairs
from tests.boxes import random_boxes


def test_pairs_keep_to_their_groups_in_any_number_of_batches(monkeypatch):
    monkeypatch.setattr("kcfs.ops.sweep._PAIRS_AT_ONCE", 50)
    boxes, groups = random_boxes(600, 40)[0] + torch.tensor([0, 0, 1, 1]), torch.arange(600) % 3
    found = torch.stack(touching_pairs(*boxes.split(300), groups.split(300)), dim=1).tolist()
    wanted = (box_iou(*boxes.split(300)) > 0) & (groups[:300, None] == groups[300:])
    assert sorted(found) == wanted.nonzero().tolist()


def test_touching_pairs_are_those_that_overlap_each_once():
    rng = torch.Generator().manual_seed(0)
    starts = torch.randint(-50, 50, (2, 300, 2), generator=rng)
    sizes = torch.randint(1, 6, (2, 300, 2), generator=rng) ** 3
    first, second = torch.cat([starts, starts + sizes], dim=2).float()
    found = torch.stack(touching_pairs(first, second), dim=1).tolist()
    assert sorted(found) == (box_iou(first, second) > 0).nonzero().tolist()
