"""Oriented R-CNN's losses, for the RPN and for the RoI head."""

from dataclasses import dataclass, replace
from typing import Annotated

import torch
from pydantic import Field
from torch import Generator, Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, pad, smooth_l1_loss

from kcfs.detectors.base import LossSettings
from kcfs.detectors.ignore import IgnoredGround
from kcfs.detectors.orcnn.assignment import IGNORED, match_anchors, sample_anchors, sample_proposals
from kcfs.detectors.orcnn.coding import encode_midpoints, encode_refinements
from kcfs.detectors.orcnn.head import OrientedRCNN, Pyramid
from kcfs.detectors.orcnn.proposals import propose
from kcfs.structures.boxes import cxcywh_to_xyxy
from kcfs.structures.instances import Batch, Instances
from kcfs.structures.rboxes import min_area_rboxes

_MIN_SIDE = 2.0  # pixels; thinner labels are left out


@dataclass(frozen=True, kw_only=True)
class RCNNLossSettings(LossSettings):
    """The recipe's keys for Oriented R-CNN's loss. data/hyps/default.yaml explains each."""

    proposals: Annotated[int, Field(ge=1, le=20_000)]
    rois: Annotated[int, Field(ge=4, le=20_000)]
    border_anchors: bool


def orcnn_loss(
    pyramid: Pyramid, head: OrientedRCNN, batch: Batch, settings: RCNNLossSettings
) -> dict[str, Tensor]:
    """The weighted terms: `obj` and `proposal` of the RPN, `box` and `cls` of the RoI head."""
    labels = replace(batch.instances, boxes=min_area_rboxes(batch.instances.boxes))
    labels = labels[labels.boxes[:, 3] >= _MIN_SIDE]
    anchors = head.anchors(pyramid)
    generator = Generator().manual_seed(batch.seed)
    size = [side * head.strides[0] for side in pyramid.maps[0].shape[2:]]
    all_anchors = torch.cat(anchors)
    boxes = cxcywh_to_xyxy(all_anchors)
    bounds = None if settings.border_anchors else size
    matches = match_anchors(boxes, labels, len(batch.images), bounds)
    ground = None if batch.ignored is None else IgnoredGround(batch.ignored)
    proposing = pyramid
    if ground:
        every_image = torch.arange(len(batch.images), device=boxes.device)[:, None]
        ignored = ground.boxes(boxes, every_image) & (matches < 0)
        matches = matches.masked_fill(ignored, IGNORED)
        proposing = _without_anchors(pyramid, ignored)  # or unlabelled objects use up the proposals
    objectness, rpn_box = _rpn_loss(pyramid, all_anchors, labels, matches, generator)
    proposals, valid = propose(proposing, anchors, settings.proposals)
    proposals, images, assigned = sample_proposals(
        proposals, valid, labels, ground, settings.rois, generator
    )
    logits, refinements = head.roi_head(pyramid.maps, proposals, images)
    # BACKGROUND, as an index, takes the class that is put last.
    classes = pad(labels.classes, (0, 1), value=head.classes)[assigned]
    positive = assigned >= 0
    matched_boxes = labels.boxes[assigned[positive]]
    pred_deltas = refinements[positive]
    targets = encode_refinements(matched_boxes, proposals[positive], pred_deltas.detach())
    box = smooth_l1_loss(pred_deltas, targets, reduction="sum")
    cls = cross_entropy(logits, classes, reduction="sum", label_smoothing=settings.label_smoothing)
    count = max(len(proposals), 1)
    return {
        "box": box / count * settings.box,
        "obj": objectness * settings.obj,
        "cls": cls / count * settings.cls,
        "proposal": rpn_box * settings.obj,
    }


def _without_anchors(pyramid: Pyramid, dropped: Tensor) -> Pyramid:
    """A copy of the pyramid in which the anchors of a (B, anchors) mask propose nothing."""
    parts = dropped.split([level[0].numel() for level in pyramid.logits], dim=1)
    logits = [
        level.detach().masked_fill(part.reshape(level.shape), -torch.inf)
        for level, part in zip(pyramid.logits, parts, strict=True)
    ]
    return pyramid._replace(logits=logits)


def _rpn_loss(
    pyramid: Pyramid, anchors: Tensor, labels: Instances, matches: Tensor, generator: Generator
) -> tuple[Tensor, Tensor]:
    """The RPN's objectness and box losses, each averaged over a sample of the anchors."""
    logits = torch.cat([level.flatten(1) for level in pyramid.logits], dim=1)
    offsets = torch.cat([level.flatten(1) for level in pyramid.offsets], dim=1)
    images, rows = sample_anchors(matches, generator)
    assigned = matches[images, rows]
    positive = assigned >= 0
    count = max(len(rows), 1)
    pred_logits = logits[images, rows].float()
    objectness = binary_cross_entropy_with_logits(pred_logits, positive.float(), reduction="sum")
    pred_deltas = offsets.unflatten(1, (-1, 6))[images[positive], rows[positive]].float()
    targets = encode_midpoints(labels.boxes[assigned[positive]], anchors[rows[positive]])
    rpn_box = smooth_l1_loss(pred_deltas, targets, reduction="sum", beta=1 / 9)
    return objectness / count, rpn_box / count
