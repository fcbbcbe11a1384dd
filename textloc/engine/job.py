"""`annotate`: from a source and settings to a finished result."""

import copy
import math
import os
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from textloc.engine.archive_cache import ArchiveCache
from textloc.engine.cluster import get_local_worker_count, open_client
from textloc.engine.committer import Committer
from textloc.engine.driver import Driver
from textloc.engine.executor import DaskExecutor
from textloc.engine.job_state import JobState
from textloc.engine.planner import JobPlanner
from textloc.engine.progress import ProgressReporter
from textloc.engine.reconciliation import Reconciler
from textloc.engine.skipped_table import SkippedTable
from textloc.engine.source_validation import SourceValidator
from textloc.engine.startup import create_task_context, start_processes, wait_for_processes
from textloc.engine.summary import Summary, escape_control_characters
from textloc.engine.work_queue import WorkQueue
from textloc.engine.worker_context import JobConfig, compute_code_version, prepare_worker
from textloc.errors import TextlocError
from textloc.io.sources.column_selection import MissingColumnError
from textloc.io.sources.entries import ListingItem, SourceEntry
from textloc.io.sources.listing import Source
from textloc.io.storage_path import StoragePath, describe_error
from textloc.pipeline import Pipeline
from textloc.results.run_metadata import (
    IncompatibleResultError,
    Run,
    RunMetadata,
    create_placeholder_metadata,
    create_run_entry,
    read_run,
)
from textloc.results.schemas import RESULT_TABLES, build_images_schema
from textloc.results.writer import ResultWriter
from textloc.settings import Location
from textloc.validation import check_argument_types

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    from distributed import Client

DEFAULT_TIMEOUT = 120.0
DEFAULT_FRAME_INTERVAL = 1.0
# This many items are listed before anything is started or written.
INITIAL_ITEM_COUNT = 256
MAX_REPORTED_REASONS = 5


@check_argument_types
def annotate(
    source: "Location | Iterable[Location] | pd.DataFrame | dd.DataFrame",
    out: Location,
    client: "Client | None" = None,
    *,
    pipeline: Pipeline | None = None,
    keep: str | Iterable[str] = (),
    image_column: str | None = None,
    gps: bool = False,
    video: bool = False,
    frame_interval: float | None = None,
    workers: int | None = None,
    scheduler: Location | None = None,
    refresh: bool = False,
    overwrite: bool = False,
    prune: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    progress: bool = True,
    **options: Any,
) -> Summary:
    """Detect and recognize the words in a collection, and write the tables `words`, `lines`, `images` and `skipped`.

    A repeated call processes only the images that are new, changed or failed. It reuses the result's `keep`,
    `image_column`, `video` and `frame_interval`, unless `overwrite` is set.

    Args:
        source: A directory, glob, image, PDF, archive (tar, zip, Parquet) or manifest, by path or URL. A list of
            paths, or a pandas or Dask DataFrame, is a manifest whose relative paths start at the working directory.
        out: The output directory: a local path or an fsspec URL.
        client: The cluster to run on. By default, a local one is started.
        pipeline: Processes each image. By default, it is created from `options`.
        keep: Columns of the manifest, the Parquet rows or the WebDataset samples' JSON to copy into `images`.
        image_column: The column with the images or their paths, if its name is not a conventional one.
        gps: Whether to record each photo's EXIF location.
        video: Whether to annotate videos and animations. This needs the extra `video`.
        frame_interval: The seconds between sampled video frames. Defaults to 1.
        workers: The size of the local cluster. Defaults to the number of cores.
        scheduler: The address of a running cluster, instead of `client`.
        refresh: Whether to annotate again the images whose rows come from other weights or another release.
        overwrite: Whether to replace the result, image by image, whatever made it. An interrupted overwrite resumes.
        prune: Whether to drop the rows of images that were deleted from the source.
        timeout: The seconds after which an image or page gets an `error` row.
        progress: Whether to show progress on standard error.
        **options: Those of `detect`, such as `method` and `min_score`.

    Returns:
        The counts of this run. An unreadable image is counted there and gets an `error` row; it does not raise.

    Raises:
        TextlocError: The job cannot start or finish. The rows committed until then remain.

    Example:
        >>> textloc.annotate("photos", "result")  # doctest: +SKIP
        >>> pd.read_parquet("result/words")  # doctest: +SKIP
    """
    start_time = time.monotonic()
    if not timeout > 0:
        raise TextlocError(f"the timeout must be a positive number of seconds, not {timeout:g}")
    if not os.fspath(out):
        raise TextlocError("the name of the output directory is empty")
    local_worker_count = get_local_worker_count(client, scheduler, workers)
    if pipeline and options:
        raise TextlocError(f"give a pipeline or its options ({', '.join(options)}), not both")
    pipeline = pipeline or Pipeline(**options)
    output_directory = StoragePath.from_location(out)
    stored_options = (None if overwrite else read_run(output_directory)) or {}
    video_options = _resolve_video_options(stored_options, video, frame_interval)
    image_source = _open_source(
        source, output_directory, stored_options, keep, image_column, video=video_options["video"], timeout=timeout
    )
    selection = image_source.selection
    initial_entries, listing = _start_listing(image_source, output_directory)
    run = create_run_entry(pipeline.to_json(), pipeline.compute_weight_hashes(), compute_code_version())
    source_metadata = {
        "source": image_source.label,
        "root": str(image_source.root),
        "image_column": selection.image_column,
        "keep": selection.passthrough_schema.names,
        "gps": gps,
        **video_options,
    }

    with ExitStack() as stack:
        stack.enter_context(_translate_errors(output_directory))
        if not local_worker_count:  # report a wrong address before anything is written
            client = stack.enter_context(open_client(client, scheduler))
        writer = stack.enter_context(closing(ResultWriter(output_directory)))
        previous = _read_previous_metadata(writer)
        metadata = RunMetadata(previous, run, source_metadata, overwrite=overwrite, refresh=refresh)
        config = JobConfig(pipeline, run["models"], selection, metadata.run_id, gps, video_options["frame_interval"])
        context = create_task_context(writer, config, timeout, initial_entries, is_local=bool(local_worker_count))
        reporter = stack.enter_context(closing(ProgressReporter(enabled=progress)))
        # The local processes load the models while this process reads the result and imports Dask.
        startups = stack.enter_context(start_processes(writer.job_id, context, initial_entries, local_worker_count))
        planner = _create_planner(stack.enter_context(closing(sqlite3.connect(""))), writer, config, metadata)
        for partition in planner.state.corrupt_partitions:
            reporter.print_message(f"{partition.name} is damaged: its images are annotated again")
        client = client or stack.enter_context(open_client(workers=local_worker_count))
        wait_for_processes(startups, reporter)
        executor = stack.enter_context(closing(DaskExecutor(client, writer.job_id, reporter.print_message)))
        if not local_worker_count:
            executor.check_workers(partial(prepare_worker, context))

        committer = Committer(executor, context, writer, planner, metadata.to_started_json())
        driver = stack.enter_context(closing(Driver(executor, context, planner, committer, reporter)))
        driver.start_listing(listing, image_source)
        state, summary = planner.state, planner.summary
        if previous and state.good_count and not overwrite:
            driver.validate_source(SourceValidator(state, previous, source_metadata, prune=prune))
        driver.annotate_images()
        summary.reasons = dict(planner.skipped_table.log.counts)
        summary.passed_over = sum(summary.reasons.values())
        # If nothing could be read, the source is more likely unmounted than empty.
        if not summary.reached_source and (state.good_count or not summary.failed):
            cause = summary.first_out_of_reach or summary.first_error
            raise _create_no_images_error(image_source, summary.reasons, cause, has_rows=bool(writer.partitions))
        reconciler = Reconciler(state, committer.list_new_partitions()) if state.fill_ratios else None
        if reconciler:
            reconciler.reconcile_records(summary, metadata.older_run_ids, prune=prune or overwrite)
        driver.finish_result(reconciler)
        summary.seconds = round(time.monotonic() - start_time, 3)
        writer.write_metadata(metadata.to_finished_json(asdict(summary)))
    return summary


def _resolve_video_options(stored_options: Run, video: bool, frame_interval: float | None) -> Run:
    """Return the keys `video` and `frame_interval` of run.json."""
    video = bool(video or stored_options.get("video"))
    if frame_interval is not None and not video:
        raise TextlocError("--frame-interval has no effect without --video")
    if frame_interval is not None and not 0 < frame_interval < math.inf:
        raise TextlocError(f"the frame interval must be a positive number of seconds, not {frame_interval:g}")
    if video and find_spec("av") is None:
        raise TextlocError('--video needs PyAV: pip install "textloc[video]"')
    frame_interval = frame_interval or stored_options.get("frame_interval") or DEFAULT_FRAME_INTERVAL
    return {"video": video, "frame_interval": float(frame_interval)}


def _open_source(
    source: Any,
    output_directory: StoragePath,
    stored_options: Run,
    keep: str | Iterable[str],
    image_column: str | None,
    **options: Any,
) -> Source:
    """Open the source with the requested columns and those that the result already uses."""
    stored_columns, stored_image_column = stored_options.get("keep", []), stored_options.get("image_column")
    requested_columns = map(str.strip, keep.split(",")) if isinstance(keep, str) else keep
    columns = list(dict.fromkeys([*stored_columns, *filter(None, requested_columns)]))
    try:
        image_source = Source.from_location(source, columns, image_column or stored_image_column, **options)
    except MissingColumnError as error:
        if error.column not in (*stored_columns, stored_image_column):
            raise
        raise TextlocError(f"{error}. The result in {output_directory} uses that column, until --overwrite") from None
    paths = {str(path) if path.store else os.path.realpath(path.path) for path in (image_source.root, output_directory)}
    if image_source.source_type in ("directory", "glob") and len(paths) == 1:
        example = output_directory / "text"
        raise TextlocError(f"{output_directory} is the source: choose another output directory, such as {example}")
    return image_source


def _start_listing(source: Source, output_directory: StoragePath) -> tuple[list[SourceEntry], Iterator[ListingItem]]:
    """Return some of the first entries, and the whole listing. Raise if the source has no image or archive."""
    excluded_directories = [output_directory, *(output_directory / table for table in RESULT_TABLES)]
    listing = source.list_entries(excluded_directories)
    initial_items = list(islice(listing, INITIAL_ITEM_COUNT))
    if entries := [item for item in initial_items if isinstance(item, SourceEntry)]:
        return entries, chain(initial_items, listing)
    # Any number of skipped files may come first. A second listing looks past them without holding them.
    reasons: Counter[str] = Counter()
    is_complete = len(initial_items) < INITIAL_ITEM_COUNT
    for item in initial_items if is_complete else copy.copy(source).list_entries(excluded_directories):
        if isinstance(item, SourceEntry):
            return [item], chain(initial_items, listing)
        reasons[item.reason] += 1
    raise _create_no_images_error(source, reasons)


def _create_no_images_error(
    source: Source, reasons: Mapping[str, int], cause: str | None = None, *, has_rows: bool = False
) -> TextlocError:
    skipped = ", ".join(f"{count:,} {reason}" for reason, count in Counter(reasons).most_common(MAX_REPORTED_REASONS))
    details = f" could be read ({cause})" if cause else f" (skipped: {skipped})" if skipped else ""
    message = f"no images in {source.label}{details}" + "; the result is unchanged" * has_rows
    return TextlocError(escape_control_characters(message))


def _read_previous_metadata(writer: ResultWriter) -> Run | None:
    """Return the metadata of the existing rows, or None if there are none."""
    if not writer.partitions:
        return None
    run_ids = (run for partition in writer.partitions for run in partition.images(["run"])["run"].unique().to_pylist())
    return writer.previous_metadata or create_placeholder_metadata(max(run_ids) + 1)


def _create_planner(
    database: sqlite3.Connection, writer: ResultWriter, config: JobConfig, metadata: RunMetadata
) -> JobPlanner:
    schema = build_images_schema(config.selection.passthrough_schema)
    valid_tags = "", config.container_tag, config.video_tag
    return JobPlanner(
        JobState(database, writer.partitions, schema, metadata.valid_run_ids, valid_tags),
        WorkQueue(database),
        ArchiveCache(writer.work_directory / "archives.json"),
        SkippedTable(writer),
        config.selection,
        force_read=config.gps and not metadata.to_started_json()["gps"],
    )


@contextmanager
def _translate_errors(output_directory: StoragePath) -> Iterator[None]:
    try:
        yield
    except IncompatibleResultError as error:
        advice = "Choose another output directory, or replace that result with --overwrite"
        raise TextlocError(escape_control_characters(f"{output_directory} holds {error}. {advice}")) from None
    except sqlite3.OperationalError as error:
        raise TextlocError(f"cannot write the job's temporary files (see TMPDIR): {describe_error(error)}") from error
