"""Memory and time on a million small images in tar shards, a rerun, and `evaluate` on the result.

The shards are hard links to one file of 64x32 JPEGs, so they are read from the page cache.
"""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import samples
from resource_monitor import Measurement, measure_memory_growth, run_textloc

from textloc.results import Result

SHARDS = 100
# Time counts as linear within this factor.
MAX_TIME_GROWTH = 1.1


def run_benchmark(temporary_directory: Path, images: int, workers: int) -> list[Measurement]:
    shard_size = images // SHARDS
    shard = samples.write_shard(temporary_directory / "shard.tar", shard_size)
    (source := temporary_directory / "shards").mkdir()
    for index in range(SHARDS):
        os.link(shard, source / f"{index:02d}.tar")
    output_directory, cluster = temporary_directory / "out", ("--workers", workers)

    tenth_run = run_textloc("annotate", source / "0?.tar", "-o", temporary_directory / "tenth", *cluster)
    full_run = run_textloc("annotate", source, "-o", output_directory, *cluster)
    rerun = run_textloc("annotate", source, "-o", output_directory, *cluster)
    scoring = run_textloc(
        "evaluate",
        output_directory,
        "--truth",
        _write_labels(temporary_directory / "labels.parquet", shard_size),
        *cluster,
    )

    result = Result(output_directory)
    names = result.images(["image"])["image"]
    rows, distinct, count = len(names), len(names.unique()), shard_size * SHARDS
    growth, rerun_fraction = full_run.seconds / (10 * tenth_run.seconds), rerun.seconds / full_run.seconds
    driver, scorer = max(full_run.driver_peak, rerun.driver_peak), max(scoring.driver_peak, scoring.worker_peak)
    return [
        Measurement(f"{count // 10:,} images", f"{tenth_run.seconds:.1f} s"),
        Measurement(f"{count:,} images", f"{full_run.seconds:.1f} s, {count / full_run.seconds:,.0f} images/s"),
        Measurement(
            "Time an image, against the tenth's", f"{growth:.2f}", f"{MAX_TIME_GROWTH}", growth <= MAX_TIME_GROWTH
        ),
        Measurement(
            "Rows of `images`; files",
            f"{rows:,}; {len(result.list_partitions())}",
            f"{count:,}",
            rows == distinct == count,
        ),
        Measurement("Driver's peak memory, either run", f"{driver:.0f} MB", "500 MB", driver < 500),
        measure_memory_growth(full_run),
        Measurement("Worker's peak memory", f"{full_run.worker_peak:.0f} MB"),
        Measurement(
            "Rerun with nothing to do", f"{rerun.seconds:.1f} s, {rerun_fraction:.1%}", "5%", rerun_fraction < 0.05
        ),
        Measurement(
            "`evaluate`: time, largest process", f"{scoring.seconds:.0f} s, {scorer:.0f} MB", "1 GB", scorer < 1000
        ),
    ]


def _write_labels(path: Path, shard_size: int) -> Path:
    """A row for every image; that of an image without a word has no box."""
    shard_samples = [samples.get_sample(index) for index in range(shard_size)]
    boxes = zip(*(sample.box or (None,) * 4 for sample in shard_samples), strict=True)
    columns = dict(zip(("x0", "y0", "x1", "y1"), boxes, strict=True)) | {
        "text": [sample.word for sample in shard_samples]
    }
    shards = (
        [f"{shard:02d}.tar/{samples.get_file_name(index)}" for index in range(shard_size)] for shard in range(SHARDS)
    )
    pq.write_table(pa.concat_tables(pa.table({"image": names} | columns) for names in shards), path)
    return path
