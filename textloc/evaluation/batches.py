"""An out-of-core join of labels and detections by image.

Both inputs are streamed once into a temporary file, with each image name replaced by an index. After the names have
been matched, the rows are repartitioned by batch. Memory holds only the names and one buffer of rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import batched, pairwise
from os import SEEK_END
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textloc.core.array_types import Array
from textloc.evaluation.box_table import BOXES_SCHEMA, get_quads, has_box
from textloc.evaluation.name_matching import UNMATCHED

INDEXED_SCHEMA = BOXES_SCHEMA.set(0, pa.field("image", pa.int32()))
# Rows per batch, where each image counts as `_OVERHEAD_ROWS` extra rows: about 1 MB, and 0.1 s of scoring.
BATCH_ROWS = 30_000
_OVERHEAD_ROWS = 20
_BUFFER_CHUNKS = 18  # of at most `CHUNK_ROWS` rows each


class EvaluationBatch(NamedTuple):
    """A range of labeled images. Both tables have `INDEXED_SCHEMA` and use the same image indices."""

    images: range
    labels: pa.Table
    detections: pa.Table


class SpillFile:
    """Rows of `INDEXED_SCHEMA`, appended to `file` and read back by partition in insertion order."""

    def __init__(self, file: IO[bytes], partitioned_rows: Iterable[tuple[int, pa.Table]]) -> None:
        self._extents: dict[int, list[tuple[int, int]]] = defaultdict(list)  # (offset, size) in bytes, by partition
        self._file = file
        for partition, rows in partitioned_rows:
            for batch in rows.combine_chunks().to_batches():
                self._extents[partition].append((file.seek(0, SEEK_END), file.write(batch.serialize())))

    def iter_batches(self, partition: int) -> Iterator[pa.RecordBatch]:
        for offset, size in self._extents.get(partition, ()):
            self._file.seek(offset)
            yield pa.ipc.read_record_batch(pa.py_buffer(self._file.read(size)), INDEXED_SCHEMA)

    def read_table(self, partition: int) -> pa.Table:
        return pa.Table.from_batches(self.iter_batches(partition), INDEXED_SCHEMA)


class SpilledBoxes:
    """The labels or the detections, streamed once from `chunks` into `file`.

    Attributes:
        names: The image names in order of first appearance. An image's index is its position in this list.
        row_counts: Per image, the number of rows that have a box or a text.
        box_count, text_count: The number of those rows that have a box, and a text.
        line_count, ignored_count: The number that hold several words, and that are marked as ignored.
        max_coordinate: The largest absolute value of any coordinate.
        max_score: The highest confidence.
    """

    def __init__(self, chunks: Iterable[pa.Table], file: IO[bytes]) -> None:
        self.row_counts = np.zeros(0, np.int64)
        self.box_count = self.text_count = self.line_count = self.ignored_count = 0
        self.max_coordinate = self.max_score = 0.0
        self._file = file
        index_by_name: dict[str, int] = {}
        self._rows = SpillFile(file, ((0, self._index_chunk(chunk, index_by_name)) for chunk in chunks))
        self.names = list(index_by_name)

    def _index_chunk(self, chunk: pa.Table, index_by_name: dict[str, int]) -> pa.Table:
        """Convert `chunk` to `INDEXED_SCHEMA`, adding its names to `index_by_name` and its rows to the statistics."""
        names = chunk["image"].combine_chunks().dictionary_encode()
        indices = [index_by_name.setdefault(name, len(index_by_name)) for name in names.dictionary.to_pylist()]
        self.row_counts.resize(len(index_by_name), refcheck=False)
        box_mask = has_box(chunk)
        rows = chunk.set_column(0, "image", pa.array(indices, pa.int32()).take(names.indices))
        rows = rows.filter(box_mask | rows["text"].is_valid().to_numpy())
        if len(rows):
            np.add.at(self.row_counts, rows["image"].to_numpy(), 1)
            self.box_count += int(box_mask.sum())
            self.text_count += len(rows) - rows["text"].null_count
            self.line_count += pc.sum(rows["is_line"]).as_py()
            self.ignored_count += pc.sum(rows["ignore"]).as_py()
            self.max_coordinate = float(np.nanmax(np.abs(get_quads(rows)), initial=self.max_coordinate))
            self.max_score = max(self.max_score, pc.max(rows["score"]).as_py())
        return rows

    def repartition_rows(self, new_indices: Array, bounds: Array) -> SpillFile:
        """Return the rows with remapped image indices, partitioned by batch.

        Args:
            new_indices: The new index of each image, shape (images,). Rows of an `UNMATCHED` image are dropped.
            bounds: Shape (batches + 1,). Partition i holds the new indices in [bounds[i], bounds[i + 1]).
        """
        buffers = map(pa.Table.from_batches, batched(self._rows.iter_batches(0), _BUFFER_CHUNKS, strict=False))
        return SpillFile(self._file, (pair for rows in buffers for pair in _partition_rows(rows, new_indices, bounds)))


class EvaluationBatches:
    """The batches of an evaluation. Each labeled image is in exactly one.

    Args:
        matches: For each labeled image, its index in `detections.names`, or `UNMATCHED`.
    """

    def __init__(self, labels: SpilledBoxes, detections: SpilledBoxes, matches: Array) -> None:
        matched = np.flatnonzero(matches != UNMATCHED)
        inverse_matches = np.full(len(detections.names), UNMATCHED, np.int32)
        inverse_matches[matches[matched]] = matched
        costs = labels.row_counts + _OVERHEAD_ROWS
        costs[matched] += detections.row_counts[matches[matched]]
        _, starts = np.unique((np.cumsum(costs) - costs) // BATCH_ROWS, return_index=True)
        self._bounds = np.append(starts, len(costs))
        self._labels = labels.repartition_rows(np.arange(len(costs), dtype=np.int32), self._bounds)
        self._detections = detections.repartition_rows(inverse_matches, self._bounds)

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __iter__(self) -> Iterator[EvaluationBatch]:
        for index, bounds in enumerate(pairwise(self._bounds.tolist())):
            yield EvaluationBatch(range(*bounds), self._labels.read_table(index), self._detections.read_table(index))


def _partition_rows(rows: pa.Table, new_indices: Array, bounds: Array) -> Iterator[tuple[int, pa.Table]]:
    indices = new_indices[rows["image"].to_numpy()]
    order = np.argsort(indices, kind="stable")
    rows = rows.set_column(0, "image", pa.array(indices)).take(order)
    spans = enumerate(pairwise(np.searchsorted(indices[order], bounds).tolist()))
    return ((partition, rows[start:stop]) for partition, (start, stop) in spans if stop > start)
