import numpy as np
import pytest

from textloc.core.line_grouping import build_sequences
from textloc.core.spatial_index import RotatedBoxes, build_grid_index, compute_half_extent, query_grid_index


@pytest.mark.parametrize("seed", range(10))
def test_grid_query_matches_brute_force(seed):
    random = np.random.default_rng(seed)
    center, direction = random.uniform(-900, 900, (200, 2)) @ (1, 1j), np.exp(1j * random.uniform(0, 7, 200))
    boxes = RotatedBoxes(center, direction, *np.exp(random.uniform(0, 5, (2, 200))))
    grid, half_extent = (
        build_grid_index(boxes),
        np.array([compute_half_extent(*box[1:]) for box in zip(*boxes, strict=True)]),
    )
    for index, box in enumerate(zip(*boxes, strict=True)):
        offset, max_offset = center - center[index], half_extent + half_extent[index]
        expected = np.flatnonzero((abs(offset.real) < max_offset.real) & (abs(offset.imag) < max_offset.imag))
        actual = query_grid_index(grid, *box).tolist()
        assert len(set(actual)) == len(actual) < 50
        assert set(expected) <= set(actual)


def test_build_sequences_orders_chains_and_cycles():
    members, starts, sequence_index = build_sequences(np.array([-1, 4, 0, -1, 1, 2]))
    assert [sequence.tolist() for sequence in np.split(members, starts[1:-1])] == [[3], [5, 2, 0], [1, 4]]
    assert sequence_index.tolist() == [1, 2, 1, 0, 2, 1]
