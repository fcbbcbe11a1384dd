"""Gives the workers a job's configuration, and starts the local worker processes ahead of the first task."""

import hashlib
import pickle
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial

from textloc.engine import process_pool
from textloc.engine.progress import ProgressReporter
from textloc.engine.worker_context import JobConfig, TaskContext, compute_code_version, prepare_worker
from textloc.errors import TextlocError
from textloc.io.sources.entries import SourceEntry, get_file_suffix
from textloc.io.storage_path import HTTP_STORE, describe_error
from textloc.results.writer import ResultWriter

SENTINEL_COUNT = 8
SLOW_START_SECONDS = 5.0


def create_task_context(
    writer: ResultWriter, config: JobConfig, timeout: float, entries: Sequence[SourceEntry], *, is_local: bool
) -> TaskContext:
    """Write `config` to the staging directory, and return the context that refers to it.

    Args:
        entries: Some of the first entries. Remote workers must see one of their files. The source's directory would
            prove less, because a mount point exists with nothing mounted.
    """
    pickled_config = pickle.dumps(config)
    files = [] if is_local else [entry.file for entry in entries if entry.size is not None]
    context = TaskContext(
        writer.staging_directory,
        timeout,
        sentinel_files=tuple(files[:: len(files) // SENTINEL_COUNT + 1]),
        code_version=None if is_local else compute_code_version(),
        config_hash=hashlib.sha256(pickled_config).hexdigest(),
        uses_http=any(entry.file.store == HTTP_STORE for entry in entries),
    )
    writer.replace_file(context.config_path, pickled_config)
    return context


@contextmanager
def start_processes(
    job_id: str, context: TaskContext, entries: Sequence[SourceEntry], max_count: int
) -> Iterator[list[Future[bytes]]]:
    """Start up to `max_count` local processes, no more than `entries` can occupy. They are terminated on exit."""
    has_many_images = any(entry.is_archive or get_file_suffix(entry.file) == ".pdf" for entry in entries)
    count = max_count if has_many_images else min(max_count, len(entries))
    task = pickle.dumps(partial(prepare_worker, context))
    with ThreadPoolExecutor(count or 1) as threads:
        try:
            yield [threads.submit(process_pool.run_task, job_id, task) for _ in range(count)]
        finally:
            process_pool.release_processes(job_id)


def wait_for_processes(futures: list[Future[bytes]], reporter: ProgressReporter) -> None:
    """Wait for the futures of `start_processes`. Raise a `TextlocError` if a process cannot run the job."""
    if wait(futures, SLOW_START_SECONDS).not_done:
        reporter.print_message("starting the workers; the first run on a machine compiles the kernels")
    for future in futures:
        if isinstance(result := pickle.loads(future.result()), process_pool.TaskFailure):
            raise TextlocError(describe_error(result.error)) from result.error
