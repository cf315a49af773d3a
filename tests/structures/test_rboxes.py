import math
from itertools import permutations

import numpy as np
import pytest
import shapely
import torch

from kcfs.structures.quads import untangled
from kcfs.structures.rboxes import (
    align_rboxes,
    min_area_rboxes,
    normalize_rboxes,
    rboxes_to_quads,
    rboxes_to_xyxy,
)
from tests.polygons import quad


@pytest.mark.parametrize(
    ("drawn", "wanted"),
    [
        ((50, 40, 30, 10, 0.5), (50, 40, 30, 10, 0.5)),
        ((50, 40, 10, 30, 0.5), (50, 40, 30, 10, 0.5 - math.pi / 2)),
        ((50, 40, 10, 30, 0), (50, 40, 30, 10, -math.pi / 2)),
        ((50, 40, 20, 20, 2 * math.pi / 3), (50, 40, 20, 20, math.pi / 6)),
    ],
)
def test_corners_in_any_order_give_one_box(drawn, wanted):
    orders = quad(*drawn)[list(permutations(range(4)))]
    assert min_area_rboxes(orders) == pytest.approx(np.tile(wanted, (24, 1)))
    assert shapely.area(shapely.polygons(untangled(orders))) == pytest.approx(drawn[2] * drawn[3])


def test_a_positive_angle_looks_clockwise_and_a_dented_quad_stays_as_drawn():
    assert rboxes_to_quads(torch.tensor([0, 0, 10, 0, 0.5]))[1].tolist() == pytest.approx(
        [5 * math.cos(0.5), 5 * math.sin(0.5)]
    )
    dented = np.array([[[0.0, 0], [5, 4], [10, 0], [5, 5]]])
    assert untangled(dented).tolist() == dented.tolist()


def test_any_quad_gets_its_smallest_rectangle():
    quads = np.random.default_rng(0).uniform(0, 100, (200, 4, 2))
    wanted = shapely.area(shapely.minimum_rotated_rectangle(shapely.multipoints(quads)))
    assert min_area_rboxes(quads)[:, 2:4].prod(axis=1) == pytest.approx(wanted, rel=1e-4)


CONVERSIONS = {
    "normalize": normalize_rboxes,
    "align": lambda rboxes: align_rboxes(rboxes, rboxes[:, 0]),
    "to quads": rboxes_to_quads,
    "to xyxy": rboxes_to_xyxy,
    "from quads": lambda rboxes: min_area_rboxes(rboxes_to_quads(rboxes)),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [0, 300])
@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
def test_arrays_and_tensors_convert_alike(convert, count, dtype):
    low, high = [0, 0, 5, 5, -7], [50, 50, 60, 60, 7]
    rboxes = np.random.default_rng(0).uniform(low, high, (count, 5)).astype(dtype)
    rboxes[::5, 2] = rboxes[::5, 3]  # squares have angles of their own
    found, wanted = convert(rboxes), convert(torch.from_numpy(rboxes))
    assert found.dtype == dtype
    torch.testing.assert_close(torch.from_numpy(found), wanted, rtol=0, atol=1e-4)
