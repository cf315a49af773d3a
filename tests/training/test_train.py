import math

import pytest
import torch

import kcfs
from tests.helpers import NAMES, scenes, write, write_dataset
from tests.runs import results_of, weights_of


def test_training_fits_a_few_images(fitted):
    assert fitted.run.metrics["map50"] >= 0.9
    assert fitted.run.metrics["per_class"]["car"]["instances"] == 8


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
