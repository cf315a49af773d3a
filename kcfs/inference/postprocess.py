"""Choosing detections among a network's candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from kcfs.detectors.base import Candidates
from kcfs.inference.merging import Found
from kcfs.ops.nms import rotated_nms, upright_nms
from kcfs.structures.rboxes import rboxes_to_quads


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which candidates become detections."""

    confidence: float
    iou: float
    limit: int | None = None
    candidates: int | None = None  # the most of a view to take into suppression
    classes: Sequence[int] | None = None
    across_classes: bool = False  # whether a box suppresses those of other classes too


def usual_iou(oriented: bool, scoring: bool = False) -> float:
    """For suppression. Oriented boxes of neighbours hardly overlap, unlike upright ones."""
    return 0.1 if oriented else 0.6 if scoring else 0.45


def select(found: Candidates, selection: Selection) -> Found:
    boxes, scores, classes = found.boxes, found.scores, found.classes
    if selection.classes is not None:
        wanted = torch.isin(classes, classes.new_tensor(selection.classes))
        boxes, scores, classes = boxes[wanted], scores[wanted], classes[wanted]
    if selection.candidates and len(scores) > selection.candidates:
        scores, best = scores.topk(selection.candidates)
        boxes, classes = boxes[best], classes[best]
    groups = torch.zeros_like(classes) if selection.across_classes else classes
    oriented = boxes.shape[1] == 5
    order = (rotated_nms if oriented else upright_nms)(boxes, scores, groups, selection.iou)
    boxes = boxes[order].cpu().double()
    return Found(
        (rboxes_to_quads(boxes) if oriented else boxes).numpy(),
        scores[order].cpu().double().numpy(),
        classes[order].cpu().numpy(),
    )
