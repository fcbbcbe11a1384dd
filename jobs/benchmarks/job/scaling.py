"""The job's rate on photos, including start-up, against a baseline loop on one core.

The baseline reads, decodes and annotates the same photos in one warm process, and stores nothing. It is also
run in as many processes at once as there are workers, which shows what the machine itself can give.
"""

import math
import multiprocessing
import os
import time
from pathlib import Path

from PIL import Image
from resource_monitor import Measurement, measure_memory_growth, run_textloc

BASELINE_IMAGE_COUNT = 1500
TWELVE_MEGAPIXELS = (4000, 3000)
LARGE_IMAGES = 12


def list_images(data: Path) -> list[Path]:
    paths = sorted(path for path in data.resolve().rglob("*") if path.suffix.lower() == ".jpg")
    if not paths:
        raise SystemExit(f"no photos in {data}: give --data or set TEXTLOC_DATA")
    return paths


def create_linked_directory(directory: Path, paths: list[Path]) -> Path:
    directory.mkdir()
    for index, path in enumerate(paths):
        (directory / f"{index:07d}.jpg").symlink_to(path)
    return directory


def run_benchmark(temporary_directory: Path, images: int, workers: int, data: Path) -> list[Measurement]:
    paths = list_images(data)[:images]
    rounds = round(images / len(paths))  # whole rounds, so that the job and the loop see the same mix
    source = create_linked_directory(temporary_directory / "photos", paths * rounds)
    (large := temporary_directory / "large").mkdir()
    for index, path in enumerate(paths[:: math.ceil(len(paths) / LARGE_IMAGES)]):
        Image.open(path).convert("RGB").resize(TWELVE_MEGAPIXELS).save(large / f"{index}.jpg", quality=90)

    large_run = run_textloc("annotate", large, "-o", temporary_directory / "large-out", "--workers", 1)
    baseline_paths = paths * min(rounds, math.ceil(BASELINE_IMAGE_COUNT / len(paths)))
    single_rate, parallel_rate = (
        _measure_baseline_rate(baseline_paths, 1),
        _measure_baseline_rate(baseline_paths, workers),
    )
    job = run_textloc("annotate", source, "-o", temporary_directory / "out", "--workers", workers)

    count = rounds * len(paths)
    efficiency = count / job.seconds / (workers * single_rate)
    return [
        Measurement("Baseline loop, one core", f"{single_rate:.1f} images/s"),
        Measurement(
            f"Baseline loop, {workers} processes",
            f"{parallel_rate:.1f} images/s ({parallel_rate / workers / single_rate:.0%})",
        ),
        Measurement(
            f"Job, {count:,} images, {workers} workers", f"{count / job.seconds:.1f} images/s, {job.seconds:.1f} s"
        ),
        Measurement(f"Job against {workers} baseline cores", f"{efficiency:.1%}", "85%", efficiency >= 0.85),
        Measurement("Peak memory: driver, worker", f"{job.driver_peak:.0f} MB, {job.worker_peak:.0f} MB"),
        measure_memory_growth(job),
        Measurement(
            "Worker on 12 megapixels", f"{large_run.worker_peak:.0f} MB", "400 MB", large_run.worker_peak < 400
        ),
    ]


def _measure_baseline_rate(paths: list[Path], processes: int) -> float:
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        return sum(pool.map(_run_baseline_loop, [paths] * processes, chunksize=1))


def _run_baseline_loop(paths: list[Path]) -> float:
    from textloc import Pipeline
    from textloc.io.decoding import open_pages

    Pipeline().warm_up()
    find_words = Pipeline().load()
    start_time = time.perf_counter()
    for path in paths:
        for page in open_pages(path.read_bytes()):
            find_words(page)
    return len(paths) / (time.perf_counter() - start_time)
