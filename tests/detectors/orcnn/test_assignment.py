import torch
from torchvision.ops import box_iou

from kcfs.detectors.orcnn.assignment import BACKGROUND, IGNORED, assign_anchors, assign_proposals


def test_anchors_are_assigned_as_a_full_table_of_ious_would():
    rng = torch.Generator().manual_seed(0)
    starts, sizes = torch.rand(2, 3030, 2, generator=rng)
    anchors, labels = torch.cat([starts * 90, starts * 90 + sizes * 30 + 5], 1).split([3000, 30])
    images = torch.arange(30) % 2
    for image, found in enumerate(assign_anchors(anchors, labels, images, 2)):
        ious = box_iou(anchors, labels) * (images == image)
        positive = (ious >= 0.7) | ((ious == ious.amax(0)) & (ious >= 0.3))
        assert torch.equal(found >= 0, positive.any(1))
        assert positive[found >= 0, found[found >= 0]].all()
        assert torch.equal(found == BACKGROUND, ious.amax(1) < 0.3)
        assert (found == IGNORED).any()


def test_a_proposal_learns_from_a_label_of_its_own_image_at_its_own_angle():
    label = torch.tensor([[50, 50, 40, 10, 0.7]])
    proposals = label + torch.tensor([[1, 1, 0, 0, 0], [0, 0, 0, 0, 0], [0, 0, 0, 0, -1.4]])
    found = assign_proposals(proposals, torch.tensor([1, 0, 1]), label, torch.tensor([1]))
    assert found.tolist() == [0, BACKGROUND, BACKGROUND]
