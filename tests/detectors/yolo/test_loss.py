import math

import pytest
import torch

import kcfs
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.structures.instances import Batch, Instances
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from tests.boxes import siou_loss_by_the_equations

META = torch.device("meta")


def test_loss_terms_of_a_blank_head_follow_from_the_gains():
    model, recipe = (
        kcfs.build("yolov5n.yaml", nc=8),
        load_recipe(TrainOptions(hyp="paper"), YoloDetector),
    )
    for parameter in model.head.parameters():
        parameter.data.zero_()
    # Only P5's largest anchor, 373×326, is within a factor of 4 of this box.
    labels = Instances(
        torch.tensor([[-452.0, -452, 548, 548]]), torch.tensor([2]), images=torch.tensor([0])
    )
    terms = model.loss(Batch(torch.rand(1, 3, 64, 64), labels), recipe.loss)
    assert terms["obj"].item() == pytest.approx(math.log(2) * (4 + 1 + 0.4) * (64 / 640) ** 2)
    assert terms["cls"].item() == pytest.approx(math.log(2) * 0.5 * 8 / 80)
    box = siou_loss_by_the_equations((48, 48, 373, 326), (48, 48, 1000, 1000))
    assert terms["box"].item() == pytest.approx(0.05 * box, rel=1e-4)


@pytest.mark.parametrize("objects", [0, 2000])
def test_the_loss_takes_no_labels_or_thousands(objects):
    corners = torch.rand(objects, 2) * 56
    zeros = torch.zeros(objects, dtype=torch.long)
    labels = Instances(torch.cat([corners, corners + 8], 1), zeros, images=zeros)
    terms = kcfs.build("kcfs-n.yaml").loss(
        Batch(torch.rand(1, 3, 64, 64), labels), load_recipe(TrainOptions(), YoloDetector).loss
    )
    assert sum(terms.values()).isfinite()
    assert (terms["box"] > 0) == (objects > 0)


@pytest.mark.parametrize("cfg", ["kcfs-n.yaml", "kcfs-r18.yaml"])
@pytest.mark.parametrize("hyp", ["default", "paper"])
def test_the_loss_neither_strays_to_the_host_nor_reads_a_value(cfg, hyp):
    detector = kcfs.build(cfg).to(META)  # whose tensors have no values to read
    numbers = torch.zeros(5, dtype=torch.int64, device=META)
    ignored = torch.zeros(2, 64, 64, dtype=torch.bool, device=META) if hyp == "default" else None
    labels = Instances(torch.zeros(5, 4, device=META), numbers, images=numbers)
    terms = detector.loss(
        Batch(torch.zeros(2, 3, 64, 64, device=META), labels, ignored),
        load_recipe(TrainOptions(hyp=hyp), YoloDetector).loss,
    )
    sum(terms.values()).backward()
    assert all(parameter.grad.is_meta for parameter in detector.parameters())
