"""Test-time augmentation: a network looks at a view in several ways, and the looks vote."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from kcfs.detectors.base import Candidates
from kcfs.inference.backends.pytorch import Network
from kcfs.io.pixels import GREY, Pixels, resize
from kcfs.ops.nms import rotated_nms
from kcfs.ops.rotated_iou import overlapping
from kcfs.structures.boxes import xyxy_to_cxcywh
from kcfs.structures.rboxes import aligned, rboxes_to_xyxy, regular

_SAME_OBJECT = 0.55  # IoU
_FAINTEST_VOTE = 0.02


class Look(NamedTuple):
    """Applied in this order. Flips with a transpose make the quarter turns."""

    fliplr: bool
    flipud: bool
    transpose: bool
    scale: float

    def of(self, pixels: Pixels, stride: int) -> Pixels:
        """For (B, H, W, 3) bytes. The result is padded below and to the right."""
        pixels = pixels[:, :: -1 if self.flipud else 1, :: -1 if self.fliplr else 1]
        pixels = np.ascontiguousarray(pixels.swapaxes(1, 2) if self.transpose else pixels)
        height, width = (round(side * self.scale) for side in pixels.shape[1:3])
        scaled = np.stack([resize(image, (width, height)) for image in pixels])
        margins = [(0, 0), (0, -height % stride), (0, -width % stride), (0, 0)]
        return np.pad(scaled, margins, constant_values=GREY)

    def undo(self, rboxes: Tensor, height: int, width: int) -> Tensor:
        """Takes rboxes back to the view of this size."""
        (x, y, long, short), angle = (rboxes[:, :4] / self.scale).unbind(1), rboxes[:, 4]
        if self.transpose:
            x, y, angle = y, x, math.pi / 2 - angle
        if self.fliplr:
            x, angle = width - x, -angle
        if self.flipud:
            y, angle = height - y, -angle
        return torch.stack([x, y, long, short, angle], dim=1)


# Scales in eighths keep the sides of a padded view whole.
LOOKS = (
    Look(False, False, False, 1),
    Look(True, True, True, 1),
    Look(True, False, False, 0.75),
    Look(False, True, True, 1.25),
)


class Augmented:
    """A `Network` made of another."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self.stride, self.oriented = network.stride, network.oriented
        self.device, self.lanes = network.device, network.lanes

    def predict(self, pixels: Pixels, min_score: float) -> list[Candidates]:
        faintest = min(min_score, _FAINTEST_VOTE)
        seen = [self._network.predict(look.of(pixels, self.stride), faintest) for look in LOOKS]
        return [
            self._merge(ballots, pixels.shape[1], pixels.shape[2], min_score)
            for ballots in zip(*seen, strict=True)
        ]

    def _merge(
        self, ballots: tuple[Candidates, ...], height: int, width: int, min_score: float
    ) -> Candidates:
        rboxes = [
            look.undo(
                one.boxes if self.oriented else pad(xyxy_to_cxcywh(one.boxes), (0, 1)),
                height,
                width,
            )
            for look, one in zip(LOOKS, ballots, strict=True)
        ]
        looks = [torch.full_like(one.classes, number) for number, one in enumerate(ballots)]
        scores, classes = [one.scores for one in ballots], [one.classes for one in ballots]
        voted = _vote(*map(torch.cat, (rboxes, scores, classes, looks)))
        kept = voted.scores > min_score
        boxes = (regular if self.oriented else rboxes_to_xyxy)(voted.boxes[kept])
        return Candidates(boxes, voted.scores[kept], voted.classes[kept])


def _vote(rboxes: Tensor, scores: Tensor, classes: Tensor, looks: Tensor) -> Candidates:
    """An object's box is the weighted mean of all its boxes, and its score the mean over looks
    of their best. So what only one look sees counts for little.
    """
    leaders = rotated_nms(rboxes, scores, classes, _SAME_OBJECT)
    ranks, members, _ = overlapping(
        rboxes[leaders], rboxes, _SAME_OBJECT, (classes[leaders], classes)
    )
    # A box joins the best leader that it overlaps. One without area joins a group that is dropped.
    groups = torch.full_like(classes, len(leaders))
    groups.scatter_reduce_(0, members, ranks, "amin")
    best = scores.new_zeros((len(leaders) + 1) * len(LOOKS))
    best.scatter_reduce_(0, groups * len(LOOKS) + looks, scores, "amax")
    terms = pad(aligned(rboxes, rboxes[pad(leaders, (0, 1))[groups], 4]), (0, 1), value=1)
    sums = terms.new_zeros(len(leaders) + 1, 6).index_add_(0, groups, terms * scores[:, None])[:-1]
    return Candidates(
        sums[:, :5] / sums[:, 5:], best.view(-1, len(LOOKS))[:-1].mean(dim=1), classes[leaders]
    )
