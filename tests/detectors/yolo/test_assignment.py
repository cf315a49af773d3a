import pytest
import torch

from kcfs.detectors.yolo.assignment import assign


@pytest.mark.parametrize(
    ("centre", "cells"),
    [
        ((3.2, 4.8), {(3, 4), (2, 4), (3, 5)}),
        ((0.2, 7.8), {(0, 7)}),
        ((3.5, 1.1), {(3, 1), (3, 0)}),
    ],
)
def test_a_label_takes_its_cell_and_the_nearer_neighbours(centre, cells):
    found = assign(torch.tensor([[*centre, 2, 2]]), torch.tensor([[1.0, 7.9], [1, 8.1]]), 8, 8, 4.0)
    assert set(map(tuple, found.cells[0, found.matched[0, :, 0], 0].tolist())) == cells
    assert not found.matched[..., 1].any()
