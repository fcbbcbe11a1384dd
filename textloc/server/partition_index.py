"""The in-memory index of one partition. Partitions are immutable, so it never needs invalidation."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textloc.core.array_types import Array
from textloc.core.words import Words
from textloc.results import WORDS_SCHEMA, Partition
from textloc.results.table_conversion import split_pages
from textloc.retrieval.matching import MatchSpans, MatchType, TextQuery
from textloc.retrieval.page_records import PAGE_RECORD_COLUMNS, PageRecord
from textloc.retrieval.text_normalization import fold_strings
from textloc.retrieval.word_columns import WordColumns
from textloc.visualization.highlighting import Highlight

NO_RANK = NO_DATE = np.iinfo(np.int32).max
# A file that the query names ranks before all text hits, and one whose name only contains the query after them.
FULL_NAME_RANK, PARTIAL_NAME_RANK = -1, NO_RANK - 1
MIN_PARTIAL_NAME_LENGTH = 3
NAME_ORDER = [("image", "ascending"), ("page", "ascending")]


class PartitionHits(NamedTuple):
    """The text hits of a query in one partition."""

    spans: MatchSpans
    ranks: Array  # (hits,) int32, lowest is best
    rows: Array  # (hits,): the page of each hit


class NameIndex:
    """Folded names, for matching a folded query against all of them."""

    def __init__(self, names: pa.Array) -> None:
        # With a dot appended, one prefix test matches a name both with and without its extension.
        self._names = pc.binary_join_element_wise(fold_strings(names), "", ".")
        self._content = bytes(self._names.buffers()[2] or b"")

    def find_partial_matches(self, folded_query: str) -> Array:
        """Return whether each name contains `folded_query`."""
        return self._match_names(pc.match_substring, folded_query)

    def find_full_matches(self, folded_query: str) -> Array:
        """Return whether each name is `folded_query`, with or without an extension."""
        return self._match_names(pc.starts_with, f"{folded_query}.")

    def _match_names(self, predicate: Callable[[pa.Array, str], pa.Array], text: str) -> Array:
        # Most queries occur in no name, and one scan of the whole buffer is much faster than a test of each name.
        if text.encode(errors="replace") not in self._content:
            return np.zeros(len(self._names), bool)
        return predicate(self._names, text).to_numpy(zero_copy_only=False)


class PartitionIndex:
    """Each row corresponds to a row of the partition's `images` table, that is, to one page.

    Only `read_record` and `read_hit_quads` read files after construction.

    Attributes:
        pages: The columns `image`, `page`, `error`, `n_words`, `video_start`, `video_end`, and `page_count` (of the
            page's file).
        minutes: For each row, `taken` or else `modified` in minutes since 1970, or NO_DATE.
        is_utc: For each row, whether that is `modified`, which is UTC. `taken` is the camera's local time.
        scripts: For each script, whether each row has words in it.
        directories: The directories of the images, each with a trailing slash.
    """

    def __init__(self, partition: Partition) -> None:
        self.partition = partition
        self._word_columns = WordColumns(partition)
        self._word_columns.preload_columns()
        pages = partition.images(
            ["image", "page", "error", "n_words", "video_start", "video_end", "taken", "modified"]
        ).combine_chunks()
        microseconds = pc.coalesce(pages["taken"].cast(pa.int64()), pages["modified"].cast(pa.int64()))
        minutes = microseconds.fill_null(NO_DATE * 60_000_000).to_numpy() // 60_000_000
        self.minutes, self.is_utc = (
            minutes.clip(-NO_DATE, NO_DATE).astype(np.int32),
            pages["taken"].is_null().to_numpy(),
        )
        self._is_first_page = pages["page"].to_numpy() == 0
        page_counts = np.diff(np.flatnonzero(self._is_first_page), append=len(pages)).astype(np.int32)
        self.pages = pages.drop_columns(["taken", "modified"]).append_column(
            "page_count", pa.array(page_counts.repeat(page_counts))
        )
        name_parts = pc.extract_regex(pages["image"], "(?s)^(?P<directory>(?:.*/)?)(?P<file>.*)").combine_chunks()
        self.directories = set(name_parts.field("directory").unique().to_pylist()) - {""}
        self._file_names = NameIndex(name_parts.field("file"))

        # The two tables contain the same pages, possibly in different orders.
        self._word_counts = pages["n_words"].to_numpy()
        starts = self._word_columns.page_bounds[:-1]
        rows_by_name = pc.sort_indices(pages, NAME_ORDER).to_numpy()
        self._rows = np.empty(len(starts), np.int32)  # row of each page that has words
        order = pc.sort_indices(partition.read_rows("words", ["image", "page"], starts), NAME_ORDER).to_numpy()
        self._rows[order] = rows_by_name[self._word_counts[rows_by_name] > 0]
        self._word_starts = np.zeros(len(pages), np.int32)
        self._word_starts[self._rows] = starts
        self.scripts = self._build_script_masks(starts)

    @cached_property
    def full_names(self) -> NameIndex:
        return NameIndex(self.pages["image"].combine_chunks())

    def find_hits(self, query: TextQuery) -> PartitionHits:
        spans = query.find_hits(self._word_columns)
        ranks = spans.compute_ranks(self._word_columns).astype(np.int32)
        return PartitionHits(spans, ranks, self._rows.take(self._word_columns.pages.find_runs(spans.first)))

    def rank_rows(self, hits: PartitionHits, folded_query: str, *, exact: bool) -> Array:
        """Return each row's best rank (int32) from `hits` and from its file name, or NO_RANK.

        A file name matches on the file's first page only. A query that has a slash is compared with the whole name.
        """
        names = self.full_names if "/" in folded_query else self._file_names
        ranks = np.full(len(self.pages), NO_RANK, np.int32)
        if not exact and len(folded_query) >= MIN_PARTIAL_NAME_LENGTH:
            ranks[names.find_partial_matches(folded_query)] = PARTIAL_NAME_RANK
        ranks[names.find_full_matches(folded_query)] = FULL_NAME_RANK
        ranks[~self._is_first_page] = NO_RANK
        np.minimum.at(ranks, hits.rows, hits.ranks)
        return ranks

    def get_texts(self, row: int) -> pa.Array:
        """Return the text of each word of the page."""
        return self._word_columns.texts.slice(self._word_starts[row], self._word_counts[row])

    def get_hit_words(self, row: int, hits: PartitionHits) -> tuple[list[int], MatchType | None]:
        """Return the indices of the page's matching words, those of the best hit first, and that hit's match type."""
        if not len(hit_indices := np.flatnonzero(hits.rows == row)):
            return [], None
        spans = hits.spans.select_spans(
            hit_indices[np.lexsort((hits.spans.first[hit_indices], hits.ranks[hit_indices]))]
        )
        word_indices = spans.expand_rows()[0] - self._word_starts[row]
        return list(dict.fromkeys(word_indices.tolist())), MatchType(spans.match[0])

    def read_record(self, row: int, *, with_words: bool = False) -> PageRecord:
        (values,) = self.partition.read_rows("images", PAGE_RECORD_COLUMNS, np.array([row])).to_pylist()
        words = Words.create_empty()
        if with_words and self._word_counts[row]:
            word_rows = self._word_starts[row] + np.arange(self._word_counts[row])
            words = split_pages(self.partition.read_rows("words", WORDS_SCHEMA.names, word_rows))[0].words
        return PageRecord(**values, page_count=self.pages["page_count"][row].as_py(), words=words)

    def read_hit_quads(self, row: int, highlights: Iterable[Highlight]) -> Array:
        """Return the quads (n, 4, 2) of those of `highlights` whose word exists on the page."""
        texts = self.get_texts(row)
        if not (highlights := [highlight for highlight in highlights if 0 <= highlight.word_index < len(texts)]):
            return np.empty((0, 4, 2), np.float32)
        word_rows = self._word_starts[row] + np.array([highlight.word_index for highlight in highlights])
        quads = pc.list_flatten(self.partition.read_rows("words", ["quad"], word_rows)["quad"]).to_numpy()
        return np.array(
            [
                highlight.crop_quad(quad, texts[highlight.word_index].as_py())
                for highlight, quad in zip(highlights, quads.reshape(-1, 4, 2), strict=True)
            ]
        )

    def _build_script_masks(self, starts: Array) -> dict[str, Array]:
        with self.partition.open_parquet("words") as parquet:
            # Deriving a missing `script` column would take a second per million words.
            if "script" not in parquet.schema_arrow.names:
                return {}
        encoded = self.partition.words(["script"])["script"].combine_chunks().dictionary_encode()
        codes = encoded.indices.fill_null(-1).to_numpy()
        scripts = {script: np.zeros(len(self.pages), bool) for script in encoded.dictionary.to_pylist()}
        for code, mask in enumerate(scripts.values()):
            mask[self._rows] = np.logical_or.reduceat(codes == code, starts)
        return scripts
