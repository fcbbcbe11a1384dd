"""Runs each task in a worker process, which the Dask worker's thread monitors.

A decoder that crashes or hangs then terminates one process, not a Dask worker with all its tasks, and the monitor knows
which step was running. Each thread of a Dask worker also gets a core of its own. A process runs many tasks, and exits
with its job, with its parent, or after `IDLE_TIMEOUT`.

Pools built on `multiprocessing` do not fit: they import the caller's `__main__` again, cannot start in the daemonic
process of a Dask worker, and time a whole task instead of each step.

A Dask worker or scheduler imports only this module of textloc, so it uses only the standard library.
"""

import mmap
import os
import pickle
import signal
import struct
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from textloc.errors import TextlocError

IDLE_TIMEOUT = 60
POLL_SECONDS = 0.25
NO_STEP = -1
# The last step of a task whose process must be replaced by a new one.
RESTART_STEP = -2

# Shared between a process and its monitor: a heartbeat counter, the current step, and that step's timeout.
_STATE = struct.Struct("qqd")
_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"),
    # One heap, which reuses the memory of an ordinary image and returns that of a large one. With the trim threshold
    # that Dask's nanny sets, every image would page-fault its memory in again.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(8 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(24 << 20),
}
_BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import _serve_tasks; _serve_tasks()"


class ProcessFailure(NamedTuple):
    """The result of a task whose process crashed or timed out."""

    step: int  # the last one passed to `begin_step`
    cause: str
    timed_out: bool = False


class TaskFailure(NamedTuple):
    """The result of a task that raised. It is returned, because Dask logs a raised exception with its arguments."""

    error: BaseException


class IncompatibleWorkerError(TextlocError):
    """A worker cannot run this job. The message is a predicate, to follow the worker's address."""


def run_task(job_id: str, task: bytes) -> bytes:
    """Run a task in a process that belongs to one job, so that nothing loaded for another job is reused.

    Args:
        job_id: Selects the processes that may be reused.
        task: A pickled callable without parameters. Dask passes bytes on without importing anything.

    Returns:
        The pickled return value, `TaskFailure` or `ProcessFailure`.
    """
    with _lock:
        if job_id in _released_jobs:
            return pickle.dumps(ProcessFailure(NO_STEP, "was stopped"))
        _workers.difference_update([worker for worker in _workers if worker.process.returncode is not None])
        idle_workers = (worker for worker in _workers if worker.is_idle and worker.job_id == job_id)
        _workers.add(worker := next(idle_workers, None) or _WorkerProcess(job_id))
        worker.is_idle = False
    result = worker.run_task(task)
    if isinstance(result, ProcessFailure) or worker.step == RESTART_STEP:
        worker.process.kill()
    else:
        worker.is_idle = True
    return result if isinstance(result, bytes) else pickle.dumps(result)


def run_on_worker(job_id: str, task: bytes) -> tuple[str, bytes]:
    """Return the address of this Dask worker and the result of `run_task`."""
    from distributed import get_worker

    return get_worker().address, run_task(job_id, task)


def release_processes(job_id: str) -> None:
    """Terminate the idle and busy processes of a job, and start no more for it."""
    with _lock:
        _released_jobs.add(job_id)
        for worker in _workers:
            if worker.job_id == job_id:
                worker.process.kill()


def begin_step(step: int, timeout: float = 0) -> None:
    """In a task: publish the current step and its timeout in seconds (0 for none). This takes a microsecond."""
    _STATE.pack_into(_state, 0, _STATE.unpack_from(_state)[0] + 1, step, timeout)


def send_heartbeat() -> None:
    """In a task, on any thread: restart the timeout of a step that is slow but making progress."""
    struct.pack_into("q", _state, 0, _STATE.unpack_from(_state)[0] + 1)


class _WorkerProcess:
    def __init__(self, job_id: str) -> None:
        self.job_id = job_id
        self.is_idle = False
        self._connection, child_connection = Pipe()
        with child_connection, tempfile.TemporaryFile(buffering=0) as state_file:
            state_file.write(bytes(_STATE.size))
            self._state = mmap.mmap(state_file.fileno(), _STATE.size)
            descriptors = (child_connection.fileno(), state_file.fileno())
            self.process = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, *map(str, descriptors), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=descriptors,
                env=os.environ | _ENVIRONMENT,
                process_group=0,  # only the driver receives Ctrl-C
            )
        # A killed process that is blocked in the kernel, as on an unresponsive mount, may take long to exit.
        threading.Thread(target=self.process.wait, daemon=True).start()

    @property
    def step(self) -> int:
        return _STATE.unpack_from(self._state)[1]

    def run_task(self, task: bytes) -> bytes | ProcessFailure:
        _STATE.pack_into(self._state, 0, 0, NO_STEP, 0)
        last_heartbeat, elapsed = 0, 0.0
        try:
            self._connection.send_bytes(task)
            while not self._connection.poll(POLL_SECONDS):
                heartbeat, step, timeout = _STATE.unpack_from(self._state)
                # Counting polls instead of reading a clock excludes the time that the machine was suspended.
                last_heartbeat, elapsed = heartbeat, elapsed + POLL_SECONDS if heartbeat == last_heartbeat else 0
                if 0 < timeout <= elapsed:
                    return ProcessFailure(step, f"timed out after {timeout:g} s", timed_out=True)
            return self._connection.recv_bytes()
        except EOFError, OSError:
            status = self.process.wait()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return ProcessFailure(self.step, f"crashed ({cause})")


_lock = threading.Lock()
_workers: set[_WorkerProcess] = set()
_released_jobs: set[str] = set()
_state: bytearray | mmap.mmap = bytearray(_STATE.size)  # in a worker process, the memory that its monitor reads


def _serve_tasks() -> None:
    """The main loop of a worker process."""
    global _state
    connection = Connection(int(sys.argv[1]))
    _state = mmap.mmap(int(sys.argv[2]), _STATE.size)
    tasks: SimpleQueue[bytes] = SimpleQueue()

    def run_until_disconnected(action: Callable[[], Any]) -> None:
        try:
            while True:
                action()
        except EOFError, OSError, Empty:
            os._exit(0)  # the parent has exited, perhaps during a task, or has sent no task for long

    threading.Thread(
        target=run_until_disconnected, args=[lambda: tasks.put(connection.recv_bytes())], daemon=True
    ).start()
    run_until_disconnected(lambda: connection.send_bytes(_execute_task(tasks.get(timeout=IDLE_TIMEOUT))))


def _execute_task(task: bytes) -> bytes:
    try:
        return pickle.dumps(pickle.loads(task)())
    except TextlocError as error:
        return pickle.dumps(TaskFailure(error))
    except Exception as error:  # not every exception can be pickled
        substitute = RuntimeError(f"{type(error).__name__}: {error}")
        substitute.add_note(traceback.format_exc())
        return pickle.dumps(TaskFailure(substitute))
