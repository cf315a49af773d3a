"""Neither loss learns background on ignored ground."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

import kcfs
from kcfs.data.sampler import CropSampler
from kcfs.detectors.orcnn.loss import orcnn_loss
from kcfs.detectors.yolo.decoding import OBJECTNESS
from kcfs.detectors.yolo.loss import yolo_loss
from kcfs.structures.boxes import corners
from kcfs.structures.instances import Batch, Instances
from kcfs.training.schedule import Rates
from kcfs.training.step import TrainStep
from tests.crops import AS_IT_IS, ignored_scene, plain_recipe
from tests.helpers import TINY_GRAPH, write
from tests.polygons import TINY_ORCNN


def left_half(side=64):
    """Of the first of two images."""
    mask = torch.zeros(2, side, side, dtype=torch.bool)
    mask[0, :, : side // 2] = True
    return mask


def test_objectness_learns_only_the_labels_on_ignored_ground(tmp_path):
    head = kcfs.build(write(tmp_path / "tiny.yaml", TINY_GRAPH)).head
    head.set_anchors(torch.tensor([[12.0, 12], [90, 90], [100, 100], [110, 110]]))
    box = torch.tensor([[14.0, 22, 26, 34]])  # centred in column 2 and row 3 of the finer map

    def gradients(ignored):
        levels = [torch.zeros(2, n, n, 2, 7, requires_grad=True) for n in (8, 4)]
        labels = Instances(box, torch.tensor([1]), images=torch.tensor([0]))
        terms = yolo_loss(levels, head, Batch(None, labels, ignored), plain_recipe().loss)
        return torch.autograd.grad(sum(terms.values()), levels)

    wanted = gradients(None)
    assert all(map(torch.equal, gradients(left_half() & False), wanted))
    positive = wanted[0][0, 3, 2, 0, OBJECTNESS].item()
    for level in wanted:
        level[0, :, : level.shape[2] // 2, :, OBJECTNESS] = 0
    wanted[0][0, 3, 2, 0, OBJECTNESS] = positive
    assert positive < 0
    assert all(map(torch.equal, gradients(left_half()), wanted))


@pytest.mark.parametrize("border_anchors", [True, False])
def test_neither_stage_learns_background_on_ignored_ground(tmp_path, monkeypatch, border_anchors):
    torch.manual_seed(0)
    detector = kcfs.build(write(tmp_path / "tiny.yaml", TINY_ORCNN))
    head, roi_inputs = detector.head, []
    roi_head = head.roi_head
    monkeypatch.setattr(
        head, "roi_head", lambda *given: roi_inputs.append(given[1:]) or roi_head(*given)
    )
    pyramid = detector.run(torch.rand(2, 3, 128, 128))
    quad = torch.tensor(corners(np.array([[8.0, 8, 40, 36]]))).float()
    labels = Instances(quad, torch.tensor([1]), images=torch.tensor([0]))
    settings = replace(plain_recipe(oriented=True).loss, border_anchors=border_anchors)
    terms = orcnn_loss(pyramid, head, Batch(torch.zeros(2), labels, left_half(128)), settings)

    slopes = torch.autograd.grad(terms["obj"], pyramid.logits)
    ignored = torch.cat([level[0, :, : level.shape[2] // 2].flatten() for level in slopes])
    assert (ignored <= 0).all()  # no anchor there is pushed towards background,
    assert (ignored < 0).any()  # and the label's are pushed away from it
    assert (slopes[0][1, :, :8] > 0).any()

    rboxes, images = roi_inputs[0]
    left = rboxes[:, 0] < 64
    assert (rboxes[left & (images == 0), :2] - torch.tensor([24, 22])).abs().max() < 12
    assert (left & (images == 1)).sum() > 10

    loud = [level.detach().clone() for level in pyramid.logits]
    for level in loud:
        level[0, level.shape[1] // 2 :, : level.shape[2] // 2] = 20
    assert (
        orcnn_loss(
            pyramid._replace(logits=loud),
            head,
            Batch(torch.zeros(2), labels, left_half(128)),
            settings,
        )
        == terms
    )


@pytest.mark.parametrize("side", [None, 32, 96])
def test_the_mask_reaches_the_loss_at_any_size(tmp_path, side):
    detector = kcfs.build(write(tmp_path / "tiny.yaml", TINY_GRAPH))
    for parameter in detector.head.parameters():
        parameter.data.zero_()
    sample = ignored_scene(tmp_path, (64, 64), [(8, 8, 30, 30)])
    batch = CropSampler([sample], plain_recipe(crop=64), AS_IT_IS, 0).batch(0, 2)
    mask = np.zeros((2, 64, 64), bool)
    mask[0, :, :31] = True
    nothing = batch.instances[:0]
    step = TrainStep(detector, plain_recipe(), torch.device("cpu"), torch.float32)
    terms = step.run(replace(batch, ignored=mask, instances=nothing), Rates(0, 0, 0.9, 1), side)
    whole = math.log(2) * (4 + 1) * 3 / 2 * ((side or 64) / 640) ** 2
    assert terms["obj"] == pytest.approx(0.75 * whole)
