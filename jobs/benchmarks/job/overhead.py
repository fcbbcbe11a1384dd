"""The CPU time that the driver and a real scheduler spend on a batch, and how many workers they can supply.

The workers run a stub pipeline, in batches of the size that a long job on ordinary photos reaches. The cost of a job of
one image is subtracted. Everything else, such as listing, indexing, merging and heartbeats, is charged to the batches.
"""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
import samples
from distributed import Client
from resource_monitor import Measurement, create_environment
from stub_pipeline import create_pipeline

import textloc
from textloc.engine import batch_sizing

# The projection is for images of this cost, and keeps the busier process idle half of the time.
IMAGE_SECONDS = 0.02
LOAD = 0.5
BATCH_SIZE = round(batch_sizing.MAX_BATCH_SECONDS / IMAGE_SECONDS)
SHARD_SIZE = 10_000
MIN_WORKER_COUNTS = {"shards": 1_000, "directory": 400}


def run_benchmark(temporary_directory: Path, images: int) -> list[Measurement]:
    (shards := temporary_directory / "shards").mkdir()
    shard = samples.write_shard(temporary_directory / "shard.tar", SHARD_SIZE)
    for index in range(images // SHARD_SIZE):
        os.link(shard, shards / f"{index}.tar")
    for name, count in ("warm-up", 2), ("single", 1), ("directory", images):
        samples.write_directory(temporary_directory / name, count)

    scheduler_file = temporary_directory / "scheduler.json"
    with ExitStack() as stack:
        scheduler = _start_dask(stack, scheduler_file, "scheduler", "--port", "0")
        _start_dask(stack, scheduler_file, "worker", "--nthreads", "2", "--no-nanny")
        client = stack.enter_context(Client(scheduler_file=str(scheduler_file), timeout=60))
        client.wait_for_workers(1)
        sizes = dict.fromkeys(("MAX_BATCH_SIZE", "INITIAL_BATCH_SIZE"), BATCH_SIZE)
        stack.enter_context(patch.multiple(batch_sizing, **sizes, MIN_BATCH_SECONDS=batch_sizing.MAX_BATCH_SECONDS))
        cpu_seconds, image_counts = {}, {}
        for name in ("warm-up", "single", *MIN_WORKER_COUNTS):
            source, output_directory = temporary_directory / name, temporary_directory / f"{name}-result"
            start_times = np.array([time.process_time(), sum(scheduler.cpu_times()[:2])])
            summary = textloc.annotate(source, output_directory, client, pipeline=create_pipeline(), progress=False)
            cpu_seconds[name] = [time.process_time(), sum(scheduler.cpu_times()[:2])] - start_times
            image_counts[name] = summary.annotated

    measurements = []
    for name, min_count in MIN_WORKER_COUNTS.items():
        batch_seconds = (cpu_seconds[name] - cpu_seconds["single"]) * BATCH_SIZE / image_counts[name]
        worker_count = LOAD * batch_sizing.MAX_BATCH_SECONDS / batch_seconds.max()
        costs = ", ".join(f"{1e3 * seconds:.1f} ms" for seconds in batch_seconds)
        title = f"{name}: workers supplied at {1e3 * IMAGE_SECONDS:.0f} ms an image and {LOAD:.0%} load"
        measurements += [
            Measurement(f"{name}: driver's and scheduler's CPU time for {BATCH_SIZE} images", costs),
            Measurement(title, f"{worker_count:,.0f}", f"{min_count:,}", bool(worker_count >= min_count)),
        ]
    return measurements


def _start_dask(stack: ExitStack, scheduler_file: Path, *arguments: str) -> psutil.Popen:
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", "dask", *arguments, *loopback, "--scheduler-file", str(scheduler_file)]
    process = stack.enter_context(psutil.Popen(command, stderr=subprocess.DEVNULL, env=create_environment()))
    stack.callback(process.kill)
    return process
