"""The words of one image, as the stages of the pipeline exchange them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textloc.core.array_types import Array


@dataclass(frozen=True)
class Words:
    """Parallel arrays with one row per word, in pixels of the full-size image."""

    quad: Array  # (n, 4, 2) float32; see textloc.core.geometry
    line: Array  # (n,) int32; the words of one text line share an index
    score: Array  # (n,) float32, 0 to 1
    text: Array  # (n,) object: str, or None if not recognized
    text_score: Array  # (n,) float32, NaN if not recognized
    script: Array  # (n,) object: an ISO 15924 code, or None where unknown
    block: Array  # (n,) int32; the lines of one sign, column or paragraph share an index
    # (n,) float32: the distance from the chord of a curved word down to the middle of its center line, in the quad's
    # orientation; 0 for a straight word. Until layout, the quad is the chord's rectangle. Not stored in results.
    curve_offset: Array
    text_source: Array  # (n,) object: "ocr", or "pdf" for a word from a PDF's text layer

    @classmethod
    def from_detections(cls, quad: Array, line: Array, score: Array) -> "Words":
        """Create words without text from quads (n, 4, 2), line indices (n,) and scores (n,)."""
        count = len(quad)
        return cls(
            np.ascontiguousarray(quad, np.float32).reshape(count, 4, 2),
            np.asarray(line, np.int32),
            np.asarray(score, np.float32),
            np.full(count, None, object),
            np.full(count, np.nan, np.float32),
            np.full(count, None, object),
            np.zeros(count, np.int32),
            np.zeros(count, np.float32),
            np.full(count, "ocr", object),
        )

    @classmethod
    def create_empty(cls) -> "Words":
        return cls.from_detections(np.empty((0, 4, 2)), np.empty(0), np.empty(0))

    @classmethod
    def concatenate(cls, parts: Sequence["Words"]) -> "Words":
        """Join the rows of one or more `parts`. Line and block indices are unchanged."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.quad)

    def __getitem__(self, rows: Array) -> "Words":
        return Words(*(column[rows] for column in vars(self).values()))
