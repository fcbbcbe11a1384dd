"""The cost of `detect_batch` against the bare pipeline, and its rate on a Dask DataFrame.

    python jobs/benchmarks/batch.py overhead [--images 500]
    python jobs/benchmarks/batch.py scaling [--images 6000] [--workers 2]

The inputs are the photographs of icdar2003/train, saved as 256-pixel JPEG thumbnails. The bare pipeline decodes and
annotates them in one warm process, and builds no table.
"""

import argparse
import io
import os
import tempfile
import time
from collections.abc import Callable
from itertools import batched, cycle, islice
from pathlib import Path

import cv2
import dask.dataframe as dd
import pandas as pd
import psutil
import pyarrow.parquet as pq
from distributed import Client, LocalCluster
from job.resource_monitor import Measurement, print_table
from PIL import Image

import textloc
from textloc.io.decoding import open_pages

THUMBNAIL_SIZE = (256, 256)
PARTITION_IMAGES = 125
MAX_OVERHEAD, MIN_EFFICIENCY, MAX_MEMORY_GROWTH = 0.03, 0.85, 1.1
ANY_LOOPBACK_PORT = "127.0.0.1:0"


def encode_thumbnails(directory: Path) -> list[bytes]:
    thumbnails = []
    for path in sorted(directory.rglob("*.[jJ][pP][gG]")):
        with Image.open(path) as image:
            image.thumbnail(THUMBNAIL_SIZE)
            image.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=90)
        thumbnails.append(file.getvalue())
    if not thumbnails:
        raise SystemExit(f"no photographs in {directory}: pass --data or set TEXTLOC_DATA")
    return thumbnails


def run_bare_pipeline(contents: list[bytes]) -> None:
    detect_words = textloc.Pipeline().load()
    for content in contents:
        detect_words(next(open_pages(content)))


def time_call(function: Callable[[list[bytes]], object], contents: list[bytes]) -> float:
    start_time = time.process_time()
    function(contents)
    return time.process_time() - start_time


def measure_overhead(contents: list[bytes], round_count: int = 3) -> list[Measurement]:
    """Alternate the two on all of `contents`, and compare their fastest rounds."""
    rounds = [
        (time_call(run_bare_pipeline, contents), time_call(textloc.detect_batch, contents)) for _ in range(round_count)
    ]
    bare_seconds, batch_seconds = map(min, zip(*rounds, strict=True))
    overhead = batch_seconds / bare_seconds - 1
    return [
        Measurement(f"Bare pipeline, {len(contents)} thumbnails", f"{1000 * bare_seconds / len(contents):.2f} ms each"),
        Measurement("Overhead of detect_batch", f"{overhead:+.1%}", "3%", overhead <= MAX_OVERHEAD),
    ]


def get_cpu_seconds() -> float:
    return time.process_time()


def get_worker_memory() -> float:
    return psutil.Process().memory_info().rss / 1e6


def measure_scaling(contents: list[bytes], worker_count: int, directory: Path) -> list[Measurement]:
    """Time Parquet to Parquet on warm workers. Memory is sampled after the first half and after the second."""
    sample = contents[:1000]
    bare_rate = len(sample) / time_call(run_bare_pipeline, sample)
    paths = []
    for index, partition in enumerate(batched(contents, PARTITION_IMAGES, strict=False)):
        paths.append(directory / f"{index:05}.parquet")
        pd.DataFrame({"jpg": partition}).to_parquet(paths[-1])
    addresses = {"dashboard_address": ANY_LOOPBACK_PORT, "worker_dashboard_address": ANY_LOOPBACK_PORT}
    with (
        LocalCluster(n_workers=worker_count, threads_per_worker=1, host="127.0.0.1", **addresses) as cluster,
        Client(cluster) as client,
    ):
        client.run(textloc.detect_batch, contents[:PARTITION_IMAGES])
        start_cpu_seconds = sum(client.run(get_cpu_seconds).values())
        seconds, memory = 0.0, []
        for index, half in enumerate((paths[: len(paths) // 2], paths[len(paths) // 2 :])):
            start_time = time.perf_counter()
            textloc.detect_batch(dd.read_parquet(half)).to_parquet(directory / f"rows-{index}")
            seconds += time.perf_counter() - start_time
            memory.append(max(client.run(get_worker_memory).values()))
        cpu_seconds = sum(client.run(get_cpu_seconds).values()) - start_cpu_seconds
    if sum(len(pq.read_table(path, columns=["status"])) for path in directory.glob("rows-*")) != len(contents):
        raise SystemExit("the number of rows differs from the number of images")
    efficiency = len(contents) / seconds / (worker_count * bare_rate)
    return [
        Measurement("Bare pipeline, one core", f"{bare_rate:.1f} images/s"),
        Measurement(f"Dask, {worker_count} workers", f"{len(contents) / seconds:.1f} images/s"),
        Measurement("The same, per CPU second of a worker", f"{len(contents) / cpu_seconds:.1f} images/s"),
        Measurement(f"Against {worker_count} bare cores", f"{efficiency:.1%}", "85%", efficiency >= MIN_EFFICIENCY),
        Measurement(
            "Worker memory: halfway; at the end",
            "{:.0f} MB; {:.0f} MB".format(*memory),
            "flat",
            memory[1] <= MAX_MEMORY_GROWTH * memory[0],
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=["overhead", "scaling"])
    parser.add_argument("--data", type=Path, default=os.environ.get("TEXTLOC_DATA", "."), help="default: $TEXTLOC_DATA")
    parser.add_argument("--images", type=int)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    image_count = options.images or (500 if options.benchmark == "overhead" else 6000)
    contents = list(islice(cycle(encode_thumbnails(options.data / "icdar2003/train")), image_count))
    textloc.detect_batch(contents[:50])
    if options.benchmark == "overhead":
        print_table(measure_overhead(contents))
    else:
        with tempfile.TemporaryDirectory() as directory:
            print_table(measure_scaling(contents, options.workers, Path(directory)))


if __name__ == "__main__":
    main()
