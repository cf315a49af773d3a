import torch

from kcfs.nn.attention import CBAM, ECA, NAM, SE, CoordinateAttention


def randomised(module):
    torch.manual_seed(0)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return module.eval(), torch.rand(2, 64, 5, 7) + 0.5


def test_se_and_eca_equal_timms():
    from timm.layers import EcaModule, SEModule

    for kind, theirs in ((SE, SEModule(64, rd_channels=4)), (ECA, EcaModule(64))):
        ours, features = randomised(kind(64))
        theirs.load_state_dict(
            dict(zip(theirs.state_dict(), ours.state_dict().values(), strict=True))
        )
        assert torch.allclose(ours(features), theirs(features), atol=1e-6)


def test_cbam_is_a_channel_gate_times_a_gate_of_positions():
    attention, features = randomised(CBAM(64))
    gates = (attention(features) / features)[0].flatten(1)
    assert torch.allclose(gates * gates[0, 0], gates[:, :1] * gates[:1], atol=1e-6)
    assert min(gates[0].std(), gates[:, 0].std()) > 0.01


def test_nam_weights_channels_by_their_scales():
    attention = NAM(2).eval()
    attention.bn.weight.data = torch.tensor([3.0, -1.0])
    expected = torch.tensor([3 * 0.75, -1 * 0.25]).sigmoid()
    assert torch.allclose(attention(torch.ones(1, 2, 1, 1)).flatten(), expected, atol=1e-3)


def test_coordinate_attention_is_a_product_of_row_and_column_gates():
    attention, features = CoordinateAttention(512).eval(), torch.rand(1, 512, 5, 7) + 1
    gates = (attention(features) / features)[0]
    assert sum(one.numel() for one in attention.parameters()) == 25_648
    assert torch.allclose(gates * gates[:, :1, :1], gates[:, :, :1] * gates[:, :1, :], atol=1e-6)
    assert min(gates.std(dim=1).mean(), gates.std(dim=2).mean()) > 1e-4  # or constants would pass
