import pytest
import torch

import kcfs
from kcfs.training.batch_size import bytes_per_crop, fitting_batch_size

GIB = 1 << 30


@pytest.mark.parametrize(
    ("crops", "free", "size"),
    [
        (100_000, 80 * GIB, 64),
        (100_000, 3 * GIB, 8),
        (1200, 80 * GIB, 32),
        (40, 80 * GIB, 16),
        (40, 0, 1),
    ],
)
def test_the_batch_fits_memory_and_the_dataset(crops, free, size):
    assert fitting_batch_size(crops, GIB // 8, free) == size


def test_the_memory_of_a_crop_is_what_its_layers_keep(quick):
    maps = 8 * 32**2 + 16 * (
        16**2 + 8**2 + 4**2
    )  # each kept before and after BatchNorm, and after SiLU
    assert bytes_per_crop(kcfs.build(quick["cfg"]), 64, torch.bfloat16) == 2 * (
        3 * 64**2 + 3 * maps
    )
