"""Provides a Dask client: the caller's, one connected to a scheduler, or one for a new local cluster."""

import asyncio
import json
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from textloc.errors import TextlocError
from textloc.io.urls import sanitize_text
from textloc.settings import Location

if TYPE_CHECKING:
    from distributed import Client

CONNECT_TIMEOUT = 10
ANY_LOOPBACK_PORT = "127.0.0.1:0"
_LOCAL_CLUSTER_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.low-level-log-length": 0,  # otherwise the last thousand batches stay in memory
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.scheduler.worker-ttl": None,  # the job continues after the machine was suspended
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


def get_local_worker_count(client: "Client | None", scheduler: Location | None, workers: int | None) -> int:
    """Validate the arguments of `open_client`. Return the local cluster's size, or 0 for an existing cluster."""
    if sum(choice is not None for choice in (client, scheduler, workers)) > 1:
        raise TextlocError("give a number of workers or a cluster (a scheduler's address or a client), not both")
    if client is not None or scheduler is not None:
        return 0
    if workers is not None and workers < 1:
        raise TextlocError(f"the number of workers must be at least 1, not {workers}")
    from dask.system import CPU_COUNT  # respects CPU affinity and a container's quota

    return workers or CPU_COUNT


def open_client(
    client: "Client | None" = None, scheduler: Location | None = None, workers: int | None = None
) -> AbstractContextManager["Client"]:
    """Return a context manager for a client of the chosen cluster. It leaves the caller's client open.

    The local cluster runs in this process, with one thread for each worker. It starts at once, accepts no tasks over
    the network, and needs no `if __name__ == "__main__"` in the caller's script. CPU-bound tasks go through
    `process_pool`, which gives each thread a process.

    Args:
        client: Any `distributed.Client`.
        scheduler: An address such as `tcp://host:8786`, or the file that `dask scheduler --scheduler-file` wrote.
        workers: The size of the local cluster. Defaults to the number of cores.
    """
    if worker_count := get_local_worker_count(client, scheduler, workers):
        return _start_local_cluster(worker_count)
    return _connect_to_scheduler(str(scheduler)) if client is None else nullcontext(client)


@contextmanager
def _connect_to_scheduler(scheduler: str) -> Iterator["Client"]:
    from distributed import Client, __version__

    is_file = Path(scheduler).is_file()
    if not is_file and scheduler.endswith(".json"):
        raise TextlocError(f"the scheduler file {scheduler} does not exist")
    try:
        address = json.loads(Path(scheduler).read_bytes())["address"] if is_file else scheduler
        with ThreadPoolExecutor(1) as thread:  # this thread may already run an event loop, as in a notebook
            scheduler_version = thread.submit(asyncio.run, _fetch_scheduler_version(address)).result()
        if scheduler_version != __version__:  # a client could then neither connect nor close
            raise TextlocError(
                f"the Dask scheduler at {sanitize_text(scheduler)} has distributed {scheduler_version}, and this "
                f"machine has {__version__}: install the same version on every machine"
            )
        client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
        raise TextlocError(sanitize_text(f"cannot reach a Dask scheduler at {scheduler}: {error}")) from None
    try:
        yield client
    finally:
        # Closing a client that is reconnecting logs a long traceback, after the disconnection has been reported.
        logger = logging.getLogger("distributed.client")
        was_disabled, logger.disabled = logger.disabled, True
        try:
            client.close()
        finally:
            logger.disabled = was_disabled


async def _fetch_scheduler_version(address: str) -> str:
    from distributed import Security, rpc

    connection_args = Security().get_connection_args("client")
    async with rpc(address, connection_args=connection_args, timeout=CONNECT_TIMEOUT) as scheduler:
        return (await asyncio.wait_for(scheduler.versions(), 2 * CONNECT_TIMEOUT))["packages"]["distributed"]


@contextmanager
def _start_local_cluster(worker_count: int) -> Iterator["Client"]:
    import dask
    from distributed import Client, LocalCluster
    from distributed.comm import inproc

    # Dask labels in-process addresses with an IP address, which it would find by opening a socket to a public one.
    inproc.global_manager._ip = getattr(inproc.global_manager, "_ip", None) or "127.0.0.1"
    with (
        dask.config.set(_LOCAL_CLUSTER_CONFIG),
        LocalCluster(
            n_workers=1,
            threads_per_worker=worker_count,
            processes=False,
            memory_limit=None,  # Dask would count the caller's memory, and pause
            dashboard_address=ANY_LOOPBACK_PORT,
            worker_dashboard_address=ANY_LOOPBACK_PORT,  # by default, the worker listens on every interface
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
