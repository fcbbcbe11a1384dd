"""The public functions that process images in the calling thread, without a result directory."""

from textloc.api.detection import detect

__all__ = ["detect"]
