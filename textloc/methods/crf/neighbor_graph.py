"""The stroke neighborhood graph (section V): its edges, edge features and edge weights (equations 7 to 9)."""

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.methods.crf.regions import TEXT_HEIGHT
from textloc.methods.crf.strokes import Strokes

MAX_NEIGHBOR_DISTANCE = 32 / TEXT_HEIGHT  # the paper's 32 times the smaller scale, in heights of the smaller stroke
MAX_HEIGHT_RATIO = 3.0
MAX_NEIGHBORS = 10  # maximum number of edges added per stroke
VERTICAL_DISTANCE_WEIGHT = 3.0  # weight of the vertical offset in the neighbor distance
LINE_SIGMA = 0.5  # equation 8, in heights of the stroke
HORIZONTAL_PRIOR = 0.2  # weight of a pseudo-observation one stroke height away on a horizontal line


def find_neighbor_pairs(strokes: Strokes) -> Array:
    """Return the unique edges (m, 2) between neighboring strokes, with the stroke whose center is leftmost first."""
    count = len(strokes.box)
    nearest = _find_nearest_neighbors(strokes.box)
    first, rank = np.nonzero(nearest >= 0)
    second = nearest[first, rank]
    first, second = np.divmod(np.unique(np.minimum(first, second) * count + np.maximum(first, second)), max(count, 1))
    x = strokes.center[:, 0]
    return np.where(
        (x[first] <= x[second])[:, None], np.column_stack([first, second]), np.column_stack([second, first])
    )


def compute_pair_features(strokes: Strokes, log_odds: Array, pairs: Array) -> Array:
    """Compute the features (m, feature count) of the edges `pairs` (m, 2), given the pre-filter's `log_odds` (n,)."""
    a, b = pairs.T
    box, height, width, contrast = strokes.box, strokes.height, strokes.width, strokes.contrast
    taller, shorter = np.maximum(height[a], height[b]), np.minimum(height[a], height[b])
    gap = box[b, 0] - box[a, 2]
    top, bottom = (box[b, 1] - box[a, 1]) / taller, (box[b, 3] - box[a, 3]) / taller
    dx, dy = (strokes.center[b] - strokes.center[a]).T
    polarity = (strokes.foreground - strokes.background) / contrast[:, None]
    max_contrast = np.maximum(contrast[a], contrast[b])
    stroke_features = [np.clip(log_odds, -6, 6), np.log(width / height), np.log(strokes.thickness / height)]
    columns = [
        np.log(shorter),
        np.clip(gap / taller, -1, 3),
        np.clip(gap / np.minimum(width[a], width[b]), -1.5, 0.5),
        (np.minimum(box[a, 3], box[b, 3]) - np.maximum(box[a, 1], box[b, 1])) / shorter,
        np.log(np.abs(top) + 0.03),
        np.log(np.abs(bottom) + 0.03),
        np.clip(top, -1, 1),
        np.clip(bottom, -1, 1),
        np.arctan2(np.abs(dy), dx),
        np.log(taller / shorter),
        *(np.abs(np.log(value[a] / value[b])) for value in (width, strokes.thickness, contrast)),
        *(
            np.log(np.linalg.norm(color[a] - color[b], axis=1) / max_contrast + 0.02)
            for color in (strokes.foreground, strokes.background)
        ),
        (polarity[a] * polarity[b]).sum(axis=1),
        np.log(max_contrast),
        *(value[endpoint] for value in stroke_features for endpoint in (a, b)),
    ]
    return np.column_stack(columns).astype(np.float32)


def compute_line_fitted_weights(strokes: Strokes, confidence: Array, pairs: Array) -> Array:
    """Compute each edge's weight (m,): equation 9 summed over its two endpoints.

    Each stroke's line passes through its center, with a slope fitted to its neighbors by weighted least squares.

    Args:
        strokes: The n nodes.
        confidence: (n,), each stroke's probability of being text.
        pairs: (m, 2), the edges.
    """
    count, height = len(strokes.box), strokes.height
    target, neighbor = get_directed_edges(pairs)
    dx, dy = ((strokes.center[neighbor] - strokes.center[target]) / height[target, None]).T
    height_ratio = np.minimum(height[target], height[neighbor]) / np.maximum(height[target], height[neighbor])
    weight = (
        confidence[neighbor]
        * height_ratio
        * np.exp(-np.hypot(dx, VERTICAL_DISTANCE_WEIGHT * dy) / MAX_NEIGHBOR_DISTANCE)
    )
    slope = np.bincount(target, weight * dx * dy, count) / (
        np.bincount(target, weight * dx * dx, count) + HORIZONTAL_PRIOR
    )
    squared_distance = (dy - slope[target] * dx) ** 2 / (1 + slope[target] ** 2)
    return normalize_edge_weights(np.exp(-squared_distance / LINE_SIGMA**2), pairs)


def get_directed_edges(pairs: Array) -> tuple[Array, Array]:
    """Return the targets (2m,) and sources (2m,) of both directions of `pairs`, left targets first."""
    return pairs.T.ravel(), pairs.T[::-1].ravel()


def normalize_edge_weights(directed_weights: Array, pairs: Array) -> Array:
    """Equation 9: normalize each stroke's incoming `directed_weights` (2m,), then sum each edge's two directions."""
    target, _ = get_directed_edges(pairs)
    normalized = directed_weights / (np.bincount(target, directed_weights)[target] + 1e-3)
    return normalized.reshape(2, -1).sum(axis=0)


@kernel
def _find_nearest_neighbors(box: Array) -> Array:
    """Find up to MAX_NEIGHBORS neighbors of each box, padded with -1. Boxes that mostly overlap are excluded."""
    nearest = np.full((len(box), MAX_NEIGHBORS), -1)
    for i in range(len(box)):
        distances = np.full(MAX_NEIGHBORS, np.inf)
        height = box[i, 3] - box[i, 1]
        for j in range(len(box)):
            dy = max(box[i, 1], box[j, 1]) - min(box[i, 3], box[j, 3])
            if dy > MAX_NEIGHBOR_DISTANCE * height:
                continue
            dx = max(box[i, 0], box[j, 0]) - min(box[i, 2], box[j, 2])
            shorter, taller = min(height, box[j, 3] - box[j, 1]), max(height, box[j, 3] - box[j, 1])
            if taller > MAX_HEIGHT_RATIO * shorter or max(dx, dy) > MAX_NEIGHBOR_DISTANCE * shorter:
                continue
            if -dx > 0.6 * min(box[i, 2] - box[i, 0], box[j, 2] - box[j, 0]) and -dy > 0.6 * shorter:
                continue
            offset = abs(box[i, 1] + box[i, 3] - box[j, 1] - box[j, 3]) / 2
            distance, rank = max(dx, 0) + VERTICAL_DISTANCE_WEIGHT * offset + taller - shorter, MAX_NEIGHBORS - 1
            if distance < distances[rank]:
                while rank > 0 and distance < distances[rank - 1]:
                    nearest[i, rank], distances[rank] = nearest[i, rank - 1], distances[rank - 1]
                    rank -= 1
                nearest[i, rank], distances[rank] = j, distance
    return nearest
