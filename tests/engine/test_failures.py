"""Bad images, dying processes and full disks."""

import errno
import io
import os
import random
import re
import resource
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from job_helpers import (
    encode_image,
    encode_images,
    finish_command,
    get_expected_texts,
    list_partitions,
    read_errors,
    read_images,
    read_texts,
    start_command,
    wait_until,
    write_directory,
)
from PIL import Image

from textloc import TextlocError
from textloc.io.byte_buffers import MAX_BYTES
from textloc.io.storage_path import StoragePath, sanitize_text
from textloc.results import Result


def test_invalid_files_get_error_rows(run_job, source, output_directory, importable_pipeline):
    pages = io.BytesIO()
    first, second = (Image.open(io.BytesIO(encode_image(text))) for text in (1, 2))
    first.save(pages, "TIFF", save_all=True, append_images=[second])
    bad = {
        "empty.jpg": b"",
        "page.jpg": b"<html></html>",
        "bug.png": encode_image(fault_mode=importable_pipeline.RAISE),
        "huge.tif": b"",
    }
    write_directory(source, encode_images(2) | bad | {"two.tif": pages.getvalue()})
    os.truncate(source / "huge.tif", MAX_BYTES + 1)
    os.mkfifo(source / "pipe.jpg")
    (source / "dangling.jpg").symlink_to("nowhere")

    assert run_job().annotated == 3
    causes = {"empty.jpg": "empty", "page.jpg": "HTML", "bug.png": "ZeroDivisionError", "huge.tif": "limit"}
    causes |= {"pipe.jpg": "not a regular file", "dangling.jpg": "no such file"}
    errors = read_errors(output_directory)
    assert errors.keys() == causes.keys()
    assert all(cause in errors[name] for name, cause in causes.items()), errors
    assert read_texts(output_directory)["two.tif"] == ["w1", "w1", "w2", "w2"]
    assert read_images(output_directory).query("image == 'two.tif'").page.tolist() == [0, 1]


def test_crashing_and_hanging_images_are_isolated(
    run_job, source, output_directory, importable_pipeline, tmp_path, monkeypatch
):
    monkeypatch.setenv("FAKE_CRASH_MARKER", str(tmp_path / "crashed"))
    good = encode_images(12) | {"005-bystander.png": encode_image(1, fault_mode=importable_pipeline.CRASH_ONCE)}
    bad = {
        "001-crash.png": encode_image(fault_mode=importable_pipeline.CRASH),
        "003-hang.png": encode_image(fault_mode=importable_pipeline.HANG),
    }
    write_directory(source, good | bad)
    run_job(timeout=2)

    assert read_errors(output_directory) == {
        "001-crash.png": f"the worker crashed ({signal.strsignal(signal.SIGSEGV)})",
        "003-hang.png": "the worker timed out after 2 s",
    }
    assert read_texts(output_directory) == get_expected_texts(good) | {name: [] for name in bad}


def test_next_run_retries_stalled_and_failed_reads(run_job, output_directory, tmp_path):
    recovered = threading.Event()

    class Server(BaseHTTPRequestHandler):
        def do_GET(self):
            if "stalls" in self.path and not recovered.is_set():
                recovered.wait()
            elif "flaky" in self.path and not recovered.is_set():
                self.send_error(503)
            else:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(encode_image(3))

    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        manifest = tmp_path / "urls.txt"
        manifest.write_text(
            f"http://me:hunter2@{host}/fine.png\nhttp://{host}/stalls.png\nhttp://{host}/flaky.png?token=hunter2"
        )
        try:
            run_job(manifest, timeout=4)
            errors = read_errors(output_directory)
            assert "hunter2" not in read_images(output_directory).to_csv() + (output_directory / "run.json").read_text()
        finally:
            recovered.set()
        summary = run_job(manifest)
        server.shutdown()

    assert "timed out" in errors.pop(f"http://{host}/stalls.png")
    assert "503" in errors.pop(sanitize_text(f"http://{host}/flaky.png?token=hunter2"))
    assert not errors
    assert (summary.annotated, summary.unchanged) == (2, 1)
    assert list(read_texts(output_directory).values()) == [["w3", "w3"]] * 3


def test_full_disk_loses_only_pending_batches(run_job, source, output_directory, monkeypatch):
    files = encode_images(40)
    write_directory(source, files)
    move = StoragePath.move_to

    def move_until_full(self, target):
        if target.parent.name == "images" and list_partitions(output_directory):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        move(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(StoragePath, "move_to", move_until_full)
        with pytest.raises(TextlocError, match="no space left"):
            run_job()
    committed_count = len(Result(output_directory).images())
    assert 0 < committed_count < 40
    assert not Result(output_directory).finished

    assert run_job().annotated == 40 - committed_count
    assert read_texts(output_directory) == get_expected_texts(files)


def test_worker_write_error_ends_job_with_cause(importable_pipeline, source, output_directory):
    write_directory(source, encode_images(3))
    job = start_command(
        *(source, "-o", output_directory, "--workers", 1),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    status, stderr = finish_command(job)
    assert status == 1
    assert re.search(f"^textloc: cannot write to {output_directory}.*: file too large$", stderr, re.MULTILINE)


def test_random_kills_and_ctrl_c_lose_no_committed_rows(run_job, source, output_directory):
    files = encode_images(240, fault_mode=25)
    write_directory(source, files)
    rng = random.Random(0)
    for signal_number in (signal.SIGINT, signal.SIGKILL, signal.SIGKILL):
        before = set(list_partitions(output_directory))
        job = start_command(
            source,
            "-o",
            output_directory,
            "--workers",
            1,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        wait_until(lambda before=before: set(list_partitions(output_directory)) - before)
        if signal_number == signal.SIGINT:
            with pytest.raises(TextlocError, match="in use by another job"):
                run_job()
        time.sleep(rng.uniform(0, 0.5))
        worker_processes = psutil.Process(job.pid).children()
        job.send_signal(signal_number)
        status, stderr = finish_command(job)  # the worker processes share the pipe, so they have exited too
        assert worker_processes
        assert (status, "resume" in stderr) == (
            (130, True) if signal_number == signal.SIGINT else (-signal_number, False)
        )

    committed_count = len(Result(output_directory).images())
    assert run_job(workers=2).annotated == 240 - committed_count < 240
    assert read_texts(output_directory) == get_expected_texts(files)
    assert not list((output_directory / ".textloc").glob("run-*"))


def test_local_job_uses_only_loopback_sockets(importable_pipeline, source, output_directory):
    write_directory(source, encode_images(60, fault_mode=25))
    job = start_command(source, "-o", output_directory, "--workers", 1)
    wait_until(lambda: list_partitions(output_directory))
    driver = psutil.Process(job.pid)
    sockets = [socket for process in (driver, *driver.children()) for socket in process.net_connections("inet")]
    status, stderr = finish_command(job)

    assert {address.ip for socket in sockets for address in (socket.laddr, socket.raddr) if address} <= {"127.0.0.1"}
    assert status == 0
    assert "Annotated 60 images and found 60 words" in stderr
