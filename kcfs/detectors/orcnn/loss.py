"""The losses of both stages."""

from dataclasses import dataclass, replace
from typing import Annotated

import torch
from pydantic import Field
from torch import Generator, Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, pad, smooth_l1_loss

from kcfs.detectors.base import LossSettings
from kcfs.detectors.ignore import IgnoredGround
from kcfs.detectors.orcnn.assignment import (
    BACKGROUND,
    IGNORED,
    assign_anchors,
    assign_proposals,
    subsample_labels,
)
from kcfs.detectors.orcnn.coding import encode_midpoints, encode_refinements
from kcfs.detectors.orcnn.head import OrientedRCNN, Pyramid
from kcfs.detectors.orcnn.proposals import propose
from kcfs.structures.boxes import cxcywh_to_xyxy
from kcfs.structures.instances import Batch, Instances
from kcfs.structures.rboxes import min_area_rboxes, rboxes_to_xyxy

_ANCHORS_SAMPLED = 256
_MIN_SIDE = 2.0


@dataclass(frozen=True, kw_only=True)
class RCNNLossSettings(LossSettings):
    """This head's keys of a recipe. data/hyps/default.yaml explains each."""

    proposals: Annotated[int, Field(ge=1, le=20_000)]
    rois: Annotated[int, Field(ge=4, le=20_000)]
    border_anchors: bool


def orcnn_loss(
    pyramid: Pyramid, head: OrientedRCNN, batch: Batch, settings: RCNNLossSettings
) -> dict[str, Tensor]:
    labels = replace(batch.instances, boxes=min_area_rboxes(batch.instances.boxes))
    labels = labels[labels.boxes[:, 3] >= _MIN_SIDE]
    anchors = head.anchors(pyramid)
    generator = Generator().manual_seed(batch.seed)
    size = (
        None
        if settings.border_anchors
        else [n * head.strides[0] for n in pyramid.maps[0].shape[2:]]
    )
    all_anchors = torch.cat(anchors)
    boxes = cxcywh_to_xyxy(all_anchors)
    matches = _match_anchors(boxes, labels, len(batch.images), size)
    ground = None if batch.ignored is None else IgnoredGround(batch.ignored)
    proposing = pyramid
    if ground:
        every_image = torch.arange(len(batch.images), device=boxes.device)[:, None]
        unknown = ground.boxes(boxes, every_image) & (matches < 0)
        matches = matches.masked_fill(unknown, IGNORED)
        proposing = _without_anchors(pyramid, unknown)  # or unlabelled objects use up the proposals
    objectness, placement = _rpn_loss(pyramid, all_anchors, labels, matches, generator)
    proposals, images, assigned = _sample_proposals(
        *propose(proposing, anchors, settings.proposals), labels, ground, settings.rois, generator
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
        "proposal": placement * settings.obj,
    }


def _match_anchors(boxes: Tensor, labels: Instances, batch: int, size: list[int] | None) -> Tensor:
    """As `assign_anchors`. Given a view's height and width, those across its border are ignored."""
    hulls = rboxes_to_xyxy(labels.boxes)
    if not size:
        return assign_anchors(boxes, hulls, labels.images, batch)
    inside = (boxes[:, :2] >= 0).all(1) & (boxes[:, 2] < size[1]) & (boxes[:, 3] < size[0])
    matches = labels.images.new_full((batch, len(boxes)), IGNORED)
    matches[:, inside] = assign_anchors(boxes[inside], hulls, labels.images, batch)
    return matches


def _without_anchors(pyramid: Pyramid, dropped: Tensor) -> Pyramid:
    """The pyramid in which the anchors of a (B, anchors) mask propose nothing."""
    parts = dropped.split([level[0].numel() for level in pyramid.logits], dim=1)
    logits = [
        level.detach().masked_fill(part.reshape(level.shape), -torch.inf)
        for level, part in zip(pyramid.logits, parts, strict=True)
    ]
    return pyramid._replace(logits=logits)


def _rpn_loss(
    pyramid: Pyramid, anchors: Tensor, labels: Instances, matches: Tensor, generator: Generator
) -> tuple[Tensor, Tensor]:
    logits = torch.cat([level.flatten(1) for level in pyramid.logits], dim=1)
    offsets = torch.cat([level.flatten(1) for level in pyramid.offsets], dim=1).unflatten(
        1, (-1, 6)
    )
    images, rows = _joined(
        [subsample_labels(own, _ANCHORS_SAMPLED, 0.5, generator) for own in matches]
    )
    assigned = matches[images, rows]
    positive = assigned >= 0
    count = max(len(rows), 1)
    objectness = binary_cross_entropy_with_logits(
        logits[images, rows].float(), positive.float(), reduction="sum"
    )
    images = images[positive]
    rows = rows[positive]
    targets = encode_midpoints(labels.boxes[assigned[positive]], anchors[rows])
    placement = smooth_l1_loss(offsets[images, rows].float(), targets, reduction="sum", beta=1 / 9)
    return objectness / count, placement / count


def _sample_proposals(
    proposals: Tensor,
    real: Tensor,
    labels: Instances,
    ground: IgnoredGround | None,
    count: int,
    generator: Generator,
) -> tuple[Tensor, Tensor, Tensor]:
    """Boxes, their images, and their labels' rows. The labels count as proposals too."""
    images = torch.cat([real.nonzero()[:, 0], labels.images])
    proposals = torch.cat([proposals[real], labels.boxes])
    assigned = assign_proposals(proposals, images, labels.boxes, labels.images)
    if ground:
        unknown = ground.boxes(rboxes_to_xyxy(proposals), images) & (assigned == BACKGROUND)
        assigned = assigned.masked_fill(unknown, IGNORED)
    of_each = (assigned.masked_fill(images != image, IGNORED) for image in range(len(real)))
    rows = torch.cat([subsample_labels(own, count, 0.25, generator) for own in of_each])
    return proposals[rows], images[rows], assigned[rows]


def _joined(rows: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Each image's rows as one index into a batch."""
    images = [torch.full_like(own, image) for image, own in enumerate(rows)]
    return torch.cat(images), torch.cat(rows)
