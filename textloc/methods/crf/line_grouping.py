"""Stroke grouping (section VI), part 1: a minimum spanning forest over the verified strokes, split into text lines."""

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.core.union_find import find_root
from textloc.methods.crf.mlp import Mlp
from textloc.methods.crf.strokes import Strokes
from textloc.methods.crf.verification import CrfGraph

MIN_TEXT_LOG_ODDS = -0.5
MIN_LINK_LOG_ODDS = 1.0
# The paper's second rule: maximum spread of the stroke centers across a line, in mean stroke heights.
MAX_LINE_HEIGHT = 1.0
SLOPES = np.sinh(np.linspace(-3, 3, 41, dtype=np.float32)) / 15  # up to 34 degrees, with finer steps near horizontal
ALIGNMENT_SCALE = 0.05  # in stroke heights: two tops or two bottoms at this offset have agreement 0.5
SLOPE_PENALTY = 6.0  # agreement subtracted per unit of slope
MAX_FITTED_STROKES = 24


def group_lines(graph: CrfGraph, log_odds: Array, link: Mlp) -> list[Array]:
    """Group the strokes classified as text into lines.

    The paper's first rule, a distance limit, holds by construction: the forest uses only edges of `graph`.

    Args:
        graph: The strokes and their edges.
        log_odds: (n,), each stroke's log odds of being text.
        link: Classifies whether an edge joins two strokes of one line.

    Returns:
        For each line, the indices of its strokes from left to right.
    """
    strokes, is_text = graph.strokes, log_odds > MIN_TEXT_LOG_ODDS
    edges = np.flatnonzero(is_text[graph.pairs].all(axis=1))
    link_log_odds = link.predict_log_odds(graph.pair_features[edges])
    order = np.argsort(-link_log_odds, kind="stable")
    pairs = graph.pairs[edges[order[link_log_odds[order] > MIN_LINK_LOG_ODDS]]]

    lines, pending = [], _split_into_trees(np.flatnonzero(is_text), pairs)
    center, height = strokes.center, strokes.height
    while pending:
        indices, tree = pending.pop()
        offset = center[indices, 1] - fit_line_slope(strokes, indices) * center[indices, 0]
        if np.ptp(offset) <= MAX_LINE_HEIGHT * height[indices].mean():
            lines.append(indices[np.argsort(strokes.box[indices, 0], kind="stable")])
        else:
            vertical_span = np.abs(center[tree[:, 0], 1] - center[tree[:, 1], 1])
            pending += _split_into_trees(indices, np.delete(tree, vertical_span.argmax(), axis=0))
    return lines


def fit_line_slope(strokes: Strokes, indices: Array) -> float:
    """Return the slope (dy/dx) that aligns the most tops and bottoms of the strokes at `indices`.

    A least-squares fit would be biased by ascenders and descenders.
    """
    box = strokes.box[indices[:: 1 + len(indices) // MAX_FITTED_STROKES]]
    x, top_and_bottom = (box[:, 0] + box[:, 2]) / 2, box[:, 1::2].T
    offsets = (top_and_bottom - SLOPES[:, None, None] * x) / (box[:, 3] - box[:, 1]).mean()
    agreement = 1 / (1 + np.square((offsets[..., None] - offsets[..., None, :]) / ALIGNMENT_SCALE))
    return float(SLOPES[(agreement.sum(axis=(1, 2, 3)) - SLOPE_PENALTY * np.abs(SLOPES)).argmax()])


def _split_into_trees(indices: Array, pairs: Array) -> list[tuple[Array, Array]]:
    """Return the nodes and edges of each tree of the spanning forest over the sorted `indices`; earlier pairs win."""
    local_pairs = np.searchsorted(indices, pairs)
    root, in_tree = find_spanning_forest(len(indices), local_pairs)
    edges, edge_root = pairs[in_tree], root[local_pairs[in_tree, 0]]
    return [(indices[root == tree_root], edges[edge_root == tree_root]) for tree_root in np.unique(root)]


@kernel
def find_spanning_forest(node_count: int, pairs: Array) -> tuple[Array, Array]:
    """Run Kruskal's algorithm on the sorted edges `pairs` (m, 2); return each node's root and the edge mask."""
    root, in_tree = np.arange(node_count, dtype=np.uint32), np.zeros(len(pairs), np.bool_)
    for edge in range(len(pairs)):
        a, b = find_root(root, np.uint32(pairs[edge, 0])), find_root(root, np.uint32(pairs[edge, 1]))
        in_tree[edge] = a != b
        root[max(a, b)] = min(a, b)
    for node in range(node_count):
        root[node] = root[root[node]]  # a parent has a lower index, so it already points at its root
    return root, in_tree
