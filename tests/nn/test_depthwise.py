import copy

import pytest
import torch
from torch import nn

from kcfs.nn.depthwise import DepthwiseConv, speed_up_depthwise


@pytest.mark.parametrize("size", [(8, 8), (7, 10), (2, 1)])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (5, 1), (5, 2), (7, 3)])
def test_its_gradients_are_pytorch_s(kernel, stride, size):
    torch.manual_seed(0)
    plain = nn.Conv2d(6, 6, kernel, stride, kernel // 2, groups=6, bias=False)
    speed_up_depthwise(quick := copy.deepcopy(plain))
    assert isinstance(quick, DepthwiseConv)
    features = torch.randn(3, 6, *size).to(memory_format=torch.channels_last).requires_grad_()
    wanted, found = (
        torch.autograd.grad(conv(features).sin().sum(), [features, conv.weight])
        for conv in (plain, quick)
    )
    torch.testing.assert_close(found, wanted)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_it_learns_in_mixed_precision(dtype):
    torch.manual_seed(0)
    plain = nn.Conv2d(4, 4, 5, 2, 2, groups=4, bias=False)
    speed_up_depthwise(quick := copy.deepcopy(plain))
    features = torch.rand(2, 4, 8, 8).to(dtype)
    with torch.autocast("cpu", torch.bfloat16):
        output = quick(features)
    output.sum().backward()
    plain(features.float()).sum().backward()
    torch.testing.assert_close(quick.weight.grad, plain.weight.grad, rtol=0.02, atol=0)
