"""Union-find over an array `parent`, in which a root is its own parent.

Kernels call `find_root` on a uint32 array and link roots by their own rule. Python code uses `DisjointSets`.
"""

from typing import Any

from textloc.core.kernels import kernel


def _find_root(parent: Any, node: Any) -> Any:
    """Return the root of `node`, halving the path to it."""
    root = parent[parent[node]]
    while parent[root] != root:
        parent[node] = root
        node = root
        root = parent[parent[node]]
    parent[node] = root
    return root


find_root = kernel(_find_root)


class DisjointSets:
    """A partition of the integers from 0 to `count` - 1, initially into singletons."""

    def __init__(self, count: int) -> None:
        self._parent = list(range(count))

    def find_root(self, member: int) -> int:
        """Return the representative of the set that contains `member`."""
        return _find_root(self._parent, member)

    def merge_sets(self, first_member: int, second_member: int) -> None:
        """Merge the sets of two members. The root of `first_member` stays a root."""
        self._parent[self.find_root(second_member)] = self.find_root(first_member)
