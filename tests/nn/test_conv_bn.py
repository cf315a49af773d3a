import pytest
import torch

import kcfs
from kcfs.checkpoint.weights import load_checkpoint, load_detector
from kcfs.nn.conv_bn import fuse_conv_bn


def test_folding_batch_norm_and_early_thresholds_change_nothing(fitted):
    plain = load_detector(load_checkpoint(fitted.weights), fitted.weights).eval()
    images = torch.rand(1, 3, 64, 96, generator=torch.Generator().manual_seed(0))
    decoded = plain(images)[0].detach()
    expected = (decoded[:, 4] * decoded[:, 5:].amax(1)).sort().values
    (found,) = fuse_conv_bn(plain).predict(images, float(expected[-51:-49].mean()))
    assert found.scores.sort().values.tolist() == pytest.approx(expected[-50:].tolist(), rel=1e-2)


@pytest.mark.parametrize("cfg", ["kcfs-n.yaml", "kcfs-r18.yaml"])
def test_folding_keeps_the_output(cfg):
    torch.manual_seed(0)
    detector, images = kcfs.build(cfg), torch.rand(2, 3, 64, 96)
    with torch.no_grad():
        for _ in range(60):  # gives BatchNorm statistics of its own
            detector(images)
        quick = fuse_conv_bn(detector)
        assert torch.allclose(quick(images), detector.eval()(images), rtol=1e-3, atol=1e-4)
    assert sum(isinstance(one, torch.nn.BatchNorm2d) for one in quick.modules()) == 1  # attention's
