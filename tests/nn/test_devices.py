import pytest
import torch

import kcfs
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
