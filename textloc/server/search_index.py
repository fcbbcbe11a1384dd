"""An index of every page of a result snapshot, for searching, filtering and sorting."""

import re
import zlib
from bisect import bisect_left
from collections.abc import Callable, Sequence
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textloc.core.array_types import Array
from textloc.results import Result
from textloc.retrieval.matching import MatchType
from textloc.retrieval.partition_scan import map_in_threads
from textloc.retrieval.searching import explain_empty_search
from textloc.retrieval.text_normalization import fold_strings, fold_text
from textloc.server.partition_index import NAME_ORDER, NO_DATE, NO_RANK, PartitionHits, PartitionIndex
from textloc.server.search_request import CHOICES, SCRIPT_NAMES, SearchRequest
from textloc.visualization.highlighting import Highlight, TextSegment, build_snippet, locate_highlights

MAX_DIRECTORIES = 1000
MAX_CARD_HIGHLIGHTS = 50
_MAX_CHARACTER = chr(0x10FFFF)


class SearchHit(NamedTuple):
    """One page in the search results."""

    image: str
    page: int
    error: str | None
    n_words: int
    video_start: float | None
    video_end: float | None
    page_count: int  # of the page's file
    match_type: str | None  # a value of the column `match`, "name" for a file name, or None without a query
    highlights: list[Highlight]
    snippet: list[TextSegment]


class SearchResponse(NamedTuple):
    items: Sequence[SearchHit | dict[str, Any]] = ()  # pages, or rows of the table `skipped`
    total: int = 0  # of all matching items
    hit_count: int = 0  # text hits on all matching pages
    hit_page_count: int = 0  # the other matching pages match by file name


class SearchIndex:
    """A snapshot of a result. Page ids number the rows of `partition_indexes` consecutively.

    Attributes:
        size: The number of pages.
        version: A checksum that changes whenever the rendered results could.
        choices: For each select field of the form, its values and their labels.
        empty_reason: Why no query can match any text, if that is so.
    """

    def __init__(self, result: Result, partition_indexes: list[PartitionIndex]) -> None:
        self.result, self.partition_indexes = result, partition_indexes
        self.is_finished, self.empty_reason = result.finished, explain_empty_search(result)
        self.skipped_count = result.count_skipped()
        self.failed_count = sum(len(index.pages) - index.pages["error"].null_count for index in partition_indexes)
        state = [self.is_finished, self.skipped_count, *(index.partition.name for index in partition_indexes)]
        self.version = f"{zlib.crc32(repr(state).encode()):x}"
        self._offsets = np.cumsum([0, *(len(index.pages) for index in partition_indexes)])
        self.size = int(self._offsets[-1])
        self._ids_by_name = self._name_ranks = np.arange(self.size, dtype=np.int32)
        if partition_indexes:
            self._pages = pa.concat_tables(index.pages for index in partition_indexes)
            self._ids_by_name = pc.sort_indices(self._pages, NAME_ORDER).to_numpy().astype(np.int32)
            self._name_ranks[self._ids_by_name] = np.arange(self.size)
        scripts = sorted({script for index in partition_indexes for script in index.scripts})
        self.choices = CHOICES | {
            "folder": {"": "All folders"} | {directory: directory[:-1] for directory in self._list_directories()},
            "script": {"": "Any script"} | {script: SCRIPT_NAMES.get(script, script) for script in scripts},
        }

    def search_pages(
        self, search_request: SearchRequest, start: int, count: int, time_zone: tzinfo | None
    ) -> SearchResponse:
        """Return `count` matching pages from position `start`, and the totals.

        Args:
            time_zone: Determines the calendar day of a modification time. None is the server's time zone.
        """
        if search_request.show == "skipped":
            return self._search_skipped_files(search_request, start, count)
        query = search_request.build_query()
        if not self.size:
            return SearchResponse()
        is_selected, sort_keys = self._compute_filter_mask(search_request, time_zone), np.zeros(self.size, np.int32)
        hits: Sequence[PartitionHits | None] = [None] * len(self.partition_indexes)
        hit_counts = np.zeros(0, int)
        if query is not None:
            folded_query, exact = fold_text(search_request.q).strip(), bool(search_request.exact)

            def search_partition(index: PartitionIndex) -> tuple[PartitionHits, Array, Array]:
                partition_hits = index.find_hits(query)
                ranks = index.rank_rows(partition_hits, folded_query, exact=exact)
                return partition_hits, ranks, np.bincount(partition_hits.rows, minlength=len(ranks)).astype(np.int32)

            hits, ranks, counts = zip(*map_in_threads(search_partition, self.partition_indexes), strict=True)
            sort_keys = np.concatenate(ranks)
            is_selected &= sort_keys != NO_RANK
            hit_counts = np.concatenate(counts)[is_selected]
        if search_request.order:
            minutes = self._concatenate_rows(lambda index: index.minutes)
            sort_keys = minutes if search_request.order == "oldest" else np.where(minutes == NO_DATE, NO_DATE, -minutes)

        page_ids = np.flatnonzero(is_selected)
        keys = sort_keys.take(page_ids).astype(np.int64) << 32 | self._name_ranks.take(page_ids)
        if start + count < len(keys):
            keys.partition(start + count)
        page_ids = self._ids_by_name[np.sort(keys[: start + count])[start:] & 0xFFFFFFFF]
        items = [self._build_hit(page_id, hits, search_request.q) for page_id in page_ids.tolist()]
        return SearchResponse(items, len(keys), int(hit_counts.sum()), int(np.count_nonzero(hit_counts)))

    def find_page(self, image: str, page: int) -> tuple[PartitionIndex, int] | None:
        """Return the partition index and row of a page, or None if the result has no such page."""
        page_ids = self._find_name_range(image, image + "\0")
        if not 0 <= page < len(page_ids):
            return None
        position, row = self._locate_page(page_ids[page])
        return self.partition_indexes[position], row

    @cached_property
    def _skipped_files(self) -> tuple[pa.Table, pa.Array]:
        """The table `skipped` in path order, and its folded paths."""
        table = self.result.skipped().sort_by("path")
        return table, fold_strings(table["path"].combine_chunks())

    def _search_skipped_files(self, search_request: SearchRequest, start: int, count: int) -> SearchResponse:
        table, folded_paths = self._skipped_files
        mask = pc.starts_with(table["path"], search_request.folder)
        for text in search_request.q, search_request.name:
            mask = pc.and_(mask, pc.match_substring(folded_paths, fold_text(text).strip()))
        matches = table.filter(mask)
        return SearchResponse(matches[start : start + count].to_pylist(), len(matches))

    def _compute_filter_mask(self, search_request: SearchRequest, time_zone: tzinfo | None) -> Array:
        """Return whether each page passes the filters of `search_request`."""
        mask = np.full(self.size, not search_request.folder)
        if search_request.folder:
            mask[self._find_name_range(search_request.folder, search_request.folder + _MAX_CHARACTER)] = True
        if name := fold_text(search_request.name):
            mask &= self._concatenate_rows(lambda index: index.full_names.find_partial_matches(name))
        if search_request.since or search_request.until:
            minutes = self._concatenate_rows(lambda index: index.minutes)
            # `taken` is already in local time, so its day boundaries have no offset.
            taken_mask, modified_mask = (
                (first <= minutes) & (minutes < min(end, NO_DATE))
                for first, end in map(search_request.get_minute_range, (UTC, time_zone))
            )
            mask &= np.where(self._concatenate_rows(lambda index: index.is_utc), modified_mask, taken_mask)
        if script := search_request.script:
            mask &= self._concatenate_rows(lambda index: index.scripts.get(script, np.zeros(len(index.pages), bool)))
        if search_request.show:
            is_failed, has_words = self._pages["error"].is_valid().to_numpy(), self._pages["n_words"].to_numpy() > 0
            mask &= {"text": has_words, "blank": ~has_words & ~is_failed, "failed": is_failed}[search_request.show]
        return mask

    def _concatenate_rows(self, get_values: Callable[[PartitionIndex], Array]) -> Array:
        return np.concatenate([get_values(index) for index in self.partition_indexes])

    def _find_name_range(self, first: str, end: str) -> Array:
        """Return the ids of the pages whose image name is in [`first`, `end`), in name order."""
        first_position, end_position = (
            bisect_left(self._ids_by_name, name, key=lambda page_id: self._pages["image"][page_id].as_py())
            for name in (first, end)
        )
        return self._ids_by_name[first_position:end_position]

    def _locate_page(self, page_id: int) -> tuple[int, int]:
        """Return the position of a page's partition in `partition_indexes`, and its row there."""
        position = int(self._offsets.searchsorted(page_id, side="right")) - 1
        return position, int(page_id - self._offsets[position])

    def _build_hit(self, page_id: int, hits: Sequence[PartitionHits | None], query_text: str) -> SearchHit:
        position, row = self._locate_page(page_id)
        index, partition_hits = self.partition_indexes[position], hits[position]
        (values,), texts = index.pages.slice(row, 1).to_pylist(), index.get_texts(row)
        if partition_hits is None:
            return SearchHit(**values, match_type=None, highlights=[], snippet=build_snippet(texts, []))
        word_indices, match_type = index.get_hit_words(row, partition_hits)
        highlights = locate_highlights(texts, word_indices[:MAX_CARD_HIGHLIGHTS], query_text)
        snippet = build_snippet(texts, highlights, is_scattered=match_type is MatchType.SCATTERED)
        match_name = "name" if match_type is None else match_type.name.lower()
        return SearchHit(**values, match_type=match_name, highlights=highlights, snippet=snippet)

    def _list_directories(self) -> list[str]:
        """Return the directories that contain images; if there are over MAX_DIRECTORIES, the shallowest."""
        leaves = {directory for index in self.partition_indexes for directory in index.directories}
        directories = {leaf[: slash.end()] for leaf in leaves for slash in re.finditer("(?<=[^:/])/", leaf)}
        return sorted(sorted(directories, key=lambda directory: (directory.count("/"), directory))[:MAX_DIRECTORIES])
