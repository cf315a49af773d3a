import torch

from kcfs.nn.blocks import Focus


def test_focus_orders_its_phases_as_yolov5_does():
    focus = Focus(1, 4)
    focus.conv = torch.nn.Identity()
    assert focus(torch.tensor([[[[0, 1], [10, 11]]]])).flatten().tolist() == [0, 10, 1, 11]
