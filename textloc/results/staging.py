"""Writes staged partitions on workers. They are invisible to readers until the driver commits them."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from operator import or_
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from textloc.errors import TextlocError
from textloc.io.storage_path import StoragePath, describe_error
from textloc.results.partitions import Partition, compute_membership_mask
from textloc.results.schemas import SCHEMAS, conform_table
from textloc.results.table_conversion import Tables

# A partition is full at either size: about 20 MB on disk, which any worker can sort in memory.
MAX_PARTITION_IMAGES = 100_000
MAX_PARTITION_WORDS = 400_000
# Compaction merges the partitions below this fill ratio.
MIN_FILL_RATIO = 0.5
ROW_GROUP_ROWS = 131_072


class StagedPartition(NamedTuple):
    """A partition in a job's staging directory.

    Every attempt uses a new name, so that a task that runs twice cannot write to a file that is being committed.
    """

    partition: Partition
    fill_ratio: float


def compute_fill_ratio(image_count: int, word_count: int) -> float:
    """Return the size of a partition with these row counts, as a fraction of a full partition."""
    return max(image_count / MAX_PARTITION_IMAGES, word_count / MAX_PARTITION_WORDS)


@contextmanager
def translate_write_errors(directory: StoragePath) -> Iterator[None]:
    try:
        yield
    except TextlocError:
        raise
    except Exception as error:  # each storage backend has its own exception types
        raise TextlocError(f"cannot write to {directory}: {describe_error(error)}") from None


def stage_tables(staging_directory: StoragePath, tables: Tables) -> StagedPartition | None:
    """Write `tables` as a staged partition. Return None if they have no rows."""
    if not len(tables["images"]):
        return None
    partition = Partition(staging_directory, f"{secrets.token_hex(4)}.parquet")
    for name, table in tables.items():
        _write_parquet(partition.get_path(name), table.schema, [table])
    return StagedPartition(partition, compute_fill_ratio(len(tables["images"]), len(tables["words"])))


def merge_partitions(
    staging_directory: StoragePath,
    partitions: Sequence[Partition],
    schema: pa.Schema,
    toggled_images: Collection[str] = (),
) -> StagedPartition | None:
    """Stage one partition with the rows of several, sorted by image. Return None if no row remains.

    Partitions are read in the current format, so this also migrates them.

    Args:
        staging_directory: The job's staging directory.
        partitions: The inputs.
        schema: The schema of `images`.
        toggled_images: The images whose value of `gone` is to be inverted.
    """
    try:
        images = pa.concat_tables(conform_table(partition.images(), schema) for partition in partitions)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise TextlocError(
            f"a kept column has a type that its older values lack ({error}): "
            "give it the type that it had, or drop the images that have gone with --prune"
        ) from None
    if not len(images):
        return None
    gone = images["gone"].to_numpy() ^ compute_membership_mask(images["image"], toggled_images)
    images = images.set_column(schema.get_field_index("gone"), "gone", pa.array(gone))
    merged = Partition(staging_directory, f"{secrets.token_hex(4)}.parquet")
    for name in SCHEMAS:
        table = images if name == "images" else pa.concat_tables(partition.read_table(name) for partition in partitions)
        _write_parquet(merged.get_path(name), table.schema, _iterate_sorted_groups(table))
    return StagedPartition(merged, compute_fill_ratio(len(images), int(images["n_words"].to_numpy().sum())))


def copy_rows(partition: Partition, copies: Sequence[tuple[str, dict[str, Any]]], schema: pa.Schema) -> Tables:
    """Return copies of some images' rows. Each of `copies` is an image and new values for columns of `images`."""
    tables = {}
    for name, table in _read_all_tables(partition).items():
        table = table.filter(compute_membership_mask(table["image"], [image for image, _ in copies]))
        rows = defaultdict(list)
        for row, image in enumerate(table["image"].to_pylist()):
            rows[image].append(row)
        table = table.take(pa.array([row for image, _ in copies for row in rows[image]], pa.int64()))
        changes = [values for image, values in copies for _ in rows[image]]
        if name == "images":
            tables[name] = pa.Table.from_pylist(list(map(or_, table.to_pylist(), changes)), schema)
        else:
            tables[name] = table.set_column(0, "image", pa.array([row["image"] for row in changes], pa.string()))
    return tables


@lru_cache(maxsize=1)
def _read_all_tables(partition: Partition) -> Tables:
    """Cached because the listing order is stable, so consecutive batches usually copy from the same partition."""
    return {table: partition.read_table(table) for table in SCHEMAS}


def _iterate_sorted_groups(table: pa.Table) -> Iterable[pa.Table]:
    order = pc.sort_indices(table, [("image", "ascending"), ("page", "ascending")])  # stable: words keep their order
    for start in range(0, len(table), ROW_GROUP_ROWS):
        yield table.take(order[start : start + ROW_GROUP_ROWS])


def _write_parquet(file: StoragePath, schema: pa.Schema, groups: Iterable[pa.Table]) -> None:
    buffer = pa.BufferOutputStream()
    with pq.ParquetWriter(buffer, schema, compression="zstd") as writer:
        for group in groups:
            writer.write_table(group)
    with translate_write_errors(file.parent):
        file.write_bytes(buffer.getvalue().to_pybytes())
