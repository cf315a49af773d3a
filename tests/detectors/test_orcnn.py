"""The oriented detector's graphs, assignment and recipes."""

import math

import pytest
import torch
from torchvision.ops import box_iou

import kcfs
from kcfs.detectors.orcnn.assignment import BACKGROUND, IGNORED, assign_anchors, assign_proposals
from kcfs.detectors.orcnn.detector import OrientedRCNNDetector
from kcfs.nn.backbones import Timm
from kcfs.nn.fuse import fuse_conv_bn
from kcfs.nn.pyramids import ASFF, FPN, PAFPN
from kcfs.nn.resnest_plus import MultiGrid, ResNeStPlus
from kcfs.structures.instances import Batch, Instances
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from kcfs.training.schedule import Schedule
from kcfs.training.transfer import freeze
from tests.helpers import ROOT, write
from tests.polygons import TINY_ORCNN, quad, write_oriented_dataset


def count(module, trainable=False):
    return sum(one.numel() for one in module.parameters() if one.requires_grad or not trainable)


@pytest.mark.parametrize(
    ("cfg", "total", "trainable"),
    [("orcnn-r50.yaml", 41_365_098, 41_139_754), ("orcnn-r101.yaml", 60_357_226, 60_131_882)],
)
def test_the_baselines_have_the_published_sizes(cfg, total, trainable):
    detector = kcfs.build(cfg, nc=15)
    freeze(detector, TrainOptions(), load_recipe(TrainOptions(hyp="paper"), OrientedRCNNDetector))
    assert (count(detector), count(detector, trainable=True)) == (total, trainable)
    assert not detector.train().model[0].body.layer4[0].bn1.training


@pytest.mark.parametrize("random", [False, True])
def test_the_default_recipe_fixes_a_stem_only_if_it_is_pretrained(random):
    detector, options = kcfs.build("orcnn-x-tiny.yaml"), TrainOptions(no_pretrained=random)
    freeze(detector, options, load_recipe(options, OrientedRCNNDetector))
    body = detector.train().model[0].body
    assert body.layer1[1].conv2.weight.requires_grad == random
    assert body.layer2[0].conv1.weight.requires_grad
    assert body.bn1.training


def test_the_climbing_path_has_the_published_size():
    widths = [256, 512, 1024, 2048]
    assert count(PAFPN(widths, 256)) - count(FPN(widths, 256)) == 3_540_480


def test_multi_grid_keeps_the_kernels_and_dilates_the_second_branch():
    grouped, features = (
        torch.nn.Conv2d(8, 16, 3, 1, 1, groups=4, bias=False),
        torch.randn(1, 8, 9, 9),
    )
    found = MultiGrid(grouped, 2)(features)
    wide = torch.conv2d(features, grouped.weight, None, 1, 2, 2, 4)
    assert torch.allclose(found[:, :8], grouped(features)[:, :8], atol=1e-5)
    assert torch.allclose(found[:, 8:], wide[:, 8:], atol=1e-5)


def test_resnest_plus_with_its_switches_off_is_resnest():
    arguments = ("resnest14d", [4, 8])
    plain = Timm(*arguments).state_dict().keys()
    assert ResNeStPlus(*arguments, False, False).state_dict().keys() == plain
    whole = ResNeStPlus(*arguments)
    assert not any(".fc1." in name for name in whole.state_dict())
    assert [tuple(one.shape) for one in whole(torch.rand(1, 3, 64, 64))] == [
        (1, 256, 16, 16),
        (1, 512, 8, 8),
    ]


def test_anchors_are_assigned_as_a_full_table_of_ious_would():
    rng = torch.Generator().manual_seed(0)
    starts, sizes = torch.rand(2, 3030, 2, generator=rng)
    anchors, labels = torch.cat([starts * 90, starts * 90 + sizes * 30 + 5], 1).split([3000, 30])
    images = torch.arange(30) % 2
    for image, found in enumerate(assign_anchors(anchors, labels, images, 2)):
        ious = box_iou(anchors, labels) * (images == image)
        positive = (ious >= 0.7) | ((ious == ious.amax(0)) & (ious >= 0.3))
        assert torch.equal(found >= 0, positive.any(1))
        assert positive[found >= 0, found[found >= 0]].all()
        assert torch.equal(found == BACKGROUND, ious.amax(1) < 0.3)
        assert (found == IGNORED).any()


def test_a_proposal_learns_from_a_label_of_its_own_image_at_its_own_angle():
    label = torch.tensor([[50, 50, 40, 10, 0.7]])
    proposals = label + torch.tensor([[1, 1, 0, 0, 0], [0, 0, 0, 0, 0], [0, 0, 0, 0, -1.4]])
    found = assign_proposals(proposals, torch.tensor([1, 0, 1]), label, torch.tensor([1]))
    assert found.tolist() == [0, BACKGROUND, BACKGROUND]


@pytest.mark.parametrize("hyp", ["default", "paper"])
@pytest.mark.parametrize("objects", [0, 2])
def test_every_weight_gets_a_finite_gradient_with_objects_or_without(tmp_path, hyp, objects):
    detector = kcfs.build(write(tmp_path / "tiny.yaml", TINY_ORCNN))
    quads = torch.tensor(quad(30, 30, 30, 12, 0.5)).float().expand(objects, 4, 2)
    labels = Instances(quads, torch.arange(objects), images=torch.arange(objects))
    recipe = load_recipe(TrainOptions(hyp=hyp), OrientedRCNNDetector)
    terms = detector.loss(Batch(torch.rand(2, 3, 64, 64), labels), recipe.loss)
    sum(terms.values()).backward()
    assert terms["obj"].item() == pytest.approx(math.log(2), abs=0.05)
    assert terms["cls"].item() / recipe.loss.cls == pytest.approx(math.log(3), abs=0.1)
    assert all(one.grad.isfinite().all() for one in detector.parameters())


def test_the_paper_recipe_is_oriented_rcnns():
    recipe = load_recipe(TrainOptions(hyp="paper"), OrientedRCNNDetector)
    schedule = Schedule(recipe, 2, 1000, cosine=False)
    rates = [schedule.rates(n, n / 12_000).weights for n in (0, 500, 7999, 8001, 11_001)]
    assert rates == pytest.approx([0.005 / 3, 0.005, 0.005, 0.0005, 0.00005], rel=0.01)
    assert (recipe.optimizer, recipe.epochs, recipe.batch, recipe.crop) == ("SGD", 12, 2, 1024)


def test_the_paper_recipe_is_the_same_by_its_files_name_or_as_a_copy(tmp_path):
    copy = write(tmp_path / "mine.yaml", (ROOT / "data/hyps/paper-oriented.yaml").read_text())
    wanted, named, copied = (
        load_recipe(TrainOptions(hyp=hyp), OrientedRCNNDetector)
        for hyp in ("paper", "paper-oriented.yaml", str(copy))
    )
    assert wanted == named == copied


def test_resnest_plus_trains_its_new_parts_and_folds_to_the_same(tmp_path):
    graph = {"base": "orcnn-x-50.yaml", "width_multiple": 0.03}
    graph["backbone"] = [[-1, 1, "ResNeStPlus", ["resnest14d", [4, 8]]]]
    detector = kcfs.build(write(tmp_path / "small.yaml", graph))
    images = torch.rand(2, 3, 64, 64)
    detector.run(images)  # so that BatchNorm has statistics to fold
    wanted, found = (one.run(images).maps[0] for one in (detector.eval(), fuse_conv_bn(detector)))
    assert torch.allclose(found, wanted, atol=1e-4)
    detector.model[0].freeze_early()
    fixed = {
        name for name, one in detector.model[0].body.named_parameters() if not one.requires_grad
    }
    assert {name.partition(".")[0] for name in fixed} == {"conv1", "bn1"}


def test_asff_blends_levels_with_shares_that_sum_to_one():
    fusion = ASFF([8] * 3).eval()
    for blend in fusion.levels:
        blend.finish = torch.nn.Identity()
        blend.weigh.weight.data.zero_()
        blend.weigh.bias.data = torch.tensor([1.0, 2, 5]).log()
    outputs = fusion([torch.full((1, 8, 16 >> n, 16 >> n), 10.0**n) for n in range(3)])
    assert [one.shape[2] for one in outputs] == [16, 8, 4]
    assert all(torch.allclose(one, torch.tensor((1 + 20 + 500) / 8)) for one in outputs)


def test_shortcuts_add_each_lateral_to_the_climbing_path():
    neck, maps = PAFPN([8, 8], 8), [torch.rand(1, 8, 8, 8), torch.rand(1, 8, 4, 4)]
    without = neck(maps)[0]
    neck.shortcuts = True
    assert torch.allclose(neck(maps)[0] - without, neck.laterals[0](maps[0]), atol=1e-5)


def test_a_graph_without_batch_norm_trains(tmp_path):
    pools = [[-1, 1, "nn.MaxPool2d", [factor]] for factor in (4, 2)]
    head = [[[0, 1], 1, "FPN", [8]], [-1, 1, "OrientedRCNN", ["nc", 8, 4, 20]]]
    cfg = write(tmp_path / "plain.yaml", {"nc": 2, "backbone": pools, "head": head})
    data, _ = write_oriented_dataset(tmp_path / "set", 2)
    assert (
        kcfs.train(cfg=cfg, data=data, imgsz=64, epochs=1, batch=2, noplots=True).metrics["steps"]
        == 8
    )
