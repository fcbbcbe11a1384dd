"""The columns of one partition's words that matching needs, and the index that is built from them."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textloc.core.array_types import Array
from textloc.layout.page_text import join_hyphenated_word
from textloc.results import Partition
from textloc.retrieval.patterns import MIN_CONFIDENT_SCORE
from textloc.retrieval.text_index import RankIndex, TextIndex, build_text_index

# A phrase continues on the next line of its block if the gap is at most this many letter heights.
MAX_LINE_GAP = 2.0
UNCERTAINTY_BITS = 14


class WordColumns:
    """Reads each column on first use, since most queries need only the text of most partitions.

    Attributes:
        texts: The column `text`.
        has_barriers: Whether `insert_barriers` has been called.
    """

    def __init__(self, partition: Partition) -> None:
        self.partition = partition
        self.texts: pa.Array = partition.words(["text"])["text"].combine_chunks()
        self.has_barriers = False
        self._columns: dict[str, Array] = {}

    def get_columns(self, *names: str) -> list[Array]:
        """Return numeric columns of `words`, with NaN for null."""
        if missing_names := [name for name in names if name not in self._columns]:
            table = self.partition.words(missing_names)
            self._columns |= {name: table[name].to_numpy() for name in missing_names}
        return [self._columns[name] for name in names]

    @cached_property
    def index(self) -> TextIndex:
        return build_text_index(self.texts)

    @cached_property
    def pages(self) -> RankIndex:
        """Maps a row to the index of its page among the partition's pages that have words."""
        return RankIndex(self.get_columns("word")[0] == 0)

    @cached_property
    def page_bounds(self) -> Array:
        """The first row of each of those pages, followed by the row count."""
        return np.append(np.flatnonzero(self.get_columns("word")[0] == 0), len(self.texts)).astype(np.int32)

    @cached_property
    def page_token_bounds(self) -> Array:
        """The first token of each of those pages, followed by the token count."""
        return self.index.token_rows.searchsorted(self.page_bounds)

    @cached_property
    def uncertainty(self) -> Array:
        """`1 - text_score` of each row, quantized to `UNCERTAINTY_BITS` bits."""
        (score,) = self.get_columns("text_score")
        return ((2**UNCERTAINTY_BITS - 1) * (1 - np.fmax(score, 0))).astype(np.uint16)

    @cached_property
    def is_uncertain(self) -> Array:
        return self.get_columns("text_score")[0] < MIN_CONFIDENT_SCORE

    def get_page_token_ranges(self, rows: Array) -> Array:
        """Return the half-open token ranges, shape (pages, 2), of the pages that contain the ascending `rows`."""
        if not len(rows):
            return np.empty((0, 2), np.int64)
        pages = self.pages.find_runs(rows)
        return self.page_token_bounds[pages[np.append(True, pages[1:] > pages[:-1]), None] + [0, 1]]

    def insert_barriers(self) -> None:
        """Mark in `index` where a phrase cannot continue: at a new page or block, a distant line or a null text."""
        word, line, block = self.get_columns("word", "line", "block")
        is_recognized = pc.is_valid(self.texts).to_numpy(False)
        continues = (word > 0) & is_recognized & np.roll(is_recognized, 1)
        rows = np.flatnonzero(continues & (line != np.roll(line, 1)))
        continues[rows] = (block[rows] == block[rows - 1]) & self._is_near_previous(rows) | self._ends_hyphenation(rows)
        self.index.insert_barriers(np.flatnonzero(~continues))
        self.has_barriers = True

    def preload_columns(self) -> None:
        """Compute everything that any query needs, and release the columns. No file is read afterwards."""
        self.insert_barriers()
        _ = self.pages, self.page_token_bounds, self.uncertainty, self.is_uncertain
        self._columns.clear()

    def _is_near_previous(self, rows: Array) -> Array:
        """Return whether each of `rows`, the first word of a line, is close to the last word of the previous line."""
        pairs = np.stack([rows - 1, rows])
        x0, y0, x1, y1, angle = (column[pairs] for column in self.get_columns("x0", "y0", "x1", "y1", "angle"))
        is_vertical = np.abs(np.abs(angle) - 90) < 45
        left, top, right, bottom = np.where(is_vertical, (y0, x0, y1, x1), (x0, y0, x1, y1))
        tangent_gap, normal_gap = (left - right[::-1]).max(axis=0), (top - bottom[::-1]).max(axis=0)
        height = (bottom - top).max(axis=0)
        # A line starts far from the end of the previous one, so the tangent gap counts only between collinear words.
        return np.where(normal_gap < -height / 3, tangent_gap, normal_gap) <= MAX_LINE_GAP * height

    def _ends_hyphenation(self, rows: Array) -> Array:
        """Return whether each of `rows` completes a hyphenated word, which may have started in another column."""
        previous_texts = self.texts.take(rows - 1)
        candidates = np.flatnonzero(pc.ends_with(previous_texts, "-").to_numpy(False))
        pairs = zip(
            previous_texts.take(candidates).to_pylist(), self.texts.take(rows[candidates]).to_pylist(), strict=True
        )
        is_joined = np.zeros(len(rows), bool)
        is_joined[candidates] = [
            bool(tail and join_hyphenated_word(head, tail, is_same_block=False)) for head, tail in pairs
        ]
        return is_joined
