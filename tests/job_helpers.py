"""Builds sources for the fake pipeline, runs jobs on them, and reads their results."""

import io
import itertools
import os
import subprocess
import sys
import tarfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue
from typing import override
from unittest.mock import patch

import fake_pipeline
import pandas as pd
from PIL import Image

import textloc
from textloc.engine import process_pool, worker_context
from textloc.io.storage_path import StoragePath
from textloc.settings import OPTIONS

TIMEOUT = 60  # seconds; reached only when a test fails


def encode_image(text=0, word_count=2, fault_mode=0, format="PNG"):
    """Return an image file in which the fake pipeline finds the word f"w{text}" `word_count` times."""
    file = io.BytesIO()
    Image.new("RGB", (16, 8), (word_count, text, fault_mode)).save(file, format)
    return file.getvalue()


def encode_images(count, fault_mode=0):
    return {f"{index:03d}.png": encode_image(index % 256, index % 3, fault_mode) for index in range(count)}


def write_directory(directory, files):
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
    return directory


def write_with_fixed_mtime(directory, files):
    for name in files:
        os.utime(write_directory(directory, {name: files[name]}) / name, (0, 1_700_000_000))
    return directory


def write_tar(path, files, mode="w", mtime=1_700_000_000):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode) as tar:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(data), mtime
            tar.addfile(info, io.BytesIO(data))
    return path


def write_zip(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def read_images(output_directory):
    return pd.read_parquet(f"{output_directory}/images").sort_values(["image", "page"], ignore_index=True)


def read_errors(output_directory):
    return read_images(output_directory).dropna(subset="error").set_index("image").error.to_dict()


def read_texts(output_directory):
    """Return the words of each image, after asserting that the tables agree and have no duplicate rows."""
    rows, words = read_images(output_directory), pd.read_parquet(f"{output_directory}/words")
    assert not rows.duplicated(["image", "page"]).any()
    assert not words.duplicated(["image", "page", "word"]).any()
    assert rows.n_words.sum() == len(words)
    assert len(pd.read_parquet(f"{output_directory}/lines")) == len(words.drop_duplicates(["image", "page", "line"]))
    texts_by_image = words.groupby("image").text.agg(list).to_dict()
    assert texts_by_image.keys() <= set(rows.image)
    return {image: texts_by_image.get(image, []) for image in rows.image}


def get_expected_texts(files, prefix=""):
    colors = {name: Image.open(io.BytesIO(data)).getpixel((0, 0)) for name, data in files.items()}
    return {prefix + name: [f"w{text}"] * words for name, (words, text, _) in colors.items()}


class FakeDaskClient(ThreadPoolExecutor):
    """The part of a Dask client that a job uses. Tasks run on a thread of this process."""

    status, loop = "running", None

    @override
    def submit(self, _, job_id, task, **options):
        future = super().submit(lambda: ("here", process_pool._execute_task(task)))
        future.release = lambda: None
        return future

    def nthreads(self):
        return {"here": 1}

    def run(self, *arguments, **options):
        return {}

    def cancel(self, futures):
        self.shutdown(cancel_futures=True)


class FakeAsCompleted:
    """The part of `distributed.as_completed` that a job uses, for the futures of `FakeDaskClient`."""

    def __init__(self, **options):
        self.queue = SimpleQueue()

    def add(self, future):
        future.add_done_callback(lambda _: future.cancelled() or self.queue.put((future, future.result())))


def run_job_in_process(source, output_directory, **options):
    pipeline = fake_pipeline.create_pipeline(**{name: options.pop(name) for name in OPTIONS if name in options})
    try:
        with FakeDaskClient(1) as client, patch("distributed.as_completed", FakeAsCompleted):
            return textloc.annotate(source, output_directory, client, pipeline=pipeline, progress=False, **options)
    finally:
        worker_context.get_worker_context.cache_clear()


@contextmanager
def kill_after_steps(steps):
    """Simulate a kill: every move or removal of a file fails after the first `steps`."""
    count = itertools.count()

    def wrap_operation(operation):
        def run_step(*arguments):
            if next(count) >= steps:
                raise OSError("killed")
            operation(*arguments)

        return run_step

    try:
        with patch.multiple(
            StoragePath,
            move_to=wrap_operation(StoragePath.move_to),
            remove_file=wrap_operation(StoragePath.remove_file),
        ):
            yield
    except textloc.TextlocError as error:
        if "killed" not in str(error):
            raise


def take_snapshot(directory):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.rglob("*") if path.is_file()}


def read_visible_files(output_directory):
    """Return the content of every file of a result outside its work directory."""
    return {path: data for path, (data, _) in take_snapshot(output_directory).items() if ".textloc" not in path.parts}


def start_command(*arguments, **options):
    """Start `textloc annotate` in a subprocess, with the fake pipeline."""
    main = "import textloc.cli, fake_pipeline; textloc.cli.main(fake_pipeline.create_pipeline)"
    command = [sys.executable, "-c", main, "annotate", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def finish_command(process):
    """Wait for a process. Return its exit status and standard error."""
    _, stderr = process.communicate(timeout=TIMEOUT)
    assert "Traceback" not in stderr, stderr
    return process.returncode, stderr


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def list_partitions(output_directory):
    return sorted((output_directory / "images").glob("*.parquet"))
