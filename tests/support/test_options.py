"""The Python API's keywords: their types, and None for the default."""

from dataclasses import fields

import numpy as np
import pytest
import torch

import kcfs
from kcfs import UsageError
from kcfs.evaluation.options import ValOptions
from kcfs.inference.options import ModelOptions, NMSOptions
from kcfs.studies.options import AblateOptions
from kcfs.training.options import TrainOptions

KINDS = [TrainOptions, ValOptions, ModelOptions, NMSOptions]


@pytest.mark.parametrize("kind", KINDS)
def test_none_means_the_default(kind):
    assert kind.from_keywords({entry.name: None for entry in fields(kind)}) == kind()


@pytest.mark.parametrize("kind", [*KINDS, AblateOptions])
def test_every_keyword_refuses_a_wrong_type(kind):
    required = {"study": "a.yaml"} if kind is AblateOptions else {}
    for entry in fields(kind):
        for value in (object(), b"text", [None], [[1]], 1j):
            with pytest.raises(UsageError, match=f"--{entry.name.replace('_', '-')} .*must be"):
                kind.from_keywords(required | {entry.name: value})


@pytest.mark.parametrize(
    ("call", "keywords"),
    [
        (kcfs.validate, {"data": 3}),
        (kcfs.validate, {"data": True}),
        (kcfs.train, {"hyp": 3}),
        (kcfs.train, {"epochs": True}),
        (kcfs.train, {"noval": 2}),
        (kcfs.train, {"time": 10**400}),
        (kcfs.load, {"weights": 3}),
        (kcfs.ablate, {"study": None}),
        (kcfs.ablate, {"study": 3}),
        (kcfs.build, {"cfg": None}),
        (kcfs.build, {"cfg": 3}),
        (kcfs.build, {"cfg": "kcfs-n.yaml", "nc": "3"}),
    ],
)
def test_a_wrong_value_is_a_usage_error(call, keywords):
    with pytest.raises(UsageError):
        call(**keywords)


def test_shorthands_become_what_the_command_line_gives():
    given = {"device": 0, "name": 1, "resume": True, "cache": True, "time": 2, "noval": 1}
    assert TrainOptions.from_keywords(given | {"freeze": np.int64(3)}) == TrainOptions(
        device="0", name="1", resume="latest", cache="ram", time=2.0, noval=True, freeze=[3]
    )
    assert TrainOptions.from_keywords({"resume": False, "cache": False}) == TrainOptions()
    assert NMSOptions.from_keywords({"classes": [0, "1"]}).classes == [0, "1"]


@pytest.mark.parametrize("device", [None, torch.device("cpu")])
def test_load_takes_none_and_a_torch_device(monkeypatch, device):
    monkeypatch.setattr("kcfs.api.Model", lambda options: options)
    assert kcfs.load(None, device).device == ("cpu" if device else "")


def test_a_class_map_may_be_a_dict():
    mapping = {"plane": "airplane", "tree": None, "bush": "", 3: 0}
    options = ValOptions.from_keywords({"class_map": mapping})
    assert options.class_map == ["plane=airplane", "tree=", "bush=", "3=0"]


@pytest.mark.parametrize(
    "keywords", [{"epochs": "3"}, {"epochs": 2.5}, {"noval": "no"}, {"freeze": ["a"]}]
)
def test_a_keyword_of_the_wrong_type_is_named(keywords):
    with pytest.raises(kcfs.UsageError, match=f"--{next(iter(keywords))} .*it must be"):
        kcfs.train(**keywords)
