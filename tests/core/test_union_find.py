import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from textloc.core.union_find import DisjointSets


@pytest.mark.parametrize("seed", range(5))
def test_disjoint_sets_match_connected_components(seed):
    edges, sets = np.random.default_rng(seed).integers(0, 60, (45, 2)), DisjointSets(60)
    for first, second in edges.tolist():
        sets.merge_sets(first, second)
    _, expected = connected_components(coo_array((np.ones(len(edges)), edges.T), shape=(60, 60)))
    roots = np.array([sets.find_root(member) for member in range(60)])
    np.testing.assert_array_equal(roots[:, None] == roots, expected[:, None] == expected)
