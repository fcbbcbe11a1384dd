"""`textloc serve`: a web interface for searching a result. See docs/guides/serve.md."""

import logging
import socket
import time
from typing import Any, NamedTuple

import waitress

from textloc.errors import TextlocError
from textloc.io.storage_path import StoragePath, describe_error
from textloc.results.run_metadata import read_run
from textloc.results.writer import WORK_DIRECTORY
from textloc.retrieval.partition_scan import Location
from textloc.server.access_control import AccessPolicy
from textloc.server.app import create_app

# Browsers request six images concurrently; the remaining threads keep searches responsive.
REQUEST_THREADS = 8
# How long to wait for a job to create the result directory, before concluding that the path is wrong.
JOB_START_TIMEOUT_SECONDS = 30.0
POLL_INTERVAL_SECONDS = 0.5


class HttpServer(NamedTuple):
    url: str  # includes the token
    waitress: Any  # `run()` serves requests until Ctrl-C


def open_server(out: Location, host: str, port: int) -> HttpServer:
    """Bind `host` and `port` (0 selects a free port) and load the result in `out`, waiting for a starting job."""
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4 first
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise TextlocError(f"cannot listen on {host}, port {port} (see --port): {describe_error(error)}") from None
    try:
        directory, (bound_address, bound_port, *_) = StoragePath.from_location(out), listener.getsockname()
        _wait_for_job(directory)
        access = AccessPolicy.from_address(host, bound_address, bound_port, str(directory))
        app = create_app(out, access)
    except BaseException:
        listener.close()
        raise
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # queued thumbnail requests are normal
    options = {"threads": REQUEST_THREADS, "ident": "textloc", "max_request_body_size": 1}
    return HttpServer(access.url, waitress.create_server(app, sockets=[listener], **options))


def _wait_for_job(directory: StoragePath) -> None:
    """Wait until run.json exists, for as long as a job could be about to write it."""
    deadline, is_announced = time.monotonic() + JOB_START_TIMEOUT_SECONDS, False
    while read_run(directory) is None:
        names = directory.list_children()
        # A job creates WORK_DIRECTORY first, and writes run.json once its cluster has started.
        if WORK_DIRECTORY not in names and (names or time.monotonic() > deadline):
            return
        if not is_announced:
            logging.getLogger(__name__).warning("Waiting for a job to create the result in %s", directory)
            is_announced = True
        time.sleep(POLL_INTERVAL_SECONDS)
