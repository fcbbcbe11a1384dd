import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fake_pipeline
import job_helpers
import pytest

import textloc
from textloc.settings import OPTIONS


@pytest.fixture
def importable_pipeline(monkeypatch):
    """The module `fake_pipeline`, made importable in subprocesses."""
    monkeypatch.setenv("PYTHONPATH", str(Path(fake_pipeline.__file__).parent), prepend=os.pathsep)
    return fake_pipeline


@pytest.fixture
def source(tmp_path):
    return tmp_path / "photos"


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run_job(importable_pipeline, source, output_directory):
    """Runs the job, by default from `source` to `output_directory` on one worker."""

    def run_job(source=source, output_directory=output_directory, **options):
        cluster = {} if "client" in options or "scheduler" in options else {"workers": 1}
        pipeline = fake_pipeline.create_pipeline(**{name: options.pop(name) for name in OPTIONS if name in options})
        return textloc.annotate(source, output_directory, pipeline=pipeline, progress=False, **cluster | options)

    return run_job


@pytest.fixture
def run_in_process(source, output_directory):
    """Runs the job without a cluster or worker processes, in milliseconds."""
    return lambda source=source, output_directory=output_directory, **options: job_helpers.run_job_in_process(
        source, output_directory, **options
    )


@pytest.fixture
def server():
    """Serves `encode_image(N + server.text_offset)` for a URL that ends in the digit N, or `server.failure`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            text = int(self.path[-1]) + server.text_offset
            is_cached = self.headers["If-None-Match"] == f'"{text}"'
            status = server.failure or (403 if "locked" in self.path else 304 if is_cached else 200)
            server.statuses.append(status)
            self.send_response(status)
            self.send_header("Retry-After", "0")
            if "etag" in self.path:
                self.send_header("ETag", f'"{text}"')
            self.end_headers()
            self.wfile.write(b"" if is_cached else job_helpers.encode_image(text))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.failure, server.url = None, f"http://127.0.0.1:{server.server_port}"
        server.text_offset, server.statuses = 0, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
