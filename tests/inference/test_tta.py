import cv2
import numpy as np
import pytest
import shapely
import torch

import kcfs
from kcfs.inference.backends.base import Backend
from kcfs.inference.tta import TRANSFORMS, TTABackend
from kcfs.structures.instances import Instances
from kcfs.structures.rboxes import rboxes_to_quads
from tests.helpers import box_iou


class WhiteFinder(Backend):
    """Gives the box of the white pixels, with the next of its scores."""

    stride, device, streams = 32, torch.device("cpu"), 0

    def __init__(self, oriented, scores):
        self.oriented, self.scores = oriented, iter(scores)

    def predict(self, pixels, min_score):
        assert not any(side % self.stride for side in pixels.shape[1:3])
        points = cv2.findNonZero((pixels[0, ..., 0] > 127).astype(np.uint8))
        (x, y), (width, height), degrees = cv2.minAreaRect(points)
        left, top, across, down = cv2.boundingRect(points)
        box = (
            [x + 0.5, y + 0.5, width, height, np.radians(degrees)]
            if self.oriented
            else [left, top, left + across, top + down]
        )
        scores = torch.tensor([next(self.scores)])
        kept = scores > min_score
        return [Instances(torch.tensor([box]).float(), torch.tensor([1]), scores)[kept]]


@pytest.mark.parametrize("degrees", [0, 30, 89, 135])
@pytest.mark.parametrize("oriented", [False, True])
def test_all_passes_agree_on_one_box_with_their_mean_score(oriented, degrees):
    pixels, quad = (
        np.zeros((1, 160, 288, 3), np.uint8),
        cv2.boxPoints(((70, 60), (90, 30), degrees)),
    )
    cv2.fillPoly(pixels[0], [quad.round().astype(np.int32)], (255, 255, 255))
    scores = np.linspace(0.1, 0.9, len(TRANSFORMS)).tolist()
    [found] = TTABackend(WhiteFinder(oriented, scores)).predict(pixels, 0.25)
    assert (found.scores.tolist(), found.classes.tolist()) == ([pytest.approx(0.5)], [1])
    truth = shapely.Polygon(quad + 0.5)
    if oriented:
        polygon = shapely.Polygon(rboxes_to_quads(found.boxes)[0])
        assert polygon.intersection(truth).area > 0.93 * polygon.union(truth).area
    else:
        assert box_iou(found.boxes[0].tolist(), truth.bounds) > 0.93


@pytest.mark.parametrize("first", [0.8, 0.0])
def test_what_one_pass_or_none_sees_is_dropped(first):
    backend = TTABackend(WhiteFinder(False, [first] + [0.0] * (len(TRANSFORMS) - 1)))
    [found] = backend.predict(np.full((1, 64, 64, 3), 255, np.uint8), 0.25)
    assert found.boxes.shape == (0, 4)


def test_augment_reaches_val_and_keeps_the_score(fitted):
    plain, merged = (
        kcfs.validate(weights=fitted.weights, augment=augment, noplots=True).metrics
        for augment in (False, True)
    )
    assert merged["augment"]
    assert plain["map50_95"] != merged["map50_95"]
    assert merged["map50"] > plain["map50"] - 0.05
