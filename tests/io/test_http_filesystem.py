"""HTTP requests, failure handling and URL sanitization."""

import io
import logging
import ssl
import sys
import threading
import time
import traceback
from email.utils import formatdate

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import truststore
from hypothesis import given, settings
from hypothesis import strategies as st
from job_helpers import write_tar, write_zip
from listing_helpers import make_named_files, read_contents

from textloc import TextlocError, __version__
from textloc.io import byte_buffers, http_filesystem, http_transport
from textloc.io.errors import NotModifiedError
from textloc.io.sources.image_resolver import ImageResolver
from textloc.io.sources.listing import Source
from textloc.io.sources.prefetching import Prefetcher
from textloc.io.storage_path import StoragePath, describe_error
from textloc.io.urls import sanitize_text, sanitize_url, strip_secrets


@pytest.fixture
def manifest(server, tmp_path):
    def write_manifest(targets):
        (tmp_path / "urls.txt").write_text("\n".join(server.url + target for target in targets))
        return tmp_path / "urls.txt"

    return write_manifest


def reply_in_sequence(*responses):
    """Return a handler that sends each response once, and then repeats the last."""
    remaining_responses = list(responses)
    return lambda request: request.send_reply(
        *(remaining_responses.pop(0) if len(remaining_responses) > 1 else remaining_responses[0])
    )


def test_url_is_sent_as_written(server, manifest):
    server.files = make_named_files(
        "/a%2Fb%2c%7E.jpg", "/x::y.jpg", "/photo/7/", "//p//a.jpg", "/[1]*.jpg", "/q?k=a%2F+b,c&u=/d/"
    )
    assert list(read_contents(manifest(server.files)).values()) == list(server.files.values())
    assert {headers["User-Agent"] for headers in server.requests} == {f"textloc/{__version__}"}


def test_environment_proxy_is_used(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    server.files = {f"{server.url}/a.jpg": b"through the proxy"}  # only a proxy is sent the whole URL
    assert StoragePath.from_location(f"{server.url}/a.jpg").read_bytes() == b"through the proxy"


def test_redirects_preserve_password_and_are_bounded(server):
    server.files = {"/a": reply_in_sequence((302, b"", {"Location": "/b"})), "/b": b"moved"}
    server.files["/loop"] = reply_in_sequence((302, b"", {"Location": "/loop"}))
    assert http_filesystem.download_file(server.url.replace("://", "://me:pw@") + "/a") == b"moved"
    assert [headers["Authorization"] for headers in server.requests] == ["Basic bWU6cHc="] * 2
    with pytest.raises(TextlocError, match="redirects too many times"):
        http_filesystem.download_file(f"{server.url}/loop")


def test_rate_limit_is_obeyed(server, manifest):
    lock, response_times = threading.Lock(), []

    def reply_with_rate_limit(request):
        with lock:
            is_allowed = len(response_times) < 5 or time.monotonic() - response_times[-5] > 0.05
            response_times.extend([time.monotonic()] * is_allowed)
        request.send_reply(*((200, b"ok") if is_allowed else (429, b"", {"Retry-After": "0.05"})))

    server.files = {f"/{number}.jpg": reply_with_rate_limit for number in range(30)}
    assert list(read_contents(manifest(server.files)).values()) == [b"ok"] * 30
    assert len(server.requests) < 3 * len(response_times)


def test_concurrency_per_host_is_bounded(server, manifest, monkeypatch):
    monkeypatch.setattr(http_transport, "MAX_CONCURRENT_REQUESTS", 3)
    slots = threading.Semaphore(3)

    def reply_slowly(request):
        if has_slot := slots.acquire(blocking=False):
            time.sleep(0.01)
            slots.release()
        request.send_reply(200 if has_slot else 400)

    server.files = {f"/{number}.jpg": reply_slowly for number in range(12)}
    assert len(read_contents(manifest(server.files))) == 12


def test_retry_after_waits_and_reports_progress(server):
    server.files = {"/a": reply_in_sequence((503, b"", {"Retry-After": "0.2"}), (200, b"ok"))}
    start_time, heartbeats = time.monotonic(), []
    assert http_filesystem.download_file(f"{server.url}/a", lambda: heartbeats.append(1)) == b"ok"
    assert heartbeats and time.monotonic() - start_time >= 0.2


def test_excessive_retry_after_fails_without_requests(server):
    server.files = {"/a": reply_in_sequence((429, b"", {"Retry-After": formatdate(time.time() + 3600, usegmt=True)}))}
    for _ in range(2):
        with pytest.raises(TextlocError, match="asks for no requests"):
            http_filesystem.download_file(f"{server.url}/a")
    assert len(server.requests) == 1


def test_truncated_response_is_retried(server):
    server.files = {
        "/a": reply_in_sequence((200, b"wh", {"Content-Length": 5, "Connection": "close"}), (502,), (200, b"whole"))
    }
    assert http_filesystem.download_file(f"{server.url}/a") == b"whole"


@pytest.mark.parametrize(
    ("status", "requests", "is_deleted"), [(404, 1, True), (410, 1, True), (403, 1, 0), (503, 4, 0)]
)
def test_only_404_and_410_mean_deleted(server, status, requests, is_deleted):
    server.files = {"/a.tar": reply_in_sequence((status,))}
    (entry,) = Source.from_location([f"{server.url}/a.tar"]).list_entries()
    assert entry.error == "no such file" if is_deleted else str(status) in entry.error
    assert len(server.requests) == requests


def test_retries_stop_when_host_is_down(server, monkeypatch):
    monkeypatch.setattr(http_transport, "MAX_CONCURRENT_REQUESTS", 2)
    server.files = {"/a": reply_in_sequence((500,))}
    for _ in range(5):
        with pytest.raises(TextlocError, match="500"):
            http_filesystem.download_file(f"{server.url}/a")
    assert len(server.requests) == 2 * http_filesystem.MAX_ATTEMPTS + 3


def test_unresponsive_host_is_tried_twice(server):
    server.files = {"/a": lambda request: setattr(request, "close_connection", True)}
    with pytest.raises(TextlocError, match="the request failed"):
        http_filesystem.download_file(f"{server.url}/a")
    assert len(server.requests) == 2


def test_unbounded_response_stops_at_limit(server, monkeypatch):
    def reply_endlessly(request):
        request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while True:
            request.wfile.write(bytes(1 << 16))

    monkeypatch.setattr(byte_buffers, "LARGE_BYTES", 1000)
    server.files = {"/endless": reply_endlessly, "/large": bytes(range(256)) * 9}
    with pytest.raises(TextlocError, match="limit of 1,000,000 bytes"):
        http_filesystem.download_file(f"{server.url}/endless", limit=10**6)
    large = http_filesystem.download_file(f"{server.url}/large")
    assert isinstance(large, byte_buffers.DiskBytes)
    assert byte_buffers.compute_sha256(large) == byte_buffers.compute_sha256(server.files["/large"])


@pytest.mark.parametrize("has_ranges", [False, True])
@pytest.mark.parametrize("name", ["s.tar", "s.tar.gz", "s.zip", "s.parquet"])
def test_remote_archive_with_and_without_ranges(server, manifest, tmp_path, name, has_ranges):
    files, path = make_named_files("a.jpg", "b.jpg"), tmp_path / name
    if name == "s.parquet":
        pq.write_table(pa.table({"image": list(files.values())}), path)
    else:
        write_zip(path, files) if name == "s.zip" else write_tar(path, files, "w:gz" if "gz" in name else "w")
    server.files = dict.fromkeys([f"/{name}", f"/{name}?key=se/cret"], path.read_bytes())
    server.has_ranges = has_ranges
    assert read_contents(f"{server.url}/{name}") == read_contents(path)
    signed = read_contents(manifest([f"/{name}?key=se/cret"]))
    assert list(signed.values()) == list(files.values()) and "cret" not in str(signed)
    assert sum("Range" not in headers for headers in server.requests) == (0 if has_ranges else 2)


def test_remote_braces_and_manifest(server, tmp_path):
    tar = write_tar(tmp_path / "s.tar", make_named_files("a.jpg")).read_bytes()
    server.files = {
        "/d/08.tar": tar,
        "/d/09.tar": tar,
        "/d/list.txt": b"../b.jpg?key=secret",
        "/b.jpg?key=secret": b"b",
    }
    assert list(read_contents(f"{server.url}/d/{{08..09}}.tar")) == ["08.tar/a.jpg", "09.tar/a.jpg"]
    assert read_contents(f"{server.url}/d/list.txt") == {sanitize_url("../b.jpg?key=secret"): b"b"}


def test_index_page_lists_directory(server):
    server.files = {"/out/": b'<a href="?C=N">Name</a> <a href="a%20b.parquet">a b</a> <a href="sub/">sub</a>'}
    assert StoragePath.from_location(f"{server.url}/out").list_children() == ["a b.parquet", "sub"]


def test_query_never_leaks_and_urls_resolve(server, manifest, caplog):
    queries = ["key=s3cret", "hmac=s3cret&size=2", "pass=s3cret a'b", "s3cret", "token=s3cret-a", "token=s3cret-b"]
    server.files = {f"/get?{query}".replace(" ", "%20"): query.encode() for query in queries}
    with caplog.at_level(logging.DEBUG):
        contents = read_contents(manifest(f"/get?{query}" for query in queries))
        assert [data.decode() for data in contents.values()] == queries
        output = io.StringIO()
        server.files["/a?k=s3cret"] = reply_in_sequence((302, b"", {"Location": "/b?k=s3cret"}))
        server.files["/b?k=s3cret"] = reply_in_sequence((500,))
        for url in (f"{server.url}/a?k=s3cret", f"{server.url}/c?k=s3cret", f"{server.url}:x/a?k=s3cret"):
            with pytest.raises(TextlocError) as error_info:
                Source.from_location(url)
            traceback.print_exception(error_info.value, file=output)
            output.write(describe_error(error_info.value) + repr(StoragePath.from_location(url)))
    assert "s3cret" not in str(list(contents)) + caplog.text + output.getvalue()


def test_masked_name_is_not_requested(server, tmp_path):
    with pytest.raises(TextlocError, match="query is not recorded"):
        ImageResolver(StoragePath.from_location(tmp_path), str(tmp_path / "lost.txt")).read_image(
            sanitize_url(f"{server.url}/get?id=1")
        )
    assert not server.requests


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("s3://KEY:se/cr+et@bucket/a.jpg", "s3://bucket/a.jpg"),
        ("sftp://me:p@ss@host:22/a.jpg", "sftp://host:22/a.jpg"),
        ("https://token@host/a.jpg", "https://host/a.jpg"),
        ("https://host:8080/logo@2x.png", "https://host:8080/logo@2x.png"),
        ("https://me:pw@host?to=me@work", sanitize_url("https://host?to=me@work")),
        ("s3://bucket/me@work/202?/a.jpg", "s3://bucket/me@work/202?/a.jpg"),
        ("/photos/why?token=1.jpg", "/photos/why?token=1.jpg"),
    ],
)
def test_credentials_are_removed_from_urls(url, expected):
    assert sanitize_text(f"cannot read {url}: try again") == f"cannot read {expected}: try again"


@settings(derandomize=True, deadline=None)
@given(st.sets(st.text("XY=&?#/@: *", min_size=1), max_size=5))
def test_sanitize_url_is_injective_and_idempotent(queries):
    names = {sanitize_url(f"https://host/s.tar?{query}") for query in queries}
    assert len(names) == len(queries)
    for name in (*names, *(f"{name}/a.jpg" for name in names)):
        assert sanitize_text(name) == sanitize_url(name) == name and not {"X", "Y"} & set(name)


@pytest.mark.parametrize(
    "target",
    ["/a.jpg#access_token=s3cret", "/a.jpg#s3cret", "/a.jpg;jsessionid=s3cret", "/d;id=s3cret/a.jpg?k=1#t=s3cret"],
)
def test_fragment_and_path_parameters_never_leak(server, manifest, target):
    server.files = {target.partition("#")[0]: b"a"}
    ((name, data),) = read_contents(manifest([target])).items()
    assert data == b"a" and sanitize_url(name) == name
    assert strip_secrets(name) == server.url + ("/d/a.jpg" if "/d" in target else "/a.jpg")
    source = Source.from_location(server.url + target)
    assert "s3cret" not in f"{name} {source.label} {source.root} {next(source.list_entries()).name}"


def test_keys_and_member_names_keep_fragment_characters():
    for name in ("s3://bucket/day=1;hour=2/a#b=c.jpg", "https://host/s.tar/a.jpg#1024", "https://host/a;b.jpg"):
        assert sanitize_url(name) == name
    assert sanitize_text("GET https://me:p#w=1@host/a.jpg#token=1 failed") == "GET https://host/a.jpg failed"


@pytest.mark.parametrize(
    "headers",
    [{"RateLimit": '"api";r=5;t=900, "resolvers";r=0;t=200'}, {"Retry-After": "200"}, {"X-RateLimit-Reset": "200"}],
)
def test_rate_limit_headers_pause_requests(server, headers):
    server.files = {"/a": reply_in_sequence((429, b"", headers), (200, b"ok"))}
    limiter, delays = http_filesystem._get_rate_limiter(server.url.removeprefix("http://").encode()), []

    def skip_delay():
        delays.append(limiter._resume_time - time.monotonic())
        limiter._resume_time = 0
        threading.Thread(target=notify_waiters).start()

    def notify_waiters():
        with limiter._condition:
            limiter._condition.notify_all()

    assert http_filesystem.download_file(f"{server.url}/a", skip_delay) == b"ok"
    assert delays == [pytest.approx(200, abs=30)] and len(server.requests) == 2


def test_ranges_resolve_a_redirect_once_and_again_when_it_expires(server):
    data, server.has_ranges = bytes(range(250)), True
    redirects = [(302, b"", {"Location": location}) for location in ("/first", "/second")]
    server.files = {"/a": reply_in_sequence(*redirects), "/first": data, "/second": data}
    with StoragePath.from_location(f"{server.url}/a").open(block_size=10) as stream:
        assert b"".join(stream.read(10) for _ in range(10)) == data[:100]
        assert len(server.requests) == 2 + 10
        server.files["/first"] = reply_in_sequence((403,))
        assert b"".join(stream.read(10) for _ in range(15)) == data[100:]
        assert len(server.requests) == 12 + 2 + 15


def test_short_partial_response_is_continued(server):
    data = bytes(range(100))

    def reply_with_seven_bytes(request):
        first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        last = min(last, first + 6)
        request.send_reply(206, data[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(data)}"})

    server.files = {"/a": reply_with_seven_bytes}
    with StoragePath.from_location(f"{server.url}/a").open() as stream:
        assert stream.read() == data


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\n\r\n", b"HTTP/1.0 200 OK\r\nX-Slow: "])
def test_slow_manifest_response_times_out(server, start):
    def reply_slowly(request):
        request.wfile.write(start)
        while True:
            request.wfile.write(b"a")
            time.sleep(0.02)

    server.files = {"/list.txt": reply_slowly}
    with pytest.raises(TextlocError, match=r"timeout: .* 0.2 s"):
        list(Source.from_location(f"{server.url}/list.txt", timeout=0.2).list_entries())


@pytest.mark.parametrize("scheme", ["socks5", "socks4"])
def test_unusable_proxy_is_named_and_does_not_affect_no_proxy_hosts(server, monkeypatch, scheme):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("all_proxy", server.url.replace("http", scheme))
    server.files = {"/a": b"direct"}
    with pytest.raises(TextlocError, match="socksio" if scheme == "socks5" else "must be an http"):
        http_filesystem.download_file(f"{server.url}/a")
    monkeypatch.setenv("no_proxy", "example.org,127.0.0.1")
    assert http_filesystem.download_file(f"{server.url}/a") == b"direct"


@pytest.mark.parametrize("scheme", ["socks5", "socks"])
def test_socks_proxy_is_used(server, monkeypatch, scheme):
    class SocksHandler(server.RequestHandlerClass):
        def handle(self):
            for length, reply in ((3, b"\5\0"), (10, b"\5\0\0\1" + bytes(6))):  # the greeting, and CONNECT over IPv4
                assert self.rfile.read(length)[0] == 5
                self.wfile.write(reply)
            super().handle()

    server.RequestHandlerClass, server.files = SocksHandler, {"/a": b"through the proxy"}
    monkeypatch.setenv("all_proxy", server.url.replace("http", scheme))
    assert http_filesystem.download_file(f"{server.url}/a") == b"through the proxy"


def test_only_a_lock_free_ssl_context_is_shared(monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    monkeypatch.setattr(http_transport, "_load_shared_context", lambda: context)
    assert http_transport.get_ssl_context() is context
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    assert len({context, http_transport.get_ssl_context(), http_transport.get_ssl_context()}) == 3


def test_downloaded_url_is_revalidated_by_etag(server):
    def reply_conditionally(request):
        is_unchanged = request.headers["If-None-Match"] == etag
        request.send_reply(*((304, b"") if is_unchanged else (200, etag.encode())), {"ETag": etag})

    def read_entry(entry):
        return next(prefetcher.prefetch_entries([entry]))()

    server.files, prefetcher, etag = {"/a.jpg": reply_conditionally}, Prefetcher(), '"1"'
    (probed_entry,) = Source.from_location(f"{server.url}/a.jpg").list_entries()
    assert read_entry(probed_entry) == b'"1"'
    entry = probed_entry._replace(stamp=prefetcher.pop_stamp(probed_entry))
    with pytest.raises(NotModifiedError):
        read_entry(entry)
    etag = '"2"'
    assert read_entry(entry) == b'"2"' and prefetcher.pop_stamp(entry) not in (None, entry.stamp)
