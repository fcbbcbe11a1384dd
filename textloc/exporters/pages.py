"""Iteration over the pages of a result and their words, as Python objects."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import batched, groupby
from operator import attrgetter
from typing import IO, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textloc.core.geometry import compute_quad_sizes
from textloc.results import WORDS_SCHEMA, Partition, Result

# Opens the output file for (image name, page index). The file is removed if the block raises.
FileFactory = Callable[[str, int], AbstractContextManager[IO[bytes]]]

DECIMALS = 4
# Python objects are much larger than Arrow columns, so words are converted in chunks of this size.
WORD_CHUNK_SIZE = 10_000


class WordRecord(NamedTuple):
    """One row of the `words` table. Floats are rounded to `DECIMALS`."""

    word: int
    line: int
    block: int
    x0: int
    y0: int
    x1: int
    y1: int
    corners: list[str]  # the eight coordinates of the quad, formatted
    area: float
    angle: float
    score: float
    text: str | None
    text_score: float | None

    def get_points(self) -> list[complex]:
        """Return the four corners of the quad as complex numbers, x + iy, in pixels."""
        return [complex(float(x), float(y)) for x, y in batched(self.corners, 2, strict=True)]


class AnnotatedPage(NamedTuple):
    """One row of the `images` table whose status is `ok`."""

    image: str
    page: int
    width: int
    height: int
    bytes: int | None
    sha256: str | None
    video_start: float | None


class PartitionPages:
    """The pages of one partition. All pages of an image are in the same partition."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._chunk_start, self._chunk = 0, list[WordRecord]()

    def __iter__(self) -> Iterator[AnnotatedPage]:
        images = self._partition.images([*AnnotatedPage._fields, "status"])
        images = images.filter(pc.equal(images["status"], "ok"))
        return map(AnnotatedPage, *(images[name].to_pylist() for name in AnnotatedPage._fields))

    def group_by_image(self) -> dict[str, list[AnnotatedPage]]:
        documents = defaultdict(list)
        for page in self:
            documents[page.image].append(page)
        return documents

    def get_words(self, page: AnnotatedPage) -> list[WordRecord]:
        """Return the words of `page` in reading order. Sequential access is fastest."""
        first, end = self._row_ranges.get((page.image, page.page), (self._chunk_start, self._chunk_start))
        chunk_rows = range(self._chunk_start, self._chunk_start + len(self._chunk) + 1)
        if first not in chunk_rows or end not in chunk_rows:
            read_ahead = WORD_CHUNK_SIZE if first in chunk_rows else 0
            self._chunk_start, self._chunk = first, _to_records(self._words.slice(first, max(end - first, read_ahead)))
        return self._chunk[first - self._chunk_start : end - self._chunk_start]

    @cached_property
    def _words(self) -> pa.Table:
        return self._partition.words(WORDS_SCHEMA.names)

    @cached_property
    def _row_ranges(self) -> dict[tuple[str, int], tuple[int, int]]:
        """The half-open range of rows of `words` for each (image, page)."""
        numbered = self._words.select(["image", "page"]).append_column("row", pa.array(np.arange(len(self._words))))
        runs = numbered.group_by(["image", "page"], use_threads=False).aggregate([("row", "min"), ("row", "max")])
        columns = (runs[name].to_pylist() for name in ("image", "page", "row_min", "row_max"))
        return {(image, page): (first, last + 1) for image, page, first, last in zip(*columns, strict=True)}


class ResultPages:
    """A re-iterable sequence of all annotated pages of a result, including those without words."""

    def __init__(self, result: Result, partitions: list[Partition]) -> None:
        self.result, self.partitions = result, partitions

    def __iter__(self) -> Iterator[AnnotatedPage]:
        return (page for partition in self.iter_partitions() for page in partition)

    def iter_partitions(self) -> Iterator[PartitionPages]:
        return map(PartitionPages, self.partitions)

    def iter_page_words(self) -> Iterator[tuple[AnnotatedPage, list[WordRecord]]]:
        return ((page, partition.get_words(page)) for partition in self.iter_partitions() for page in partition)


def split_words(words: list[WordRecord], field: Literal["block", "line"]) -> Iterator[list[WordRecord]]:
    """Group `words`, which are in reading order, by block or by line."""
    return (list(group) for _, group in groupby(words, attrgetter(field)))


def _to_records(words: pa.Table) -> list[WordRecord]:
    def round_values(values: pa.Array) -> pa.Array:
        return pc.round(values.cast(pa.float64()), DECIMALS)

    coordinates = pc.list_flatten(words["quad"]).combine_chunks()
    length, height = compute_quad_sizes(coordinates.to_numpy().reshape(-1, 4, 2))
    columns = {
        **{name: words[name] for name in ("word", "line", "block", "x0", "y0", "x1", "y1", "text")},
        **{name: round_values(words[name]) for name in ("angle", "score", "text_score")},
        "corners": pa.FixedSizeListArray.from_arrays(round_values(coordinates).cast(pa.string()), 8),
        "area": round_values(pa.array(length * height)),
    }
    return list(map(WordRecord, *(columns[name].to_pylist() for name in WordRecord._fields)))
