import re
import runpy

import pytest
import torch

import kcfs
from kcfs.checkpoint.weights import load_checkpoint
from kcfs.nn.registry import MODULES
from tests.helpers import ROOT, write


def test_the_documented_block_trains_and_loads(tmp_path, monkeypatch):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/studies.md").read_text(), re.S)
    assert len(example.splitlines()) <= 20
    monkeypatch.setitem(MODULES, "Gate", None)  # so that it is gone afterwards
    made = runpy.run_path(write(tmp_path / "mine.py", example))
    assert load_checkpoint(made["run"].weights).weights["model.10.conv.weight"].shape == (
        1,
        256,
        3,
        3,
    )
    del MODULES["Gate"]
    with pytest.raises(kcfs.UsageError, match=r"Gate.*kcfs\.register"):
        kcfs.load(made["run"].weights)


def test_a_built_in_block_cannot_be_replaced():
    with pytest.raises(kcfs.UsageError, match="Rename yours"):
        kcfs.register(type("Conv", (torch.nn.Module,), {}))
