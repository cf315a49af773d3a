"""Matching anchors and proposals to labels, and sampling those that the loss uses."""

import torch
from torch import Generator, Tensor
from torchvision.ops import box_area

from kcfs.detectors.ignore import IgnoredGround
from kcfs.ops.rotated_iou import overlapping
from kcfs.ops.sweep import touching_pairs
from kcfs.structures.arrays import take
from kcfs.structures.boxes import shared_areas
from kcfs.structures.instances import Instances
from kcfs.structures.rboxes import rboxes_to_xyxy

BACKGROUND = -1
IGNORED = -2
_ANCHOR_POSITIVE = 0.7
_ANCHOR_NEGATIVE = 0.3
_PROPOSAL_POSITIVE = 0.5
_ANCHORS_PER_IMAGE = 256
_IMAGE_SPACING = 8192.0  # pixels between the images of a batch, when they are laid in one column


def match_anchors(anchors: Tensor, labels: Instances, batch: int, size: list[int] | None) -> Tensor:
    """Matches anchors to the labels' enclosing upright boxes, as `assign_anchors` does.

    Given a crop's height and width as `size`, anchors that cross its border are IGNORED.
    """
    hulls = rboxes_to_xyxy(labels.boxes)
    if not size:
        return assign_anchors(anchors, hulls, labels.images, batch)
    inside = (anchors[:, :2] >= 0).all(1) & (anchors[:, 2] < size[1]) & (anchors[:, 3] < size[0])
    matches = labels.images.new_full((batch, len(anchors)), IGNORED)
    matches[:, inside] = assign_anchors(anchors[inside], hulls, labels.images, batch)
    return matches


def assign_anchors(anchors: Tensor, labels: Tensor, images: Tensor, batch: int) -> Tensor:
    """For each image and anchor, the index of the matching label, BACKGROUND or IGNORED.

    `anchors` and `labels` are `xyxy` boxes, and `images` gives each label's image. The result is
    (batch, anchors).
    """
    rows, columns = touching_pairs(anchors, labels)
    shared = shared_areas(take(anchors, rows), take(labels, columns))
    ious = shared / (box_area(anchors)[rows] + box_area(labels)[columns] - shared)
    near = (ious >= _ANCHOR_NEGATIVE).nonzero()[:, 0]
    columns = columns[near]
    ious = ious[near]
    slots = images[columns] * len(anchors) + rows[near]
    # Each label also claims its best anchors, or a small or slim one would never be learned.
    claims = ious >= _group_max(columns, ious, len(labels))[columns] - 1e-6
    positive = claims | (ious >= _ANCHOR_POSITIVE)
    priorities = (ious + claims)[positive]
    assigned = _best_label(slots[positive], columns[positive], priorities, batch * len(anchors))
    assigned[slots[assigned[slots] == BACKGROUND]] = IGNORED
    return assigned.view(batch, -1)


def assign_proposals(proposals: Tensor, owners: Tensor, labels: Tensor, images: Tensor) -> Tensor:
    """For each proposal, the index of the label that it matches, or BACKGROUND.

    Both are (N, 5) rboxes. `owners` and `images` give the image of each proposal and each label.
    """
    proposals = _in_one_column(proposals, owners)
    rows, columns, ious = overlapping(proposals, _in_one_column(labels, images), _PROPOSAL_POSITIVE)
    return _best_label(rows, columns, ious, len(proposals))


def sample_anchors(matches: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
    """Draws anchors from (B, anchors) matches. Returns their image indices and anchor indices."""
    samples = [subsample_labels(row, _ANCHORS_PER_IMAGE, 0.5, generator) for row in matches]
    images = [torch.full_like(indices, image) for image, indices in enumerate(samples)]
    return torch.cat(images), torch.cat(samples)


def sample_proposals(
    proposals: Tensor,
    valid: Tensor,
    labels: Instances,
    ground: IgnoredGround | None,
    count: int,
    generator: Generator,
) -> tuple[Tensor, Tensor, Tensor]:
    """Draws up to `count` boxes per image from the (B, N, 5) proposals and the labels themselves.

    Returns their rboxes, their image indices, and for each its label's index or BACKGROUND.
    """
    images = torch.cat([valid.nonzero()[:, 0], labels.images])
    proposals = torch.cat([proposals[valid], labels.boxes])
    assigned = assign_proposals(proposals, images, labels.boxes, labels.images)
    if ground:
        ignored = ground.boxes(rboxes_to_xyxy(proposals), images) & (assigned == BACKGROUND)
        assigned = assigned.masked_fill(ignored, IGNORED)
    per_image = (assigned.masked_fill(images != image, IGNORED) for image in range(len(valid)))
    rows = torch.cat([subsample_labels(matches, count, 0.25, generator) for matches in per_image])
    return proposals[rows], images[rows], assigned[rows]


def subsample_labels(
    assigned: Tensor, count: int, positive_share: float, generator: Generator
) -> Tensor:
    """Indices of up to `count` random matches, at most `positive_share` of them foreground."""

    def draw(mask: Tensor, limit: int) -> Tensor:
        rows = mask.nonzero()[:, 0]
        return rows[torch.randperm(len(rows), generator=generator)[:limit].to(rows.device)]

    positives = draw(assigned >= 0, int(count * positive_share))
    return torch.cat([positives, draw(assigned == BACKGROUND, count - len(positives))])


def _in_one_column(rboxes: Tensor, images: Tensor) -> Tensor:
    """Shifts each image's rboxes down, so that boxes of different images cannot overlap."""
    y = rboxes[:, 1:2] + _IMAGE_SPACING * images[:, None]
    return torch.cat([rboxes[:, :1], y, rboxes[:, 2:]], 1)


def _best_label(slots: Tensor, labels: Tensor, priorities: Tensor, count: int) -> Tensor:
    """For each of `count` slots, the label of its pair of highest priority, or BACKGROUND."""
    best = priorities == _group_max(slots, priorities, count)[slots]
    assigned = slots.new_full((count,), BACKGROUND)
    return assigned.scatter_reduce_(0, slots[best], labels[best], "amax")


def _group_max(groups: Tensor, values: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).scatter_reduce_(0, groups, values, "amax")
