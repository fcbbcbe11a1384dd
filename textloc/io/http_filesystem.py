"""A read-only HTTP file system. fsspec's rewrites URLs, never retries, and reports every failure as a missing file."""

import io
import logging
import re
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from email.utils import parsedate_to_datetime
from functools import lru_cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import IO, Any, NamedTuple, override
from urllib.parse import unquote

import fsspec
import httpx2 as httpx
import tenacity
from cachetools import LRUCache, cached

from textloc import __version__
from textloc.io.byte_buffers import CHUNK_BYTES, MAX_BYTES, MAX_COPIED_BYTES, Content, ContentStream, join_chunks
from textloc.io.errors import HttpError, NotModifiedError
from textloc.io.http_transport import HostRateLimiter, ProxyRouter
from textloc.io.transfer_watchdog import TransferWatchdog
from textloc.io.urls import sanitize_text, strip_query

MAX_ATTEMPTS = 4  # per request, for transient failures
MAX_INITIAL_ATTEMPTS = 2  # for a host that has never responded: old manifests name many defunct hosts
INITIAL_BACKOFF_SECONDS = 0.25
# A rate-limited request fails after this time, provided that it has had this many attempts.
RATE_LIMIT_TIMEOUT_SECONDS, MIN_RATE_LIMIT_ATTEMPTS = 60.0, 3
CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS = 5.0, 20.0
MAX_REDIRECTS = 10
_MIN_EPOCH_SECONDS = 10**9  # a larger delay is a Unix time
_TRANSIENT_STATUSES = (408, 425, 429, 500, 502, 503, 504)

_is_logging_suppressed = ContextVar("_is_logging_suppressed", default=False)
_thread_state = threading.local()
for _logger_name in ("httpx2", "httpcore2.http11", "httpcore2.socks"):
    logging.getLogger(_logger_name).addFilter(lambda _: not _is_logging_suppressed.get())


class _TransientError(HttpError):
    """A failure that is worth retrying."""


class _RateLimitError(_TransientError):
    """The server requested a delay."""


def download_file(
    url: str,
    on_wait: Callable[[], None] = lambda: None,
    limit: int = MAX_BYTES,
    etag: str | None = None,
    on_etag: Callable[[str], None] = lambda _: None,
) -> Content:
    """Download a complete file.

    Args:
        url: Sent as written.
        on_wait: Called every second during a delay that the server requested, and for each MiB received.
        limit: Maximum length in bytes.
        etag: Makes the request conditional: the ETag of a version that the caller has.
        on_etag: Receives the ETag of the response, if it has one.

    Raises:
        FileNotFoundError: The status is 404 or 410.
        NotModifiedError: The file still has `etag`.
        TextlocError: Any other failure.
    """

    def read_body(response: httpx.Response) -> Content:
        if "ETag" in response.headers:
            on_etag(response.headers["ETag"])
        # Some servers declare the compression of a .gz file as a Content-Encoding.
        chunks = response.iter_raw() if strip_query(url).lower().endswith((".gz", ".tgz")) else response.iter_bytes()
        return join_chunks(_report_progress(chunks, on_wait), int(response.headers.get("Content-Length", 0)), limit)

    return _send_request(url, read_body, {"If-None-Match": etag} if etag and etag.isascii() else {}, on_wait)


class HttpFileSystem(fsspec.AbstractFileSystem):
    """The read operations that `StoragePath` needs. A path is a complete URL, and is sent as written."""

    protocol = ("http", "https")

    @classmethod
    @override
    def _strip_protocol(cls, path: str) -> str:
        return path

    @override
    def info(self, path: str, **options: Any) -> dict[str, Any]:
        metadata, _ = _probe_url(path)
        return {"name": path, "type": "file", "size": metadata.size, "mtime": metadata.modified, "ETag": metadata.etag}

    @override
    def cat_file(self, path: str, *_: Any, **__: Any) -> bytes:
        return download_file(path)[:]

    @override
    def ls(self, path: str, *_: Any, **__: Any) -> list[str]:
        """Return the links in the server's index page of a directory."""
        index = self.cat_file(f"{path}/").decode(errors="replace")
        return [f"{path}/{unquote(name)}" for name in set(re.findall(r'href="(?:[^"?]*/)?([^"/?]+)/?"', index))]

    @override
    def open(
        self, path: str, mode: str = "rb", block_size: int = CHUNK_BYTES, on_wait: Callable[[], None] = lambda: None
    ) -> IO[bytes]:
        """Open a file for range requests. If the server has none, copy it to a temporary file."""
        if mode != "rb":
            raise HttpError("a web server cannot be written to")
        metadata, target = _probe_url(path, on_wait)
        if metadata.has_ranges and metadata.size:
            return io.BufferedReader(ContentStream(_RangeReader(path, target, metadata.size, on_wait)), block_size)
        download_copy = _download_cached if metadata.modified or metadata.etag else _download_cached.__wrapped__
        return io.BufferedReader(ContentStream(download_copy(path, metadata, on_wait)))


class _ResponseMetadata(NamedTuple):
    size: int | None
    modified: float | None
    etag: str | None
    has_ranges: bool


class _RangeReader:
    """A sliceable remote file. Range requests go directly to `target`, the end of the redirects from `url`."""

    def __init__(self, url: str, target: httpx.Request, size: int, on_wait: Callable[[], None]) -> None:
        self._url, self._target, self._size, self._on_wait = url, target, size, on_wait

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        start, stop, _ = span.indices(self._size)
        chunks = []
        while start < stop:  # a server may return less than the requested range
            chunks.append(self._read_range(start, stop))
            start += len(chunks[-1])
        return b"".join(chunks)

    def _read_range(self, start: int, stop: int) -> bytes:
        def read_body(response: httpx.Response) -> bytes:
            if not re.fullmatch(rf"bytes {start}-\d+/{self._size}", response.headers.get("Content-Range", "")):
                raise HttpError("the file changed on its server while it was being read")
            self._target = response.request
            if data := join_chunks(_report_progress(response.iter_raw(), self._on_wait), limit=stop - start)[:]:
                return data
            raise _TransientError("the server returned an empty range")

        headers = {"Range": f"bytes={start}-{stop - 1}"}
        if self._target.url != self._url:
            credentials = {name: value for name, value in self._target.headers.items() if name == "authorization"}
            with suppress(OSError):  # a signed target expires, and the redirect then gives a new one
                return _send_request(str(self._target.url), read_body, headers | credentials, self._on_wait)
        return _send_request(self._url, read_body, headers, self._on_wait)


@cached(LRUCache(1), key=lambda url, version, _: (url, version), lock=threading.Lock())
def _download_cached(url: str, version: _ResponseMetadata, on_wait: Callable[[], None]) -> Content:
    """Cache the last download: a worker opens an archive once to index it, and again to read its images."""
    return download_file(url, on_wait, MAX_COPIED_BYTES)


def _probe_url(url: str, on_wait: Callable[[], None] = lambda: None) -> tuple[_ResponseMetadata, httpx.Request]:
    """Return a file's metadata and the request after redirects. A signed URL is valid for this GET, but not HEAD."""

    def parse_headers(response: httpx.Response) -> tuple[_ResponseMetadata, httpx.Request]:
        headers, is_range = response.headers, response.status_code == 206
        size = headers.get("Content-Range", "").rpartition("/")[2] if is_range else headers.get("Content-Length", "")
        return _ResponseMetadata(
            size=int(size) if size.isdigit() else None,
            modified=_parse_http_date(headers.get("Last-Modified", "")),
            etag=headers.get("ETag"),
            has_ranges=is_range and "Content-Encoding" not in headers,
        ), response.request

    return _send_request(url, parse_headers, {"Range": "bytes=0-0"}, on_wait)


def _report_progress(chunks: Iterator[bytes], on_progress: Callable[[], None]) -> Iterator[bytes]:
    """Restart the timeout and call `on_progress` after every `CHUNK_BYTES` of `chunks`."""
    unreported_bytes = 0
    for chunk in chunks:
        if (unreported_bytes := unreported_bytes + len(chunk)) >= CHUNK_BYTES:
            unreported_bytes = 0
            _thread_state.watchdog.extend_deadline()
            on_progress()
        yield chunk


def _send_request[T](
    url: str,
    read_response: Callable[[httpx.Response], T],
    headers: dict[str, str],
    on_wait: Callable[[], None] = lambda: None,
) -> T:
    """Return `read_response` of a successful GET. Transient failures are retried, also those in the body."""
    try:
        request = _get_client().build_request(
            "GET", url, headers=headers, extensions={"trace": _thread_state.watchdog.trace_event}
        )
    except (httpx.InvalidURL, ValueError) as error:
        raise HttpError(f"not a valid URL: {sanitize_text(str(error))}") from None
    limiter = _get_rate_limiter(request.url.netloc)

    def send_once() -> T:
        with limiter.acquire_slot(on_wait), _guard_transfer(), closing(_follow_redirects(request)) as response:
            limiter.has_responded = True
            _check_status(response, limiter)
            return read_response(response)

    def should_stop(state: tenacity.RetryCallState) -> bool:
        if state.outcome and isinstance(state.outcome.exception(), _RateLimitError):
            has_timed_out = (state.seconds_since_start or 0) > RATE_LIMIT_TIMEOUT_SECONDS
            return limiter.is_down or (has_timed_out and state.attempt_number >= MIN_RATE_LIMIT_ATTEMPTS)
        max_attempts = MAX_ATTEMPTS if limiter.has_responded else MAX_INITIAL_ATTEMPTS
        return limiter.is_down or state.attempt_number >= max_attempts

    try:
        result = tenacity.Retrying(
            stop=should_stop,
            wait=tenacity.wait_random_exponential(INITIAL_BACKOFF_SECONDS, max=2),
            retry=tenacity.retry_if_exception_type(_TransientError),
            reraise=True,
        )(send_once)
    except _TransientError:
        limiter.consecutive_failures += 1
        raise
    limiter.consecutive_failures = 0
    return result


def _follow_redirects(request: httpx.Request) -> httpx.Response:
    """Return the final response. httpx's redirect handling would read each intermediate body without a limit."""
    for _ in range(MAX_REDIRECTS + 1):
        if (response := _get_client().send(request, stream=True)).next_request is None:
            return response
        response.close()
        request = response.next_request
    raise HttpError("the server redirects too many times")


def _check_status(response: httpx.Response, limiter: HostRateLimiter) -> None:
    if response.is_success:
        return
    if response.status_code == 304 and "If-None-Match" in response.request.headers:
        raise NotModifiedError
    if (status := response.status_code) in (404, 410):
        raise FileNotFoundError
    message = f"the server answers {status} {httpx.codes.get_reason_phrase(status)}"
    if status not in _TRANSIENT_STATUSES:
        raise HttpError(message)
    if not (seconds := _parse_delay(response.headers, is_rate_limited=status == 429)) and status != 429:
        raise _TransientError(message)
    limiter.delay_requests(max(seconds, INITIAL_BACKOFF_SECONDS))
    raise _RateLimitError(message)


def _parse_delay(headers: httpx.Headers, *, is_rate_limited: bool) -> float:
    """Return the seconds to wait according to `Retry-After` or, for status 429, a rate limit header; else 0."""
    value = headers.get("Retry-After")
    if not value and is_rate_limited:
        # RateLimit lists a quota per policy: the remaining requests `r`, and the seconds `t` until it is reset.
        quotas = [dict(re.findall(r"(\w+)=(\d+)", quota)) for quota in headers.get("RateLimit", "").split(",")]
        resets = [
            (quota.get("r", "0") == "0", int(reset))
            for quota in quotas
            if (reset := quota.get("t") or quota.get("reset"))
        ]
        value = str(max(resets)[1]) if resets else headers.get("RateLimit-Reset") or headers.get("X-RateLimit-Reset")
    if value and re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value) - time.time() if float(value) > _MIN_EPOCH_SECONDS else float(value)
    return date - time.time() if (date := _parse_http_date(value or "")) else 0.0


def _parse_http_date(date: str) -> float | None:
    with suppress(ValueError):
        return parsedate_to_datetime(date).timestamp()
    return None


@contextmanager
def _guard_transfer() -> Iterator[None]:
    """Apply the timeout. Suppress httpx's log records and replace its exceptions, since both contain the query."""
    try:
        with _is_logging_suppressed.set(True), _thread_state.watchdog.watch_transfer():
            yield
    except TimeoutError:
        seconds = TransferWatchdog.timeout_seconds
        raise HttpError(f"timeout: the server sent less than 1 MiB in {seconds:g} s (see --timeout)") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        error_type = _TransientError if isinstance(error, httpx.TransportError) else HttpError
        raise error_type(f"the request failed: {sanitize_text(str(error)) or type(error).__name__}") from None


def _get_client() -> httpx.Client:
    """Return this thread's client. A shared pool would scan all of its connections for every request."""
    if not hasattr(_thread_state, "client"):
        _thread_state.watchdog = TransferWatchdog()
        _thread_state.client = httpx.Client(
            headers={"User-Agent": f"textloc/{__version__}", "Accept-Encoding": "identity"},
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),  # cookies would accumulate for every host
            transport=ProxyRouter(),
            timeout=httpx.Timeout(READ_TIMEOUT_SECONDS, connect=CONNECT_TIMEOUT_SECONDS),
        )
        weakref.finalize(threading.current_thread(), _thread_state.client.close)
    return _thread_state.client


@lru_cache(maxsize=4096)
def _get_rate_limiter(address: bytes) -> HostRateLimiter:
    return HostRateLimiter()
