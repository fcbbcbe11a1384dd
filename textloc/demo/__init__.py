"""Synthetic demo scenes with word labels."""

from textloc.demo.dataset_writer import write_scenes

__all__ = ["write_scenes"]
