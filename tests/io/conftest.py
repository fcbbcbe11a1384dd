import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from textloc.io import http_filesystem
from textloc.io.transfer_watchdog import DEFAULT_TIMEOUT_SECONDS, TransferWatchdog


class MockRequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.path = self.requestline.split()[1]  # as it was sent
        self.server.requests.append(self.headers)
        content = self.server.files.get(self.path)
        if callable(content):
            content(self)
        elif content is None:
            self.send_reply(404)
        elif self.server.has_ranges and (byte_range := re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            first, last = map(int, byte_range.groups())
            self.send_reply(206, content[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(content)}"})
        else:
            self.send_reply(200, content, {"Last-Modified": "Wed, 01 Jan 2025 00:00:00 GMT"})

    def do_HEAD(self):
        self.do_GET()

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()

    def send_reply(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


class MockHttpServer(ThreadingHTTPServer):
    """A loopback server. `files` maps a request target to its bytes or to a handler function."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests, self.has_ranges = {}, [], False

    def handle_error(self, *_):
        """Ignore client disconnections."""


@pytest.fixture
def server(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(http_filesystem, "INITIAL_BACKOFF_SECONDS", 0.005)
    monkeypatch.setattr(http_filesystem, "_thread_state", threading.local())  # a client reads the proxies once
    monkeypatch.setattr(TransferWatchdog, "timeout_seconds", DEFAULT_TIMEOUT_SECONDS)
    http_filesystem._get_rate_limiter.cache_clear()
    with MockHttpServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        http_filesystem._get_client().close()
        server.shutdown()
