from types import SimpleNamespace

import pytest
import torch

import kcfs
from kcfs.nn import devices
from kcfs.nn.devices import select_device


def test_each_process_takes_its_own_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    with pytest.raises(kcfs.UsageError, match="torchrun --nproc-per-node 2"):
        select_device("2,3")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert [select_device(name).index for name in ("2,3", "cuda")] == [3, 1]
    with pytest.raises(kcfs.UsageError, match="each GPU needs one process"):
        select_device("0")


@pytest.mark.parametrize(
    ("cuda", "advice"), [(None, "without CUDA"), ("13.0", "Update the driver")]
)
def test_a_card_that_torch_cannot_use_is_named(monkeypatch, caplog, cuda, advice):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(devices, "_advice_on_unused_gpu", devices._advice_on_unused_gpu.__wrapped__)
    listed = SimpleNamespace(stdout="NVIDIA GeForce RTX 4060\n")
    monkeypatch.setattr(devices.subprocess, "run", lambda *_, **__: listed)
    assert select_device("cpu").type == "cpu"
    assert not caplog.text
    assert select_device().type == "cpu"
    assert "RTX 4060" in caplog.text
    with pytest.raises(kcfs.UsageError, match=advice):
        select_device("0")
