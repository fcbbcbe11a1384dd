"""HTTP connections: proxy selection, TLS, and the per-host rate limit."""

import ssl
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import override

import httpx2 as httpx
from cachetools import cached

from textloc.io.errors import HttpError

MAX_CONCURRENT_REQUESTS = 32  # per process and host
MAX_DELAY_SECONDS = 600.0  # the longest delay that a server may request: Hugging Face's window is 300 s


class ProxyRouter(httpx.BaseTransport):
    """Sends each request through the environment's proxy for its URL, if any.

    httpx would configure every proxy in advance, so an unsupported one would also fail the hosts in `no_proxy`.
    """

    def __init__(self) -> None:
        self._proxies = urllib.request.getproxies()
        self._transports: dict[str | None, httpx.HTTPTransport] = {}

    @override
    def handle_request(self, request: httpx.Request) -> httpx.Response:
        proxy = self._proxies.get(request.url.scheme) or self._proxies.get("all")
        if proxy and any(map(urllib.request.proxy_bypass, (request.url.host, request.url.netloc.decode()))):
            proxy = None
        if proxy not in self._transports:
            self._transports[proxy] = _create_transport(proxy)
        return self._transports[proxy].handle_request(request)

    @override
    def close(self) -> None:
        for transport in self._transports.values():
            transport.close()


def _create_transport(proxy: str | None) -> httpx.HTTPTransport:
    if proxy is not None:  # GNOME writes socks:// for SOCKS 5
        proxy = proxy.replace("socks://", "socks5://", 1) if "://" in proxy else f"http://{proxy}"
    try:
        return httpx.HTTPTransport(get_ssl_context(), proxy=proxy, limits=httpx.Limits(max_keepalive_connections=4))
    except ImportError:
        raise HttpError("a SOCKS proxy needs the package socksio: install httpx2[socks]") from None
    except ValueError, httpx.InvalidURL:
        raise HttpError("the proxy in the environment must be an http, https, socks5 or socks5h URL") from None


def get_ssl_context() -> ssl.SSLContext:
    """Return a TLS context for one thread's connections.

    OpenSSL's context is slow to load, and is shared. truststore's, the default on macOS and Windows, is not shared,
    because it holds a lock throughout each handshake.
    """
    return context if type(context := _load_shared_context()) is ssl.SSLContext else httpx.create_ssl_context()


@cached({}, condition=threading.Condition())
def _load_shared_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class HostRateLimiter:
    """Limits the requests to one host: none during a requested delay, and reduced concurrency afterwards."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._active_count = self.consecutive_failures = 0
        self._window = float(MAX_CONCURRENT_REQUESTS)  # additive increase, multiplicative decrease
        self._resume_time = 0.0
        self.has_responded = False

    @property
    def is_down(self) -> bool:
        """Whether retries and delays are disabled, so that a long manifest on a dead server fails quickly."""
        return self.consecutive_failures >= MAX_CONCURRENT_REQUESTS

    @contextmanager
    def acquire_slot(self, on_wait: Callable[[], None]) -> Iterator[None]:
        with self._condition:
            while (delay := self._resume_time - time.monotonic()) > 0 or self._active_count >= int(self._window):
                if delay > MAX_DELAY_SECONDS or (delay > 0 and self.is_down):
                    raise HttpError(f"the server is busy, and asks for no requests for {delay:.0f} s")
                if delay > 0:
                    on_wait()
                self._condition.wait(min(delay, 1) if delay > 0 else None)
            self._active_count += 1
        try:
            yield
        finally:
            with self._condition:
                self._active_count -= 1
                self._window = min(self._window + 1 / self._window, MAX_CONCURRENT_REQUESTS)
                self._condition.notify_all()

    def delay_requests(self, seconds: float) -> None:
        with self._condition:
            self._resume_time = max(self._resume_time, time.monotonic() + seconds)
            self._window = max(self._window / 2, 1)
