import numpy as np
import pytest
from scipy.sparse import coo_array, csgraph

from kcfs.ops.components import components


@pytest.mark.parametrize("links", [0, 200, 600, 3000])
def test_components_agree_with_scipy(links):
    rows, others = np.random.default_rng(links).integers(1000, size=(2, links))
    graph = coo_array((np.ones(links), (rows, others)), shape=(1000, 1000))
    numbers = csgraph.connected_components(graph, directed=False)[1]
    lowest = np.unique(numbers, return_index=True)[1]
    assert components(1000, [(rows, others)]).tolist() == lowest[numbers].tolist()


def test_one_long_chain_is_one_component():
    order = np.random.default_rng(0).permutation(50_000)
    assert not components(50_000, [(order[:-1], order[1:])]).any()
