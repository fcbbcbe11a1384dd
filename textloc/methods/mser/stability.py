"""MSER++: the stable regions at every depth of the tree (section II-B)."""

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.methods.mser.component_tree import ComponentTree

# A parent with this multiple of a node's area is a different object, not the same one at a higher threshold.
MAX_AREA_RATIO = 1.5


def find_stable_nodes(tree: ComponentTree, margin: int = 1) -> Array:
    """Return the ascending indices of the nodes with locally minimal growth or locally maximal boundary steepness.

    Growth is measured over `margin` levels. Steepness stands for growth over less than one level, and selects the
    contour half-way up a blurred edge.
    """
    steepness = tree.edge_sum / (tree.vertical_edges + tree.horizontal_edges)
    return np.flatnonzero(find_local_maxima(tree, -compute_growth(tree, margin)) | find_local_maxima(tree, steepness))


def compute_growth(tree: ComponentTree, margin: int) -> Array:
    """Return the relative increase of each node's area when the threshold rises by `margin` levels."""
    ancestor = np.arange(len(tree.parent))
    for _ in range(margin):
        ancestor = np.where(tree.level[tree.parent[ancestor]] <= tree.level + margin, tree.parent[ancestor], ancestor)
    return tree.area[ancestor] / tree.area - 1


@kernel
def find_local_maxima(tree: ComponentTree, score: Array) -> Array:
    """Return a mask of the nodes whose `score` exceeds that of the same object at the adjacent thresholds."""
    is_maximum = np.arange(len(score)) > 0
    for node in range(1, len(score)):
        ancestor = tree.parent[node]
        if ancestor != 0 and tree.area[ancestor] < MAX_AREA_RATIO * tree.area[node]:
            is_maximum[ancestor if score[node] >= score[ancestor] else np.uint32(node)] = False
    return is_maximum
