import math
from functools import partial
from itertools import pairwise

import cv2
import pytest
import torch

import kcfs
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.structures.instances import Batch, Instances
from tests.helpers import NAMES, TINY_GRAPH, scenes, write, write_dataset
from tests.runs import results_of, watched_losses, weights_of


def test_training_fits_a_few_images(fitted):
    assert fitted.run.metrics["map50"] >= 0.9
    assert fitted.run.metrics["per_class"]["car"]["instances"] == 8


def test_a_seed_fixes_the_run_and_no_run_is_overwritten(quick):
    runs = [
        kcfs.train(**quick, seed=seed, workers=workers)
        for seed, workers in ((1, 0), (1, 2), (2, 0))
    ]
    first, again, other = (weights_of(run)["model.0.conv.weight"] for run in runs)
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert [run.folder.name for run in runs] == ["exp", "exp2", "exp3"]


def test_a_batch_of_one_still_learns(quick, tmp_path):
    write_dataset(quick["data"], scenes(17))
    data = write(quick["data"] / "a.yaml", {"train": "images", "val": "images", "names": NAMES})
    run = kcfs.train(
        **quick | {"data": data, "batch_size": 1, "epochs": 80}, noval=True, nosave=True
    )
    assert run.metrics["map50"] > 0.5


@pytest.fixture
def train_briefly(quick):
    """Trains for the eight batches of one epoch, and gives the run and the calls of its loss."""

    def train(**options):
        with watched_losses(YoloDetector) as calls:
            run = kcfs.train(**quick | {"epochs": 1, "noamp": True}, **options)
        assert len(calls) == 8
        assert all(map(math.isfinite, results_of(run)[-1].values()))
        return run, calls

    return train


def gradient_of(call, name):
    """Of YOLOv5's loss, which is multiplied by the batch size, and clipped to a length of 10."""
    terms = call.detector.loss(call.batch, call.settings)
    call.detector.zero_grad()
    (4 * sum(terms.values())).backward()
    torch.nn.utils.clip_grad_norm_(call.detector.parameters(), 10)
    return call.detector.get_parameter(name).grad


SGD = partial(torch.optim.SGD, lr=0.01, momentum=0.937, weight_decay=0.0005, nesterov=True)
ADAM = partial(torch.optim.Adam, lr=0.002, betas=(0.9, 0.99), weight_decay=0.0005)
ADAMW = partial(torch.optim.AdamW, lr=0.002, betas=(0.9, 0.99), weight_decay=0.05)
MUON = partial(
    torch.optim.Muon, lr=0.004, momentum=0.9, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"
)


@pytest.mark.parametrize(
    ("options", "reference", "tolerance"),
    [
        pytest.param({}, MUON, 0.05, id="Muon"),  # PyTorch's orthogonalises in 16 bits
        pytest.param({"optimizer": "SGD"}, SGD, 1e-3, id="SGD"),
        pytest.param({"optimizer": "Adam"}, ADAM, 1e-3, id="Adam"),
        pytest.param({"optimizer": "AdamW"}, ADAMW, 1e-3, id="AdamW"),
        pytest.param({"optimizer": "AdamW", "cos_lr": True}, ADAMW, 1e-3, id="cosine"),
    ],
)
def test_a_kernel_moves_as_pytorchs_optimizer_moves_it(
    train_briefly, options, reference, tolerance
):
    _, calls = train_briefly(**options)
    name = "model.1.conv.weight"
    first, last = (calls[n].detector.get_parameter(name).detach().flatten(1) for n in (0, -1))
    optimizer = reference([kernel := torch.nn.Parameter(first.clone())])
    [group] = optimizer.param_groups
    peak = group["lr"]
    for number, call in enumerate(calls[:-1]):
        done = number / 8
        left = (1 + math.cos(math.pi * done)) / 2 if "cos_lr" in options else 1 - done
        warmth = 1 if number else 1 / 30  # warm-up is over after 5% of a run
        group["lr"] = peak * (0.01 + 0.99 * left) * warmth
        if reference is SGD:
            group["momentum"] = 0.9 + 0.037 * warmth
        kernel.grad = gradient_of(call, name).flatten(1)
        optimizer.step()
    assert (last - kernel).norm() < tolerance * (kernel - first).norm()


def test_the_paper_recipe_sums_batches_while_it_warms_up(train_briefly):
    _, calls = train_briefly(hyp="paper")
    name = "model.1.conv.weight"
    kernels = [call.detector.get_parameter(name).detach() for call in calls]
    # A batch of 4 grows towards 64: after 1/8, 2/8 and 3/8 of the run, to 3, 5 and 7 batches.
    assert [not torch.equal(*pair) for pair in pairwise(kernels)] == [True] + [False] * 6
    # The first of 100 batches of warm-up: 1% of the way from 0 to lr0, and from 0.8 to 0.937.
    slope = gradient_of(calls[0], name) + 0.0005 * kernels[0]
    wanted = -0.0001 * (1 + 0.80137) * slope
    assert (kernels[1] - kernels[0] - wanted).norm() < 0.02 * wanted.norm()


def test_multi_scale_resizes_each_batch_with_its_boxes(train_briefly):
    (_, plain), (_, resized) = train_briefly(), train_briefly(multi_scale=True)
    sides = [call.batch.images.shape[-1] for call in resized]
    assert {32, 48, 64, 80, 96} >= set(sides)
    assert min(sides) < 64 < max(sides)
    for side, before, after in zip(sides, plain, resized, strict=True):
        assert torch.allclose(after.batch.instances.boxes, before.batch.instances.boxes * side / 64)
        pixels = before.batch.images[0].permute(1, 2, 0).numpy()
        found = after.batch.images[0].permute(1, 2, 0).numpy()
        assert found == pytest.approx(cv2.resize(pixels, (side, side)), abs=1e-4)


@pytest.mark.parametrize(("options", "target"), [({}, 1), ({"label_smoothing": 0.2}, 0.9)])
def test_label_smoothing_sets_the_class_targets(train_briefly, options, target):
    _, [call, *_] = train_briefly(**options)
    head = call.detector.head
    # Only the first level's anchors fit the box, and all give the logits 2 and -1 for its classes.
    head.set_anchors(torch.tensor([[10.0, 10], [12, 12], [100, 100], [110, 110]]))
    for conv in head.m:
        conv.weight.data.zero_()
        conv.bias.data = torch.tensor([0.0, 0, 0, 0, 0, 2, -1] * 2)
    labels = Instances(
        torch.tensor([[20.0, 20, 30, 30]]), torch.tensor([0]), images=torch.tensor([0])
    )
    terms = call.detector.loss(Batch(call.batch.images, labels), call.settings)
    entropy = sum(math.log1p(math.exp(x)) - x * y for x, y in ((2, target), (-1, 1 - target))) / 2
    assert terms["cls"].item() == pytest.approx(entropy * 0.5 * (3 / 2) * (2 / 80))


def test_single_cls_keeps_every_object_in_one_class(train_briefly):
    run, calls = train_briefly(single_cls=True)
    assert {int(one) for call in calls for one in call.batch.instances.classes} == {0}
    assert weights_of(run)["model.4.m.0.bias"].shape == (2 * (5 + 1),)
    assert [row["instances"] for row in run.metrics["per_class"].values()] == [2 * 2]


def test_noautoanchor_keeps_the_anchors_of_the_graph(train_briefly, quick):
    write(quick["cfg"], TINY_GRAPH | {"anchors": [[24, 32, 40, 48], [64, 80, 96, 112]]})
    kept, fitted = (
        weights_of(train_briefly(noautoanchor=flag)[0])["model.4.anchors"]
        * torch.tensor([8, 16])[:, None, None]
        for flag in (True, False)
    )
    assert kept.flatten().tolist() == [24, 32, 40, 48, 64, 80, 96, 112]
    assert 8 < fitted.min() < fitted.max() < 20  # 28 to 55 px, at 64 / 200
