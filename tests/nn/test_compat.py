"""Each helper gives the same with PyTorch's private function as without it."""

import pytest
import torch

from kcfs.nn.compat import copy_each, cpu_has_bf16, lerp_each


@pytest.fixture(params=["private", "public"])
def _either_way(request, monkeypatch):
    if request.param == "public":
        for name in ("_foreach_lerp_", "_foreach_copy_"):
            monkeypatch.delattr(torch, name, raising=False)


def random_tensors(seed):
    rng = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=rng) for shape in ((), (5,), (2, 3, 4))]


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("weight", [0, 0.3, 1])
def test_tensors_move_towards_their_ends_in_place(weight):
    tensors, ends = random_tensors(0), random_tensors(1)
    wanted = [(1 - weight) * one + weight * end for one, end in zip(tensors, ends, strict=True)]
    lerp_each(list(tensors), ends, weight)
    torch.testing.assert_close(tensors, wanted)
    assert all(map(torch.equal, ends, random_tensors(1)))


@pytest.mark.usefixtures("_either_way")
def test_sources_are_copied_in_place_and_there_may_be_none():
    tensors, sources = random_tensors(0), random_tensors(1)
    copy_each(list(tensors), sources)
    sources[1].zero_()
    assert all(map(torch.equal, tensors, random_tensors(1)))
    copy_each([], [])


def test_a_cpu_that_cannot_be_asked_has_no_bf16(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True, raising=False)
    assert cpu_has_bf16()
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    assert not cpu_has_bf16()
