"""The interface to Dask: which workers exist, whether they are compatible, and a bounded number of pending tasks.

Every callback runs on the calling thread. Finished Dask tasks, finished I/O tasks and events from other threads all
arrive on the queue of one `distributed.as_completed`.
"""

import itertools
import pickle
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from importlib.util import find_spec
from queue import Empty
from typing import TYPE_CHECKING, Any, NamedTuple

from textloc.engine import process_pool
from textloc.engine.batch_sizing import TASKS_PER_THREAD
from textloc.engine.process_pool import IncompatibleWorkerError, ProcessFailure, TaskFailure
from textloc.engine.retry_policy import WORKER_DIED, RetryPolicy
from textloc.errors import TextlocError
from textloc.io.storage_path import describe_error

if TYPE_CHECKING:
    from distributed import Client

POLL_SECONDS = 0.25
WORKER_REFRESH_SECONDS = 2.0
MAX_REPORTED_WORKERS = 3
# A commit to an object store takes six requests, so several run concurrently.
IO_THREAD_COUNT = 16
_DISCONNECTED = "lost the Dask scheduler, or it cancelled the job: run the same command again to resume"


class Task(NamedTuple):
    """A call to run in a worker process, and its callbacks."""

    task_type: str
    function: Callable[[], Any]
    on_success: Callable[[Any], object]  # receives the return value
    on_failure: Callable[[ProcessFailure], object] | None = None  # by default, the task is retried
    worker: str | None = None  # the preferred worker's address


class DaskExecutor:
    """Runs tasks on a cluster whose workers may join and leave.

    Attributes:
        thread_count: How many tasks the compatible workers can run concurrently.
        pending_count: How many tasks, including I/O tasks, have not had their callback yet.
    """

    def __init__(self, client: "Client", job_id: str, warn: Callable[[str], None] = lambda _: None) -> None:
        from distributed import as_completed

        self._client, self._job_id, self._warn = client, job_id, warn
        self._retry_policy = RetryPolicy()
        self._sequence_numbers = itertools.count()
        self._incompatible_workers: dict[str, str] = {}  # address: cause
        self._tasks: dict[Any, Task] = {}  # by Dask future
        self._completed = as_completed(loop=client.loop, with_results=True, raise_errors=False)
        self._io_threads = ThreadPoolExecutor(IO_THREAD_COUNT)
        self.pending_count = 0
        self._refresh_workers()

    @property
    def max_pending_tasks(self) -> int:
        """Positive even without workers, so that an adaptive cluster sees demand."""
        return TASKS_PER_THREAD * max(self.thread_count, 1)

    def check_workers(self, prepare: Callable[[], None]) -> None:
        """Run `prepare` on each current worker, and raise a `TextlocError` that names those on which it fails."""
        specs = self._call_client(self._client.run, find_spec, "textloc", on_error="ignore")
        self._incompatible_workers |= {worker: "does not have textloc" for worker, spec in specs.items() if not spec}
        for worker in [] if self._incompatible_workers else self._workers:
            self.submit_task(Task("check", prepare, lambda _: None, lambda _: None, worker=worker))
        while self.pending_count:
            self.process_event()
        if self._incompatible_workers:
            raise self._create_incompatibility_error()

    def submit_task(self, task: Task) -> None:
        """Submit a task. Batches run in submission order, after the rarer tasks that precede or follow them."""
        sequence_number, payload = next(self._sequence_numbers), pickle.dumps(task.function)
        workers = [task.worker] if task.worker else self._workers if self._incompatible_workers else None
        if task.task_type == "map" and self.thread_count:  # may be large, and a scheduler retains recent messages
            with suppress(OSError, CancelledError):  # a worker has left
                payload = self._client.scatter(payload, hash=False)
        future = self._call_client(
            self._client.submit,
            process_pool.run_on_worker,
            self._job_id,
            payload,
            key=(f"textloc-{task.task_type}-{self._job_id.removeprefix('run-')}", sequence_number),
            priority=-sequence_number if task.task_type in ("annotate", "map") else 1,
            workers=workers or None,
            allow_other_workers=bool(workers),  # they may leave
        )
        self._tasks[future] = task
        self._completed.add(future)
        self.pending_count += 1

    def submit_io_task[Value](self, function: Callable[[], Value], on_success: Callable[[Value], object]) -> None:
        """Run a blocking call on an I/O thread of this process. `process_event` raises its exception, if any."""

        def handle_completion() -> None:
            self.pending_count -= 1
            on_success(future.result())

        self.pending_count += 1
        future = self._io_threads.submit(function)
        future.add_done_callback(lambda _: self.post_event(handle_completion))

    def post_event(self, callback: Callable[[], object]) -> None:
        """From any thread: schedule a call by `process_event`."""
        self._completed.queue.put((None, callback))

    def process_event(self) -> None:
        """Run the next callback, waiting up to `POLL_SECONDS` for one."""
        with suppress(Empty):
            future, payload = self._completed.queue.get(timeout=POLL_SECONDS)
            (payload if future is None else partial(self._handle_completion, future, payload))()
        if time.monotonic() - self._refresh_time > WORKER_REFRESH_SECONDS:
            self._refresh_workers()

    def close(self) -> None:
        """Stop everything that the job runs, here and on the cluster."""
        with suppress(Exception):  # the cluster may have stopped
            if self._client.status == "running":
                self._client.cancel(list(self._tasks))
                self._client.run(process_pool.release_processes, self._job_id, on_error="ignore")
        self._io_threads.shutdown(cancel_futures=True)

    def _handle_completion(self, future: Any, response: Any) -> None:
        task = self._tasks.pop(future)
        future.release()
        self.pending_count -= 1
        worker, result = self._parse_response(task, response)
        if isinstance(result, TaskFailure):
            self._handle_task_error(task, worker, result.error)
        elif not isinstance(result, ProcessFailure):
            task.on_success(result)
        elif task.on_failure is not None:
            task.on_failure(result)
        else:
            self._retry_policy.record_attempt(task.function, result)
            self.submit_task(task)

    def _parse_response(self, task: Task, response: Any) -> tuple[str, Any]:
        """Return the worker's address, and the task's return value, `TaskFailure` or `ProcessFailure`."""
        from distributed import KilledWorker

        match response:
            case (str(worker), bytes(result)):
                return worker, pickle.loads(result)
            case (_, KilledWorker(), _):
                return "", WORKER_DIED
            case CancelledError() if task.task_type == "map" and self._client.status == "running":
                return "", WORKER_DIED  # the worker that held the scattered input
            case (_, error, _) if self._client.status == "running":
                raise TextlocError(
                    f"the cluster could not run a task ({describe_error(error)}): "
                    "the scheduler and workers all need textloc"
                )
        raise TextlocError(_DISCONNECTED)

    def _handle_task_error(self, task: Task, worker: str, error: BaseException) -> None:
        """Exclude an incompatible worker. If it joined during the job, resubmit its task."""
        is_incompatible = isinstance(error, IncompatibleWorkerError)
        if not is_incompatible and task.task_type != "check":
            raise TextlocError(describe_error(error)) from error
        is_first_error = worker not in self._incompatible_workers
        cause = str(error) if is_incompatible else f"has a textloc that cannot run this job: {describe_error(error)}"
        self._incompatible_workers[worker] = cause
        if task.task_type == "check":
            return
        self._refresh_workers()
        if not self.thread_count:
            raise self._create_incompatibility_error()
        if is_first_error:
            self._warn(f"continuing without worker {worker}, which {cause}")
        self.submit_task(task)

    def _refresh_workers(self) -> None:
        thread_counts = self._call_client(self._client.nthreads)
        self._workers = [worker for worker in thread_counts if worker not in self._incompatible_workers]
        self.thread_count: int = sum(map(thread_counts.get, self._workers))
        self._refresh_time = time.monotonic()

    def _call_client(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            if self._client.status == "running":
                return method(*arguments, **options)
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError):
                raise
        raise TextlocError(_DISCONNECTED)

    def _create_incompatibility_error(self) -> TextlocError:
        causes = [f"worker {worker} {cause}" for worker, cause in sorted(self._incompatible_workers.items())]
        omitted_count = len(causes) - MAX_REPORTED_WORKERS
        return TextlocError(
            "; ".join(causes[:MAX_REPORTED_WORKERS] + [f"and {omitted_count} more"] * (omitted_count > 0))
        )


def map_bounded[Item, Value](
    client: "Client", function: Callable[[Item], Value], items: Iterable[Item]
) -> Iterator[Value]:
    """Yield `function(item)` for each item, in order, computed in worker processes.

    Args:
        client: The cluster.
        function: Must be picklable.
        items: Consumed lazily: only `TASKS_PER_THREAD` items for each worker thread are held at a time.
    """
    slots: deque[list[Value]] = deque()  # each receives the result of one task

    def pop_results(max_remaining: int) -> Iterator[Value]:
        while len(slots) > max_remaining:
            while not slots[0]:
                executor.process_event()
            yield slots.popleft()[0]

    with closing(DaskExecutor(client, f"run-{secrets.token_hex(8)}")) as executor:
        for item in items:
            slots.append([])
            executor.submit_task(Task("map", partial(function, item), slots[-1].append))
            yield from pop_results(executor.max_pending_tasks)
        yield from pop_results(0)
