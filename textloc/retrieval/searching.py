"""Searches the words of a result for one query or a list of queries, in one pass over its partitions."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textloc.core.array_types import Array
from textloc.errors import TextlocError
from textloc.results import IMAGES_SCHEMA, WORDS_SCHEMA, Partition, Result
from textloc.retrieval.matching import MatchSpans, MatchType, RegexQuery, TextQuery
from textloc.retrieval.partition_scan import Location, map_in_threads, read_current_snapshot
from textloc.retrieval.word_columns import WordColumns
from textloc.validation import check_argument_types, check_type

if TYPE_CHECKING:
    import pandas as pd

_PAGE_COLUMNS = ["gone", "video_start", "video_end"]
HITS_SCHEMA = pa.schema(
    [
        *map(WORDS_SCHEMA.field, ("image", "page", "text")),
        ("match", pa.string()),
        *map(WORDS_SCHEMA.field, ("x0", "y0", "x1", "y1", "score", "text_score", "word")),
        ("n_words", pa.int32()),
        *map(IMAGES_SCHEMA.field, _PAGE_COLUMNS),
    ]
)
# The reduction of each column over the words of a hit.
_REDUCTIONS: dict[str, np.ufunc] = {
    **dict.fromkeys(("x0", "y0", "score", "text_score", "word"), np.minimum),
    **dict.fromkeys(("x1", "y1"), np.maximum),
}


class SearchResults(NamedTuple):
    """The outcome of a search. The counts are of all hits, whatever the limit."""

    top_hits: pa.Table  # in `HITS_SCHEMA`, best first; for a list, grouped by a first column `query`
    hit_count: int
    page_count: int
    unmatched_queries: list[str]


class _PartitionHits(NamedTuple):
    table: pa.Table  # `HITS_SCHEMA`, `query_id` and `rank`
    hit_counts: Array  # of each query
    page_count: int


@check_argument_types
def search(
    out: Location, query: str | Iterable[str], *, exact: bool = False, regex: bool = False, limit: int | None = None
) -> "pd.DataFrame":
    """Find a word, part of a word, or a phrase in a result, ignoring case and accents.

    Args:
        out: The directory or URL that `annotate` wrote. Its job may still be running.
        query: Literal text of up to 200 characters in any script, or a list of such queries.
        exact: Return only `exact` matches.
        regex: Treat each query as a regular expression (RE2) to find within single words.
        limit: Return at most this many hits per query.

    Returns:
        One row per hit, best first. A list adds the column `query`, and groups the rows by it. A hit is `n_words`
        consecutive words from index `word` of one `image` and `page`. `text` is their text, `x0`, `y0`, `x1` and `y1`
        their bounding box in pixels, and `score` and `text_score` their minimum. `gone`, `video_start` and `video_end`
        are the page's values in `images`. `match` is one of:

        - `exact`: the same words;
        - `respaced`: the same letters with other word breaks;
        - `punctuation`: the same letters and digits with other punctuation;
        - `lookalike`: the same except for homoglyphs, such as 0 and O;
        - `near`: the query's words close together, in any order;
        - `prefix`: the last word continues;
        - `fuzzy`: letters are swapped, wrong, missing or extra;
        - `part`: inside a longer word;
        - `scattered`: one of the query's words, on a page that has all of them, but not together.

    Raises:
        TextlocError: If `out` is not a result, an argument has a wrong type, or a query is invalid.

    Example:
        >>> hits = textloc.search("result", "old town")  # doctest: +SKIP
        >>> textloc.draw("result", hits["image"][0])  # doctest: +SKIP
    """
    if isinstance(query, Mapping) or getattr(query, "ndim", 1) != 1:  # iteration would yield the keys
        raise TextlocError(f"query must be str or a list of str, not {type(query).__name__}")
    queries, result = query if isinstance(query, str) else list(query), Result(out)
    check_type("query", queries, str | list[str])

    def search_snapshot(partitions: list[Partition]) -> SearchResults:
        results = search_partitions(partitions, queries, exact=exact, regex=regex, limit=limit)
        if results.unmatched_queries and (explanation := describe_unsearched_files(result, partitions)):
            logging.getLogger(__name__).warning(explanation)
        return results

    return read_current_snapshot(result, search_snapshot).top_hits.to_pandas()


def search_partitions(
    partitions: list[Partition],
    query: str | Sequence[str],
    *,
    exact: bool = False,
    regex: bool = False,
    limit: int | None = None,
) -> SearchResults:
    """Search `partitions`. The other arguments are those of `search`; repeated queries are searched once."""
    if limit is not None and limit < 0:
        raise TextlocError(f"limit must not be negative, but is {limit}")
    queries = [query] if isinstance(query, str) else list(dict.fromkeys(query))
    matchers = [RegexQuery(text) if regex else TextQuery(text, exact=exact) for text in queries]
    outputs = list(filter(None, map_in_threads(partial(_search_partition, matchers, limit), partitions)))
    hit_counts = sum((output.hit_counts for output in outputs), np.zeros(len(queries), np.int64))
    hits, query_ids = HITS_SCHEMA.empty_table(), np.empty(0, np.int64)
    if outputs:
        hits = pa.concat_tables(output.table for output in outputs)
        hits = hits.sort_by([(name, "ascending") for name in ("query_id", "rank", "image", "page", "word")])
        query_ids = hits["query_id"].to_numpy()
        if limit is not None:
            is_within_limit = np.arange(len(hits)) - query_ids.searchsorted(query_ids) < limit
            hits, query_ids = hits.filter(is_within_limit), query_ids[is_within_limit]
        hits = hits.select(HITS_SCHEMA.names).cast(HITS_SCHEMA)
    if not isinstance(query, str):
        # A query may contain a lone surrogate, which Arrow cannot store.
        labels = pa.array([text.encode(errors="replace") for text in queries], pa.string())
        hits = hits.add_column(0, "query", labels.take(query_ids))
    unmatched_queries = [text for text, count in zip(queries, hit_counts, strict=True) if not count]
    return SearchResults(hits, int(hit_counts.sum()), sum(output.page_count for output in outputs), unmatched_queries)


def explain_empty_search(result: Result) -> str | None:
    """Return the reason why no query can match in `result`, if there is one."""
    if (result.run.get("settings") or {}).get("read") is False:
        return "The job ran without recognition (--no-read), so there is no text to search."
    return None


def describe_unsearched_files(result: Result, partitions: list[Partition]) -> str | None:
    """Return a sentence on the files in which a query without hits may still occur, or None if there are none."""
    if reason := explain_empty_search(result):
        return reason

    def count_failed_files(partition: Partition) -> int:
        images = partition.images(["image", "status"])
        return len(images["image"].filter(pc.equal(images["status"], "error")).unique())

    failed_count, skipped_count = sum(map_in_threads(count_failed_files, partitions)), result.count_skipped()
    if not failed_count and not skipped_count:
        return None
    return f"Files not searched: {skipped_count:,} skipped and {failed_count:,} failed. `textloc report` lists them."


def _search_partition(
    matchers: Sequence[TextQuery | RegexQuery], limit: int | None, partition: Partition
) -> _PartitionHits | None:
    """Match all queries against one partition. Most columns are read only if there is a hit."""
    word_columns = WordColumns(partition)
    groups = [matcher.find_hits(word_columns) for matcher in matchers]
    query_ids = np.repeat(np.arange(len(groups)), [len(group.first) for group in groups])
    if not len(query_ids):
        return None
    spans = MatchSpans._make(map(np.concatenate, zip(*groups, strict=True)))
    ranks, images = spans.compute_ranks(word_columns), partition.images(_PAGE_COLUMNS)
    page_count = int(np.count_nonzero(np.bincount(word_columns.pages.find_runs(spans.first))))
    hit_counts = np.bincount(query_ids, minlength=len(groups))
    has_video = images["video_start"].null_count < len(images)
    if limit is not None and not has_video:
        # Hits that tie with the last one are retained, since image names break the tie.
        max_ranks = [
            np.partition(group, limit)[limit] if limit < len(group) else group.max(initial=0)
            for group in np.split(ranks, hit_counts.cumsum()[:-1])
        ]
        keep_mask = ranks <= np.repeat(max_ranks, hit_counts)
        spans, ranks, query_ids = spans.select_spans(keep_mask), ranks[keep_mask], query_ids[keep_mask]
    table = pa.table(_build_hit_columns(spans, word_columns) | {"query_id": query_ids, "rank": ranks})
    if has_video or pc.any(images["gone"]).as_py():
        table = table.join(partition.images(["image", "page", *_PAGE_COLUMNS]), ["image", "page"], use_threads=False)
    else:
        for name in _PAGE_COLUMNS:
            table = table.append_column(name, pa.repeat(images[name][0], len(table)))
    if has_video:
        table = _merge_video_hits(table)
        hit_counts = np.bincount(table["query_id"].to_numpy(), minlength=len(groups))
        page_count = len(table.group_by(["image", "page"]).aggregate([]))
    return _PartitionHits(table, hit_counts, page_count)


def _build_hit_columns(spans: MatchSpans, word_columns: WordColumns) -> dict[str, pa.Array | Array]:
    rows, offsets = spans.expand_rows()
    keys = word_columns.partition.read_rows("words", ["image", "page"], spans.first)
    columns = {
        name: pa.array(reduction.reduceat(column[rows], offsets[:-1]), from_pandas=True)
        for (name, reduction), column in zip(_REDUCTIONS.items(), word_columns.get_columns(*_REDUCTIONS), strict=True)
    }
    return columns | {
        "image": keys["image"],
        "page": keys["page"],
        "text": pc.binary_join(pa.ListArray.from_arrays(offsets, word_columns.texts.take(rows)), " "),
        "match": pa.array([match_type.name.lower() for match_type in MatchType]).take(spans.match),
        "n_words": np.diff(offsets),
    }


def _merge_video_hits(hits: pa.Table) -> pa.Table:
    """Merge the hits with equal text in adjacent pages of a video into the first one, and extend its `video_end`.

    A caption spans several pages if other text in the frame changes while it is shown.
    """
    keys = ["query_id", "image", "text"]
    frame = hits.select([*keys, "page", "word", "video_start", "video_end"]).to_pandas().sort_values("word")
    frame["occurrence"] = frame.groupby([*keys, "page"]).cumcount()
    frame = frame.sort_values([*keys, "occurrence", "page"])
    is_first = frame["video_start"] != frame.groupby([*keys, "occurrence"])["video_end"].shift()
    video_end = frame["video_end"].groupby(is_first.cumsum()).last()
    hits = hits.take(frame.index[is_first].to_numpy())
    return hits.set_column(hits.schema.get_field_index("video_end"), "video_end", pa.array(video_end))
