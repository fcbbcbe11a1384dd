"""Requests to `textloc serve` while real jobs commit and compact partitions in its result.

    python jobs/benchmarks/serve_during_job.py [--requests 1000] [--images 150]

The server starts before the first job. Each job adds `--images` images, and jobs repeat until there have been two and
enough requests. Requests stop when the last job ends.
"""

import argparse
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from job.resource_monitor import Measurement, build_textloc_command, print_table
from PIL import Image, ImageDraw, ImageFont
from serve import run_server

CLIENT_COUNT = 3
MIN_JOB_COUNT = 2
SEARCH_URLS = ["results?q=harbour", "results", "filters", "results?q=gate+harbor&order=newest"]


def write_images(directory: Path, image_count: int) -> None:
    directory.mkdir(parents=True)
    for index in range(image_count):
        image = Image.new("RGB", (480, 120), "white")
        ImageDraw.Draw(image).text(
            (20, 30), f"Harbour Gate {directory.name}{index}", "black", ImageFont.load_default(40)
        )
        image.save(directory / f"{index}.png")


def run_jobs(source: Path, output_directory: Path, image_count: int, is_enough: threading.Event) -> int:
    """Add images and annotate them until `is_enough` is set; return the number of jobs."""
    for job_count in count(1):
        write_images(source / str(job_count), image_count)
        command = build_textloc_command("annotate", source, "-o", output_directory, "--workers", 1)
        subprocess.run(command, check=True, capture_output=True)
        if job_count >= MIN_JOB_COUNT and is_enough.is_set():
            break
    return job_count


def measure_requests(directory: Path, min_request_count: int, image_count: int) -> list[Measurement]:
    output_directory, is_enough = directory / "out", threading.Event()
    durations, errors, partition_names = list[float](), list[str](), set[str]()

    def send_requests() -> None:
        page_urls: list[str] = []
        for search_url in cycle(SEARCH_URLS):
            for url in search_url, *page_urls:
                if jobs.done():
                    return
                start_time = time.perf_counter()
                try:
                    text = fetch_url(url).decode(errors="replace")
                except OSError as error:
                    errors.append(f"{url}: {error}")
                    continue
                finally:
                    durations.append(time.perf_counter() - start_time)
                if names := re.findall(r'data-preview="preview\?(image=[^&]*)', text):
                    errors.extend([f"{url}: duplicate results"] * (len(set(names)) < len(names)))
                    page_urls = [f"{route}?{names[-1]}&word=0&q=harbour" for route in ("preview", "viewer", "original")]
            partition_names.update(file.name for file in (output_directory / "images").glob("part-*"))
            if len(durations) >= min_request_count:
                is_enough.set()

    with ThreadPoolExecutor(1 + CLIENT_COUNT) as pool:
        jobs = pool.submit(run_jobs, directory / "photos", output_directory, image_count, is_enough)
        try:
            with run_server(output_directory) as (_, fetch_url):
                for client in [pool.submit(send_requests) for _ in range(CLIENT_COUNT)]:
                    client.result()
        finally:
            is_enough.set()
    removed_count = len(partition_names - {file.name for file in (output_directory / "images").iterdir()})
    print(*errors[:10], sep="\n")
    return [
        Measurement(
            f"Errors in {len(durations):,} requests during {jobs.result()} jobs",
            str(len(errors)),
            f"none in {min_request_count:,}",
            not errors and len(durations) >= min_request_count,
        ),
        Measurement("Partitions seen, and removed by compaction", f"{len(partition_names)}, {removed_count}"),
        Measurement("Median and longest response", f"{np.median(durations):.3f} s, {max(durations):.3f} s"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--requests", type=int, default=1000, help="the minimum number of requests")
    parser.add_argument("--images", type=int, default=150, help="the number of new images in each job")
    options = parser.parse_args()
    with TemporaryDirectory() as directory:
        print_table(measure_requests(Path(directory), options.requests, options.images))


if __name__ == "__main__":
    main()
