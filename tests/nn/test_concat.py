import torch

from kcfs.nn.concat import cat_channels


def test_joining_has_the_gradients_of_concatenation():
    maps = [torch.rand(2, width, 3, 3, dtype=torch.float64, requires_grad=True) for width in (1, 3)]
    assert torch.autograd.gradcheck(lambda *parts: cat_channels(list(parts)), maps)
