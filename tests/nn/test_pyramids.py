import torch

from kcfs.nn.pyramids import ASFF, FPN, PAFPN
from tests.networks import count_parameters


def test_the_climbing_path_has_the_published_size():
    widths = [256, 512, 1024, 2048]
    assert count_parameters(PAFPN(widths, 256)) - count_parameters(FPN(widths, 256)) == 3_540_480


def test_asff_blends_levels_with_shares_that_sum_to_one():
    fusion = ASFF([8] * 3).eval()
    for blend in fusion.levels:
        blend.finish = torch.nn.Identity()
        blend.weigh.weight.data.zero_()
        blend.weigh.bias.data = torch.tensor([1.0, 2, 5]).log()
    outputs = fusion([torch.full((1, 8, 16 >> n, 16 >> n), 10.0**n) for n in range(3)])
    assert [one.shape[2] for one in outputs] == [16, 8, 4]
    assert all(torch.allclose(one, torch.tensor((1 + 20 + 500) / 8)) for one in outputs)


def test_shortcuts_add_each_lateral_to_the_climbing_path():
    neck, maps = PAFPN([8, 8], 8), [torch.rand(1, 8, 8, 8), torch.rand(1, 8, 4, 4)]
    without = neck(maps)[0]
    neck.shortcuts = True
    assert torch.allclose(neck(maps)[0] - without, neck.laterals[0](maps[0]), atol=1e-5)
