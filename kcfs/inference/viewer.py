"""Running a network on views, and choosing among its candidates."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torchvision.ops import batched_nms

from kcfs.datasets.pixels import GREY, Pixels, is_blank
from kcfs.detectors.base import Candidates
from kcfs.geometry.boxes import centres, clip, moved, sides, upright
from kcfs.geometry.rotated import rboxes_to_quads
from kcfs.geometry.rotated_iou import rotated_nms
from kcfs.geometry.windows import Window
from kcfs.inference.networks import Network
from kcfs.inference.seams import Found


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


class View:
    """A window of a scene, scaled, and padded to a multiple of the stride."""

    def __init__(self, pixels: Pixels, window: Window, stride: int) -> None:
        self.pixels, self.window = pixels, window
        rows, columns = (-side % stride for side in pixels.shape[:2])
        self.top, self.left = rows // 2, columns // 2
        margins = (self.top, rows - self.top, self.left, columns - self.left)
        self.padded = np.asarray(
            cv2.copyMakeBorder(pixels, *margins, cv2.BORDER_CONSTANT, value=(GREY,) * 3), np.uint8
        )

    def place(self, found: Found) -> Found:
        """Moves boxes into the scene's pixels, and drops those on padding or on nodata."""
        size = np.array(self.pixels.shape[1::-1])
        boxes = clip(moved(found.boxes, shift=(-self.left, -self.top)), *size)
        kept = np.asarray((sides(boxes) > 0).all(axis=1))
        x, y = centres(boxes).astype(int).clip(0, size - 1).T
        for row in np.flatnonzero(kept & (self.pixels[y, x] == GREY).all(axis=1)):
            left, top, right, bottom = upright(boxes[[row]])[0].clip(0).astype(int)
            kept[row] = not is_blank(self.pixels[top : bottom + 1, left : right + 1])
        scale = np.subtract(self.window[2:], self.window[:2]) / size
        return found._replace(boxes=moved(boxes, scale, self.window[:2])).take(kept)


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)  # so far, by stage

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - start


def detect_in(
    views: Sequence[View], network: Network, selection: Selection, stopwatch: Stopwatch
) -> list[Found]:
    """The views have one shape."""
    with stopwatch.timing("inference"):
        candidates = network.predict(
            np.stack([view.padded for view in views]), selection.confidence
        )
    with stopwatch.timing("NMS"):
        return [
            view.place(_select(one, selection)) for view, one in zip(views, candidates, strict=True)
        ]


def _select(found: Candidates, selection: Selection) -> Found:
    boxes, scores, classes = found.boxes, found.scores, found.classes
    if selection.classes is not None:
        wanted = torch.isin(classes, classes.new_tensor(selection.classes))
        boxes, scores, classes = boxes[wanted], scores[wanted], classes[wanted]
    if selection.candidates and len(scores) > selection.candidates:
        scores, best = scores.topk(selection.candidates)
        boxes, classes = boxes[best], classes[best]
    groups = torch.zeros_like(classes) if selection.across_classes else classes
    oriented = boxes.shape[1] == 5
    order = (rotated_nms if oriented else batched_nms)(boxes, scores, groups, selection.iou)
    boxes = boxes[order].cpu().double()
    return Found(
        (rboxes_to_quads(boxes) if oriented else boxes).numpy(),
        scores[order].cpu().double().numpy(),
        classes[order].cpu().numpy(),
    )
