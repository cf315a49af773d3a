import csv
import math
from dataclasses import replace

import numpy as np
import pytest
import torch

import kcfs
from kcfs.checkpoint.weights import load_checkpoint
from kcfs.data.load import open_dataset
from kcfs.data.sampler import CropSampler
from kcfs.detectors.yolo.detector import YoloDetector
from kcfs.io.preprocessing import Scaling
from kcfs.training.muon import Muon
from kcfs.training.options import TrainOptions
from kcfs.training.recipe import load_recipe
from kcfs.training.schedule import Rates, Schedule
from kcfs.training.step import TrainStep
from tests.helpers import NAMES, scenes, shared, write, write_dataset

RATES = Rates(0.01, 0.01, 0.9, 1)


def results_of(run):
    with (run.folder / "results.csv").open() as file:
        return [
            {key: float(value) for key, value in row.items()}
            for row in csv.DictReader(file, skipinitialspace=True)
        ]


def weights_of(run):
    return load_checkpoint(run.folder / "weights/last.pt").weights


def test_training_fits_a_few_images(fitted):
    assert fitted.run.metrics["map50"] >= 0.9
    assert fitted.run.metrics["per_class"]["car"]["instances"] == 8


def test_the_run_folder_is_yolov5s(fitted):
    expected = """
        weights/last.pt weights/best.pt opt.yaml hyp.yaml results.png labels.jpg train_batch2.jpg
        confusion_matrix.png PR_curve.png F1_curve.png P_curve.png R_curve.png
        val_batch0_labels.jpg val_batch0_pred.jpg
    """
    assert [name for name in expected.split() if not (fitted.run.folder / name).is_file()] == []
    rows = results_of(fitted.run)
    assert [row["epoch"] for row in rows] == list(range(25))
    assert rows[-1]["train/box_loss"] < rows[0]["train/box_loss"] / 2
    assert rows[-1]["metrics/mAP_0.5"] == pytest.approx(fitted.run.metrics["map50"], abs=1e-4)


def test_a_seed_fixes_the_run_and_no_run_is_overwritten(quick):
    runs = [
        kcfs.train(**quick, seed=seed, workers=workers)
        for seed, workers in ((1, 0), (1, 3), (2, 0))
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


@pytest.mark.parametrize(
    "options",
    [
        {"hyp": "paper"},
        {"optimizer": "SGD"},
        {"optimizer": "Adam"},
        {"optimizer": "AdamW"},
        {"cos_lr": True},
        {"multi_scale": True},
        {"label_smoothing": 0.2},
        {"single_cls": True},
        {"noautoanchor": True},
    ],
    ids=str,
)
def test_options_change_the_result(quick, options):
    plain, changed = (kcfs.train(**quick | {"epochs": 1}, **given) for given in ({}, options))
    assert not torch.equal(*(weights_of(run)["model.0.conv.weight"] for run in (plain, changed)))
    assert all(map(math.isfinite, results_of(changed)[-1].values()))


def test_fine_tuning_keeps_frozen_layers_and_saves_periodically(quick):
    first = kcfs.train(**quick)
    second = kcfs.train(
        **quick | {"cfg": None, "imgsz": None},
        weights=first.folder / "weights/last.pt",
        freeze=2,
        save_period=1,
    )
    same = [
        torch.equal(*(weights_of(run)[f"model.{row}.conv.weight"] for run in (first, second)))
        for row in range(3)
    ]
    assert same == [True, True, False]
    assert load_checkpoint(second.folder / "weights/epoch1.pt").preprocessing.scaling.imgsz == 64


def test_fine_tuning_from_an_official_checkpoint(quick, cli):
    weights = shared("data/yolov5/yolov5n.pt")
    printed = cli(
        "train",
        "--weights",
        weights,
        "--data",
        quick["data"],
        "--img",
        64,
        "--epochs",
        1,
        "--batch",
        2,
        "--noplots",
    )
    assert "Took 343 of 349 tensors" in printed.out  # all but the head's three convolutions


def test_patience_stops_a_run(quick, monkeypatch):
    falling = iter(range(100, 0, -1))
    monkeypatch.setattr("kcfs.evaluation.scores.Scores.fitness", property(lambda _: next(falling)))
    assert kcfs.train(**quick | {"epochs": 50}, patience=2).metrics["epochs"] == 3


@pytest.fixture
def learning(quick):
    recipe = load_recipe(TrainOptions(), YoloDetector)
    batch = CropSampler(open_dataset(quick["data"]).samples, recipe, Scaling(imgsz=64), 0).batch(
        0, 2
    )
    return TrainStep(kcfs.build(quick["cfg"]), recipe, torch.device("cpu"), torch.bfloat16), batch


def test_one_overflow_changes_nothing(learning):
    step, batch = learning
    step.run(batch, RATES)
    models = (step.detector, step.ema.module)
    before = [
        {name: tensor.clone() for name, tensor in model.state_dict().items()} for model in models
    ]
    step.detector.model[0].conv.register_forward_hook(lambda _m, _i, output: output * math.inf)
    step.run(batch, RATES)
    for model, saved in zip(models, before, strict=True):
        assert all(
            torch.equal(tensor, saved[name])
            for name, tensor in model.state_dict().items()
            if tensor.is_floating_point()
        )


def test_lasting_overflow_moves_to_full_precision(learning):
    step, batch = learning
    step.detector.model[0].conv.register_forward_hook(
        lambda _m, _i, output: output * math.inf if output.dtype != torch.float32 else output
    )
    losses = [step.run(batch, RATES) for _ in range(25)]
    assert (step.amp.dtype, step.updates) == (torch.float32, 5)
    assert math.isfinite(losses[-1]["box"])
    assert all(tensor.isfinite().all() for tensor in step.ema.module.state_dict().values())


def test_a_resumed_run_stays_in_full_precision(learning, quick):
    step, batch = learning
    before = step.state_dict()
    step.detector.model[0].conv.register_forward_hook(lambda _m, _i, output: output * math.inf)
    for _ in range(20):
        step.run(batch, RATES)
    for state, dtype in ((before, torch.bfloat16), (step.state_dict(), torch.float32)):
        resumed = TrainStep(kcfs.build(quick["cfg"]), step.recipe, step.device, torch.bfloat16)
        resumed.load_state_dict(state)
        assert resumed.amp.dtype == dtype


def test_a_device_without_foreach_kernels_learns(learning, monkeypatch):
    step, batch = learning
    for name in ("_device_has_foreach_support", "_has_foreach_support"):  # PyTorch's word on MPS
        monkeypatch.setattr(f"torch.nn.utils.clip_grad.{name}", lambda *_: False)
    step.run(batch, RATES)
    assert step.updates == 1


def test_muon_agrees_with_pytorchs_on_matrices():
    generator = torch.Generator().manual_seed(0)
    ours, theirs = (torch.nn.Parameter(torch.ones(shape)) for shape in ((24, 4, 2, 2), (24, 16)))
    optimizers = (
        Muon([ours], 0.1, 0.9, 0.05),
        torch.optim.Muon([theirs], 0.1, 0.05, 0.9, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        theirs.grad = torch.randn(24, 16, generator=generator)
        ours.grad = theirs.grad.view_as(ours).clone()
        for optimizer in optimizers:
            optimizer.step()
    assert torch.allclose(ours.flatten(1), theirs, atol=5e-3)


def test_the_papers_schedule_is_yolov5s():
    schedule = Schedule(load_recipe(TrainOptions(hyp="paper"), YoloDetector), 16, 100, cosine=False)
    half_warm, last = schedule.rates(149, 0), schedule.rates(9999, 1)
    assert (half_warm.weights, half_warm.biases, half_warm.momentum) == pytest.approx(
        (0.005, 0.055, 0.8685)
    )
    assert (last.weights, last.batches_per_update) == pytest.approx((0.0001, 4))
    assert replace(schedule, cosine=True).rates(2500, 0.25).weights == pytest.approx(
        0.00855, abs=1e-5
    )


def test_a_yolov5_hyp_file_builds_on_the_papers_recipe(tmp_path):
    recipe = load_recipe(
        TrainOptions(hyp=write(tmp_path / "a.yaml", "lr0: 2e-2\niou_t: 0.2\ncopy_paste: 0.0")),
        YoloDetector,
    )
    assert recipe == replace(load_recipe(TrainOptions(hyp="paper"), YoloDetector), lr0=0.02)


def test_tensorboard_gets_the_rows_of_the_results(quick):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    folder = kcfs.train(**quick).folder
    logged = EventAccumulator(str(folder)).Reload().Scalars("train/box_loss")
    written = np.loadtxt(folder / "results.csv", delimiter=",", skiprows=1)[:, 1]
    assert [event.step for event in logged] == [0, 1]
    assert [event.value for event in logged] == pytest.approx(written, rel=1e-3)


@pytest.mark.parametrize(
    "keywords", [{"epochs": "3"}, {"epochs": 2.5}, {"noval": "no"}, {"freeze": ["a"]}]
)
def test_a_keyword_of_the_wrong_type_is_named(keywords):
    with pytest.raises(kcfs.UsageError, match=f"--{next(iter(keywords))} .*it must be"):
        kcfs.train(**keywords)


def test_validation_follows_training_into_32_bits(quick, monkeypatch):
    def overflowing(step, *arguments):
        step.amp.overflowed = True
        return learn(step, *arguments)

    learn, used = TrainStep.run, []
    monkeypatch.setattr(TrainStep, "run", overflowing)
    monkeypatch.setattr(
        "kcfs.inference.backends.pytorch.precision",
        lambda _, noamp: used.append(noamp) or torch.float32,
    )
    kcfs.train(**quick)
    assert used
    assert all(used)
