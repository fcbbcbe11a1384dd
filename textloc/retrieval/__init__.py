"""Text search over a result."""

from textloc.retrieval.searching import search

__all__ = ["search"]
