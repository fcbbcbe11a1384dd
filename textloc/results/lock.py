"""Mutual exclusion of jobs on a result directory. A killed job leaves no lock that must be removed manually."""

import json
import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any

import locket
import psutil

from textloc.errors import TextlocError
from textloc.io.storage_path import StoragePath

# The holder rewrites its lease at this interval. A lease that is unchanged for LEASE_SECONDS has expired.
HEARTBEAT_SECONDS = 3.0
LEASE_SECONDS = 15.0


def acquire_lock(work_directory: StoragePath, job_id: str) -> "FileLock | Lease":
    """Lock the result directory that contains `work_directory`, or raise `TextlocError` if another job holds it."""
    if not work_directory.store:
        with suppress(OSError):  # a cluster's file system may be mounted without locks
            return FileLock(work_directory)
    return Lease(work_directory, job_id)


def _create_in_use_error(work_directory: StoragePath) -> TextlocError:
    return TextlocError(f"{work_directory.parent} is in use by another job")


class FileLock:
    """An operating system lock, which is released when its process exits."""

    def __init__(self, work_directory: StoragePath) -> None:
        self._lock = locket.lock_file((work_directory / "lock").path, timeout=0)
        try:
            self._lock.acquire()
        except locket.LockError:
            raise _create_in_use_error(work_directory) from None

    def check_ownership(self) -> None:
        """Do nothing: a file lock cannot be lost."""

    def release(self) -> None:
        self._lock.release()


class Lease:
    """A lock for stores without locking: a file that its holder rewrites periodically. It needs no synchronized clocks.

    A job writes its file before it checks for others, so of two concurrent jobs at least one detects the other.
    """

    def __init__(self, work_directory: StoragePath, job_id: str) -> None:
        self._file = work_directory / f"lease-{job_id}"
        self._released = threading.Event()
        self._is_lost = False
        self._renew_lease()
        self._heartbeat_thread = threading.Thread(target=self._run_heartbeat, daemon=True)
        self._heartbeat_thread.start()
        try:
            for name in work_directory.list_children():
                if name.startswith("lease-") and name != self._file.name:
                    if _is_active(work_directory / name):
                        raise _create_in_use_error(work_directory)
                    (work_directory / name).remove_file()
        except BaseException:
            self.release()
            raise

    def check_ownership(self) -> None:
        """Raise `TextlocError` if another job has taken the lease, as after a suspension or a network outage."""
        if self._is_lost or (time.time() - self._renewal_time > LEASE_SECONDS / 2 and _read_lease(self._file) is None):
            raise TextlocError(f"another job has taken over {self._file.parent.parent}")

    def release(self) -> None:
        self._released.set()
        self._heartbeat_thread.join()
        with suppress(Exception):  # the lease expires
            self._file.remove_file()

    def _run_heartbeat(self) -> None:
        while not self._is_lost and not self._released.wait(HEARTBEAT_SECONDS):
            with suppress(Exception):  # the next heartbeat retries
                self._is_lost = _read_lease(self._file) is None
                if not self._is_lost:
                    self._renew_lease()

    def _renew_lease(self) -> None:
        now = time.time()
        self._file.write_bytes(json.dumps({"machine": _get_machine_id(), "pid": os.getpid(), "beat": now}).encode())
        self._renewal_time = now


def _is_active(lease: StoragePath) -> bool:
    initial_state = _read_lease(lease)
    if initial_state is None or (
        initial_state.get("machine") == _get_machine_id() and not psutil.pid_exists(initial_state["pid"])
    ):
        return False
    deadline = time.monotonic() + LEASE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(HEARTBEAT_SECONDS / 4)
        if (state := _read_lease(lease)) != initial_state:
            return state is not None
    return False


def _read_lease(lease: StoragePath) -> dict[str, Any] | None:
    try:
        return json.loads(lease.read_bytes() or "{}")  # some stores show a file empty while it is rewritten
    except FileNotFoundError:
        return None


def _get_machine_id() -> str:
    """Return an identifier of the process id namespace. Containers may share a host name."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return f"{socket.gethostname()} {psutil.boot_time():.0f} {namespace}"
