"""The state that a worker process loads once for a job, and the checks that it can run that job."""

import hashlib
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from importlib.abc import MetaPathFinder
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

import textloc
from textloc.core.words import Words
from textloc.engine.process_pool import RESTART_STEP, IncompatibleWorkerError, begin_step, send_heartbeat
from textloc.engine.work_items import CONTAINER_TAG, VIDEO_TAG
from textloc.io.sources.column_selection import ColumnSelection
from textloc.io.sources.prefetching import Prefetcher
from textloc.io.storage_path import StoragePath, describe_error
from textloc.io.transfer_watchdog import DEFAULT_TIMEOUT_SECONDS, TransferWatchdog
from textloc.picture import Picture
from textloc.pipeline import Pipeline
from textloc.results.run_metadata import list_changed_weights
from textloc.results.schemas import build_images_schema

# A process that uses more CPU time than this to start has compiled kernels.
MIN_COMPILATION_SECONDS = 3.0


class JobConfig(NamedTuple):
    """The settings of a job. Workers read it from a file, because it may hold a long lexicon."""

    pipeline: Pipeline
    weight_hashes: dict[str, str]
    selection: ColumnSelection
    run_id: int
    gps: bool
    frame_interval: float  # seconds

    @property
    def container_tag(self) -> str:
        """Differs with --video, which turns an animation from a container of skipped frames into a video."""
        return CONTAINER_TAG + "+video" * self.selection.video

    @property
    def video_tag(self) -> str:
        return f"{VIDEO_TAG}/{self.frame_interval}"


class TaskContext(NamedTuple):
    """The first argument of every task."""

    staging_directory: StoragePath
    timeout: float  # seconds for each image or page
    sentinel_files: tuple[StoragePath, ...]  # files of the source; if there are any, a worker must see one
    code_version: str | None  # the required `compute_code_version()`; None on a local cluster
    config_hash: str = ""  # the SHA-256 of the pickled `JobConfig`
    uses_http: bool = False  # whether the first entries are HTTP URLs

    @property
    def config_path(self) -> StoragePath:
        return self.staging_directory / "config.pickle"

    @property
    def output_directory(self) -> StoragePath:
        return self.staging_directory.parent.parent


class WorkerContext(NamedTuple):
    """The objects that a worker process reuses in every task of a job."""

    config: JobConfig
    images_schema: pa.Schema
    process_image: Callable[[Picture], Words]
    prefetcher: Prefetcher


def prepare_worker(context: TaskContext) -> None:
    """Load the models and compile missing kernels. Raise `IncompatibleWorkerError` if the job cannot run here."""
    get_worker_context(context)
    if time.process_time() > MIN_COMPILATION_SECONDS:
        begin_step(RESTART_STEP)  # the compiler retains 40 MB; the next process loads the kernels from the cache


@cache
def compute_code_version() -> str:
    """Return textloc's version and a hash of its code: two installs from a repository may share a version."""
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(textloc.__file__).parent.rglob("*.py")))))
    return f"{textloc.__version__} ({digest.hexdigest()[:8]})"


@cache
def get_worker_context(context: TaskContext) -> WorkerContext:
    """Return this process's context, loading it on first use. Raises `IncompatibleWorkerError`."""
    if context.code_version is not None and context.code_version != compute_code_version():
        raise IncompatibleWorkerError(f"has textloc {compute_code_version()}, and the job has {context.code_version}")
    # Arrow probes for pandas, and Numba for SciPy's BLAS, once each. Blocking those imports saves 0.3 s and 60 MB.
    with _block_import("pandas"):
        pa.array([])
    with _report_incompatibility(f"cannot read and write {context.output_directory}"):
        pickled_config = context.config_path.read_bytes()
        (context.staging_directory / "probe").write_bytes(b"")
    if context.sentinel_files and not any(map(_is_visible, context.sentinel_files)):
        raise IncompatibleWorkerError(f"cannot see the source: it has no {context.sentinel_files[0]}")
    # Unpickling runs code, and other users may be able to write to the staging directory.
    if hashlib.sha256(pickled_config).hexdigest() != context.config_hash:
        raise IncompatibleWorkerError(f"read a modified job configuration from {context.config_path}")

    import_module("textloc.io.decoding")  # so that the import is not timed as part of the first image
    TransferWatchdog.timeout_seconds = max(context.timeout, DEFAULT_TIMEOUT_SECONDS)
    if context.uses_http:
        import_module("textloc.io.http_filesystem")
    with _report_incompatibility("cannot load the models"):
        config: JobConfig = pickle.loads(pickled_config)  # may import a custom method, which may need SciPy
        if not (changed := list_changed_weights(config.weight_hashes, config.pipeline.compute_weight_hashes())):
            with _block_import("scipy.linalg"):
                config.pipeline.warm_up()
    if changed:
        raise IncompatibleWorkerError(f"has other weights than the job ({', '.join(changed)})")
    schema = build_images_schema(config.selection.passthrough_schema)
    return WorkerContext(config, schema, config.pipeline.load(), Prefetcher(send_heartbeat, config.selection))


def _is_visible(file: StoragePath) -> bool:
    with suppress(Exception):  # such as missing credentials
        return file.fs.exists(file.path)
    return False


@contextmanager
def _report_incompatibility(message: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise IncompatibleWorkerError(f"{message}: {describe_error(error)}") from None


@contextmanager
def _block_import(module_name: str) -> Iterator[None]:
    """Make the import of a module fail, unless it is already imported."""

    class ImportBlocker(MetaPathFinder):  # None in `sys.modules` would not do: Cython code would import that None
        def find_spec(self, name: str, *_: object, **__: object) -> None:
            if name == module_name:
                raise ModuleNotFoundError(name)

    sys.meta_path.insert(0, blocker := ImportBlocker())
    try:
        yield
    finally:
        sys.meta_path.remove(blocker)
