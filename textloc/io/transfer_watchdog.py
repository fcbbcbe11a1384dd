"""A timeout on the progress of an HTTP transfer. A socket timeout never expires while single bytes keep arriving."""

import socket
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

DEFAULT_TIMEOUT_SECONDS = 120.0
_RETRY_SECONDS = 0.1


class TransferWatchdog:
    """Aborts one thread's request by shutting down that thread's sockets.

    Attributes:
        timeout_seconds: The longest time between calls of `extend_deadline`. It applies to the whole process.
    """

    timeout_seconds = DEFAULT_TIMEOUT_SECONDS

    def __init__(self) -> None:
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._lock, self._deadline = threading.Lock(), 0.0

    def trace_event(self, event: str, info: dict[str, Any]) -> None:
        """Record each new socket. This is the callback of httpcore's `trace` extension."""
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            with self._lock:
                self._sockets.add(info["return_value"].get_extra_info("socket"))

    def extend_deadline(self) -> None:
        """Restart the timeout."""
        self._deadline = time.monotonic() + self.timeout_seconds

    @contextmanager
    def watch_transfer(self) -> Iterator[None]:
        """Raise `TimeoutError` if the deadline passed within the context, even if the aborted body looked complete."""
        finished, expired = threading.Event(), threading.Event()
        self.extend_deadline()
        threading.Thread(target=self._abort_at_deadline, args=(finished, expired), daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                finished.set()
            if expired.is_set():
                raise TimeoutError from None

    def _abort_at_deadline(self, finished: threading.Event, expired: threading.Event) -> None:
        while not finished.wait(min(max(self._deadline - time.monotonic(), _RETRY_SECONDS), threading.TIMEOUT_MAX)):
            with self._lock:
                if time.monotonic() >= self._deadline and not finished.is_set():
                    expired.set()
                    for connection in self._sockets:
                        with suppress(OSError):  # SSLSocket.shutdown would alter state that the reader is using
                            socket.socket.shutdown(connection, socket.SHUT_RDWR)
