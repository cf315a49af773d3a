import torch

from kcfs.training.muon import Muon


def test_muon_agrees_with_pytorchs_on_matrices():
    generator = torch.Generator().manual_seed(0)
    ours, theirs = (torch.nn.Parameter(torch.ones(shape)) for shape in ((24, 4, 2, 2), (24, 16)))
    optimizers = (
        Muon([ours], 0.1, 0.9, 0.05),
        torch.optim.Muon([theirs], 0.1, 0.05, 0.9, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        theirs.grad = torch.randn(24, 16, generator=generator)
        ours.grad = theirs.grad.view_as(ours).clone()
        for optimizer in optimizers:
            optimizer.step()
    assert torch.allclose(ours.flatten(1), theirs, atol=5e-3)
