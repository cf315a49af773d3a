"""Nothing is learned as background where nobody labelled, in crowds, or on cut objects."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely
import torch

import kcfs
from kcfs.data.sampler import CropSampler
from kcfs.detectors.orcnn.detector import OrientedRCNNDetector
from kcfs.detectors.orcnn.loss import orcnn_loss
from kcfs.detectors.yolo.decoding import OBJECTNESS
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.detectors.yolo.loss import yolo_loss
from kcfs.io.preprocessing import Scaling
from kcfs.structures.boxes import corners
from kcfs.structures.instances import Batch, Instances
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from kcfs.training.schedule import Rates
from kcfs.training.step import TrainStep
from tests.helpers import TINY_GRAPH, make_sample, write
from tests.scenery import write_raster
from tests.test_oriented import TINY_ORCNN

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

RED, BLUE = 0, 2
AS_IT_IS = Scaling(imgsz=128, scene_below=9)
GROUND = shapely.Polygon([(20, 30), (380, 10), (300, 290), (40, 250)]).difference(
    shapely.box(120, 100, 200, 160)
)


def recipe(hyp="default", oriented=False, **changes):
    loaded = load_recipe(TrainOptions(hyp=hyp), OrientedRCNNDetector if oriented else YoloDetector)
    return replace(loaded, hsv_h=0, hsv_s=0, hsv_v=0, **changes)


def scene(folder, size, boxes, crowds=(), labelled=None, oriented=False):
    """A black raster with red objects, which is blue in crowds and where it is not labelled."""
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    if labelled is not None:
        ys, xs = np.indices(size[::-1]) + 0.5
        pixels[~shapely.contains_xy(labelled, xs, ys), BLUE] = 255
    for band, rows in ((RED, boxes), (BLUE, crowds)):
        for left, top, right, bottom in rows:
            pixels[top:bottom, left:right, band] = 255
    rows = [*boxes, *crowds]
    sample = make_sample(rows, [0] * len(rows))
    return replace(
        sample,
        path=write_raster(folder / "a.tif", pixels),
        width=size[0],
        height=size[1],
        instances=replace(sample.instances, crowd=np.arange(len(rows)) >= len(boxes)).as_kind(
            oriented
        ),
        labelled_area=labelled,
    )


def coloured(batch, band, least=128):
    pixels = batch.images.astype(int)
    return pixels[..., band] - pixels[..., 1] > least  # so that grey padding is not


def grown(masks, reach):
    kernel = np.ones((2 * reach + 1,) * 2, np.uint8)
    return np.stack([cv2.dilate(mask.astype(np.uint8), kernel) for mask in masks]) > 0


def under_labels(batch):
    masks = np.zeros(batch.images.shape[:3], np.uint8)
    for image, quad in zip(batch.instances.images, corners(batch.instances.boxes), strict=True):
        cv2.fillPoly(masks[image], [quad.round().astype(np.int32)], 1)
    return masks


@pytest.mark.parametrize(
    "settings",
    [
        recipe(crop=96),
        recipe(crop=96, degrees=180, shear=10, perspective=0.0005, mixup=0.5),
        recipe("paper"),  # which tiles the raster
    ],
    ids=["crops", "turned and blended", "whole images"],
)
def test_the_mask_lies_on_unlabelled_ground_and_crowds(tmp_path, settings):
    crowds = [(220, 60, 280, 120), (250, 90, 300, 150)]
    sample = scene(tmp_path, (400, 300), [(60, 60, 90, 80)], crowds, GROUND)
    batch = CropSampler([sample], replace(settings, ignore_cut=False), AS_IT_IS, 0).batch(0, 32)
    inner = (slice(None), slice(4, -4), slice(4, -4))
    blue = coloured(batch, BLUE, least=60)
    assert blue.mean() > 0.05
    assert (blue & ~grown(batch.ignored, 1)).sum() < 0.001 * blue.sum()
    assert (batch.ignored & ~grown(blue, 3))[inner].sum() < 0.005 * blue.sum()


@pytest.mark.parametrize("oriented", [False, True])
@pytest.mark.parametrize("crop", [96, 0])
def test_each_object_in_view_is_labelled_or_ignored(tmp_path, crop, oriented):
    boxes = [(x, y, x + 36, y + 24) for x in range(10, 560, 61) for y in range(10, 370, 47)]
    sample = scene(tmp_path, (600, 400), boxes, oriented=oriented)
    settings = recipe(oriented=oriented, crop=crop, min_visible=0.6)
    batch, plain = (
        CropSampler([sample], replace(settings, ignore_cut=flag), AS_IT_IS, 0).batch(0, 16)
        for flag in (True, False)
    )
    unlabelled = coloured(batch, RED) & ~grown(under_labels(batch), 2)
    assert unlabelled.sum() > 1000
    assert grown(batch.ignored, 1)[unlabelled].mean() > 0.999
    assert batch.ignored.sum() < 2 * unlabelled.sum()
    assert plain.ignored is None
    assert np.array_equal(plain.images, batch.images)
    assert np.array_equal(plain.instances.boxes, batch.instances.boxes)


def test_only_the_default_recipes_ignore_cut_objects():
    flags = [recipe(hyp, turned).ignore_cut for hyp in ("default", "paper") for turned in (0, 1)]
    assert flags == [True, True, False, False]


@pytest.mark.parametrize("crop", [64, 0])
def test_views_and_epochs_come_from_labelled_ground(tmp_path, crop):
    plots = shapely.box(50, 50, 306, 306).union(shapely.box(1500, 300, 1756, 556))
    sample = scene(tmp_path, (1800, 600), [(100, 100, 130, 120)], labelled=plots)
    sampler = CropSampler([sample], recipe(crop=crop, on_object=0), AS_IT_IS, 0)
    # Tiles overlap, so some ground counts twice.
    assert 1 <= sampler.crops_per_epoch * sampler.side**2 / plots.area < 1.7
    assert coloured(sampler.batch(0, 64), BLUE).mean() < 0.3  # against 0.88 of the raster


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
        terms = yolo_loss(levels, head, Batch(None, labels, ignored), recipe().loss)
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
    head, judged = detector.head, []
    roi_head = head.roi_head
    monkeypatch.setattr(
        head, "roi_head", lambda *given: judged.append(given[1:]) or roi_head(*given)
    )
    pyramid = detector.run(torch.rand(2, 3, 128, 128))
    quad = torch.tensor(corners(np.array([[8.0, 8, 40, 36]]))).float()
    labels = Instances(quad, torch.tensor([1]), images=torch.tensor([0]))
    settings = replace(recipe(oriented=True).loss, border_anchors=border_anchors)
    terms = orcnn_loss(pyramid, head, Batch(torch.zeros(2), labels, left_half(128)), settings)

    slopes = torch.autograd.grad(terms["obj"], pyramid.logits)
    ignored = torch.cat([level[0, :, : level.shape[2] // 2].flatten() for level in slopes])
    assert (ignored <= 0).all()  # no anchor there is pushed towards background,
    assert (ignored < 0).any()  # and the label's are pushed away from it
    assert (slopes[0][1, :, :8] > 0).any()

    rboxes, images = judged[0]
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
    sample = scene(tmp_path, (64, 64), [(8, 8, 30, 30)])
    batch = CropSampler([sample], recipe(crop=64), AS_IT_IS, 0).batch(0, 2)
    mask = np.zeros((2, 64, 64), bool)
    mask[0, :, :31] = True
    nothing = batch.instances[:0]
    step = TrainStep(detector, recipe(), torch.device("cpu"), torch.float32)
    terms = step.run(replace(batch, ignored=mask, instances=nothing), Rates(0, 0, 0.9, 1), side)
    whole = math.log(2) * (4 + 1) * 3 / 2 * ((side or 64) / 640) ** 2
    assert terms["obj"] == pytest.approx(0.75 * whole)
