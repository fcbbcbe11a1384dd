"""Read access to a result directory."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from textloc.core.array_types import Pixels
from textloc.errors import TextlocError
from textloc.io.byte_buffers import Content
from textloc.io.storage_path import StoragePath
from textloc.io.urls import sanitize_text
from textloc.results.partitions import (
    PARTITION_NAME,
    SKIPPED_FILE_NAME,
    Columns,
    CorruptPartitionError,
    Partition,
    open_parquet_file,
)
from textloc.results.run_metadata import Run, read_run
from textloc.results.schemas import SCHEMAS, SKIPPED_SCHEMA
from textloc.results.staging import MIN_FILL_RATIO, compute_fill_ratio
from textloc.validation import check_type

if TYPE_CHECKING:
    from textloc.io.sources.image_resolver import ImageResolver

# A read is repeated only if a job has changed the result during it, at most this many times.
MAX_READ_ATTEMPTS = 50


class Result:
    """The output directory of a job. Tables are returned in the current format, whatever format is stored.

    Attributes:
        directory: The location of the result.
        run: The content of run.json, as of the last listing of the partitions.

    Example:
        >>> Result("result").lines(["image", "text"]).to_pandas()  # doctest: +SKIP
    """

    def __init__(self, out: str | os.PathLike[str]) -> None:
        check_type("out", out, str | os.PathLike)
        self.directory = StoragePath.from_location(out)
        self.run = self._read_metadata()
        self._loaded_partitions: dict[str, tuple[Partition, pa.Array]] = {}  # with their image names, by file name
        self._image_resolver: ImageResolver | None = None

    @property
    def finished(self) -> bool:
        """Whether the last job completed. If not, images may be missing."""
        return bool(self.run["finished"])

    def list_partition_names(self) -> list[str]:
        """Return the file names of the partitions, oldest first, without reading a file."""
        return list(filter(PARTITION_NAME.fullmatch, (self.directory / "images").list_children()))

    def list_partitions(self) -> list[Partition]:
        """Return a consistent snapshot of the partitions, oldest first, in which each image occurs once.

        While a job runs, the small partitions are held in memory, so that compaction does not invalidate the snapshot.
        The job can still replace a large partition when it ends; `read_snapshot` handles that.
        """
        for _ in range(MAX_READ_ATTEMPTS):
            # A listing is not atomic: during a merge, it can miss both the inputs and the output.
            run, first_names, names = self._read_metadata(), self.list_partition_names(), self.list_partition_names()
            if not set(first_names) <= set(names) or (run["finished"] and run != self._read_metadata()):
                continue
            try:
                partitions = self._load_partitions(names, is_finished=bool(run["finished"]))
            except TextlocError:
                if not self._is_any_removed(names):
                    raise
            else:
                self.run = run
                return partitions
        raise TextlocError(f"{self.directory} changed during each of {MAX_READ_ATTEMPTS} attempts to list it")

    def read_snapshot[Value](self, function: Callable[[list[Partition]], Value]) -> Value:
        """Return `function(self.list_partitions())`, and repeat the call if it fails because a job removed one."""
        for _ in range(MAX_READ_ATTEMPTS):
            partitions = self.list_partitions()
            try:
                return function(partitions)
            except TextlocError:
                if not self._is_any_removed(partition.name for partition in partitions):
                    raise
        raise TextlocError(f"{self.directory} changed during each of {MAX_READ_ATTEMPTS} attempts to read it")

    def images(self, columns: Columns = None) -> pa.Table:
        """Return `columns` of the table `images`, or all. Read a large result by partition instead."""
        return self._read_table("images", columns)

    def words(self, columns: Columns = None) -> pa.Table:
        """Return `columns` of the table `words`, or all."""
        return self._read_table("words", columns)

    def lines(self, columns: Columns = None) -> pa.Table:
        """Return `columns` of the table `lines`, or all."""
        return self._read_table("lines", columns)

    def skipped(self, columns: Columns = None) -> pa.Table:
        """Return `columns` of the table `skipped`, or all. It is empty for formats 1 and 2."""
        return pa.Table.from_batches(self.iter_skipped(), SKIPPED_SCHEMA).select(columns or SKIPPED_SCHEMA.names)

    def iter_skipped(self) -> Iterator[pa.RecordBatch]:
        """Yield the table `skipped` in batches."""
        for file in self._list_skipped_files():
            try:
                with open_parquet_file(file) as parquet:
                    yield from parquet.iter_batches()
            except CorruptPartitionError:
                if file in self._list_skipped_files():  # otherwise, a running job has replaced it
                    raise

    def count_skipped(self) -> int:
        """Return the number of files and directories that the last listing did not open, also for formats 1 and 2."""
        if self.run.get("summary"):
            return self.run["summary"].get("passed_over", 0)
        return sum(map(len, self.iter_skipped()))

    def get_image_resolver(self) -> "ImageResolver":
        """Return the resolver that maps a value of the column `image` to its file in the job's source."""
        from textloc.io.sources.image_resolver import ImageResolver

        if self._image_resolver is None:
            self._image_resolver = ImageResolver(
                StoragePath.from_location(self.run["root"]), self.run["source"], self.run["image_column"]
            )
        return self._image_resolver

    def read_image(self, name: str) -> bytes:
        """Return the content of the file that has `name` in the column `image`."""
        return self._open_image(name)[:]

    def read_page(self, name: str, page: int = 0, video_start: float | None = None) -> Pixels:
        """Return the RGB pixels, shape (height, width, 3), of a row of `images`. A video frame needs `video_start`."""
        from textloc.io.decoding import open_document

        seconds = None if video_start is None or np.isnan(video_start) else video_start  # pandas has NaN for null
        return open_document(self._open_image(name)).get_page(page, seconds).get_pixels(1)

    def read_images(self, names: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Yield (name, content) for each readable image, in any order. Each archive is scanned once."""
        return self.get_image_resolver().read_images(names)

    def _open_image(self, name: str) -> Content:
        check_type("name", name, str)
        try:
            return self.get_image_resolver().read_image(name)
        except TextlocError as error:
            raise TextlocError(f"cannot read {sanitize_text(name)} from {self.run['source']}: {error}") from None

    def _read_metadata(self) -> Run:
        if (run := read_run(self.directory)) is None:
            raise TextlocError(f"{self.directory} is not a result of textloc: it has no run.json")
        return run

    def _list_skipped_files(self) -> list[StoragePath]:
        directory = self.directory / "skipped"
        return [directory / name for name in directory.list_children() if SKIPPED_FILE_NAME.fullmatch(name)]

    def _is_any_removed(self, names: Iterable[str]) -> bool:
        return not set(names) <= set(self.list_partition_names())

    def _load_partitions(self, names: list[str], *, is_finished: bool) -> list[Partition]:
        """Create the partitions. Until a job finishes, an image's rows supersede any in an older partition."""
        if is_finished or not names:
            self._loaded_partitions = {}
            return [Partition(self.directory, name) for name in names]
        loaded = {name: self._loaded_partitions[name] for name in names if name in self._loaded_partitions}
        self._loaded_partitions = loaded
        for name in set(names) - set(loaded):
            partition = Partition(self.directory, name)
            images = partition.images(["image", "n_words"])
            is_small = compute_fill_ratio(len(images), images["n_words"].to_numpy().sum()) < MIN_FILL_RATIO
            loaded[name] = partition.cache_files() if is_small else partition, images["image"].unique()
        partitions, image_names = zip(*(loaded[name] for name in names), strict=True)
        encoded = pa.chunked_array(image_names).cast(pa.large_string()).dictionary_encode().combine_chunks()
        image_ids, counts = encoded.indices.to_numpy(), np.array([len(chunk) for chunk in image_names])
        last_positions = np.zeros(len(encoded.dictionary), np.int64)
        np.maximum.at(last_positions, image_ids, np.arange(len(image_ids)))
        masks = np.split(last_positions[image_ids] != np.arange(len(image_ids)), counts.cumsum()[:-1])
        return [
            partition._replace(superseded_images=tuple(chunk.filter(mask).to_pylist()))
            for partition, chunk, mask in zip(partitions, image_names, masks, strict=True)
        ]

    def _read_table(self, table: str, columns: Columns) -> pa.Table:
        tables = self.read_snapshot(lambda partitions: [each.read_table(table, columns) for each in partitions])
        tables = tables or [SCHEMAS[table].empty_table().select(columns or SCHEMAS[table].names)]
        return pa.concat_tables(tables, promote_options="permissive")
