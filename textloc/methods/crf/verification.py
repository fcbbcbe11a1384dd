"""Stroke verification (section V): a pre-filter, then a conditional random field over the remaining strokes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.methods.crf.belief_propagation import SWEEP_COUNT, propagate_beliefs
from textloc.methods.crf.mlp import Mlp, apply_sigmoid
from textloc.methods.crf.neighbor_graph import compute_line_fitted_weights, compute_pair_features, find_neighbor_pairs
from textloc.methods.crf.strokes import Strokes

MIN_LOG_ODDS = -3.5  # pre-filter threshold
MAX_STROKES = 6000  # exceeds the letter count of a dense page

Weighting = Callable[[Strokes, Array, Array], Array]


class CrfGraph(NamedTuple):
    """The observations of one image: X in equation 5."""

    strokes: Strokes
    candidate_indices: Array  # (n,): each stroke's index among the candidates
    log_odds: Array  # (n,): from the pre-filter
    pairs: Array  # (m, 2)
    pair_features: Array  # (m, features)
    weight: Array  # (m,)


def build_crf_graph(
    candidates: Strokes, prefilter: Mlp, weighting: Weighting = compute_line_fitted_weights
) -> CrfGraph:
    """Keep the candidates that pass `prefilter`, connect their neighbors, and weight the edges with `weighting`."""
    log_odds = prefilter.predict_log_odds(candidates.features)
    top_indices = np.argsort(-log_odds, kind="stable")[:MAX_STROKES]
    indices = np.sort(top_indices[log_odds[top_indices] > MIN_LOG_ODDS])
    strokes, log_odds = candidates.select_rows(indices), log_odds[indices]
    pairs = find_neighbor_pairs(strokes)
    weight = weighting(strokes, apply_sigmoid(log_odds), pairs)
    return CrfGraph(strokes, indices, log_odds, pairs, compute_pair_features(strokes, log_odds, pairs), weight)


def infer_log_odds(graph: CrfGraph, unary: Mlp, binary: Mlp) -> Array:
    """Return each stroke's marginal log odds (n,) of being text under the `unary` and `binary` potentials."""
    unary_log_odds = unary.predict_log_odds(graph.strokes.features).astype(np.float64)
    return propagate_beliefs(
        unary_log_odds, graph.pairs, binary(graph.pair_features) * graph.weight[:, None], SWEEP_COUNT
    )[0]
