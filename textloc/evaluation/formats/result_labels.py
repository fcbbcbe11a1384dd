"""A result directory as a table of boxes, to be scored or to serve as the labels for another method."""

from collections.abc import Callable, Iterator
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textloc.evaluation.box_table import BoxRecord, batch_records, build_box_table, get_quads
from textloc.evaluation.name_matching import format_page_names
from textloc.io.tables import CHUNK_ROWS
from textloc.results.partitions import Partition
from textloc.results.result_reader import Result
from textloc.settings import Location


class ResultBoxes:
    """An iterable of the result's chunks of `BOXES_SCHEMA`.

    Attributes:
        finished: Whether the job completed.
        failed: The names of the pages iterated so far whose status is not `ok`.
    """

    def __init__(self, location: Location) -> None:
        self._result = Result(location)
        self.finished = self._result.finished
        self.failed: set[str] = set()

    def __iter__(self) -> Iterator[pa.Table]:
        return self._iter_chunks(self._result.list_partitions())

    def read_snapshot[Value](self, consume: Callable[[Iterator[pa.Table]], Value]) -> Value:
        """Return `consume(chunks)`, and repeat the call if a running job merges partitions meanwhile."""
        return self._result.read_snapshot(lambda partitions: consume(self._iter_chunks(partitions)))

    def _iter_chunks(self, partitions: list[Partition]) -> Iterator[pa.Table]:
        self.failed.clear()
        for partition in partitions:
            images = partition.images(["image", "page", "status"])
            names = _get_page_names(images).to_pylist()
            self.failed.update(compress(names, pc.not_equal(images["status"], "ok").to_pylist()))
            yield from batch_records(map(BoxRecord, names))
            words = partition.words(["image", "page", "quad", "text", "score"])
            for start in range(0, len(words), CHUNK_ROWS):
                rows = words.slice(start, CHUNK_ROWS)
                text, score = rows["text"].combine_chunks(), rows["score"].to_numpy()
                yield build_box_table(_get_page_names(rows), get_quads(rows), text, np.zeros(len(rows), bool), score)


def _get_page_names(rows: pa.Table) -> pa.Array:
    return format_page_names(rows["image"].combine_chunks(), rows["page"].to_numpy())
