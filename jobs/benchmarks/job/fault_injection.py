"""Jobs that are killed at seeded random times and resumed, against uninterrupted ones.

The job is in turn a first run, an `--overwrite`, a `--refresh`, and the migration of a result of format 1 or 2. The
target is in turn the driver, all processes, one worker, and the driver by Ctrl-C. One kill in five happens during
start-up, and the others between the first change to the result and the end. A job that ends first is not counted.

`--format-1` and `--format-2` name checkouts of the releases that write the results to migrate. By default, those
results are derived from one of the current format.
"""

import itertools
import json
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import samples
from resource_monitor import Measurement, build_textloc_command, create_environment, read_tables, run_textloc

TARGETS = ("driver", "all", "worker", "ctrl-c")
STARTUP_KILL_FRACTION = 0.2
# Each format only appends columns to those of the previous one.
COLUMN_COUNTS = {1: {"words": 13, "images": 10}, 2: {"words": 15, "lines": 11, "images": 18}}
FORMAT_1_KEYS = "textloc", "source", "root", "method", "settings", "models", "started", "finished", "summary"
PARTITION_COUNT = 20


class Job(NamedTuple):
    """A command, and the result that it starts from."""

    source: Path
    template: Path
    options: tuple[str, ...] = ()

    def start_process(self, output_directory: Path) -> psutil.Popen:
        if not output_directory.exists():
            shutil.copytree(self.template, output_directory)
        command = build_textloc_command("annotate", self.source, "-o", output_directory, "--workers", 2, *self.options)
        # A shell's background job inherits an ignored SIGINT.
        return psutil.Popen(
            command, stderr=subprocess.DEVNULL, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        )

    def has_begun(self, output_directory: Path) -> bool:
        return _read_metadata(output_directory) != _read_metadata(self.template)

    def has_finished(self, output_directory: Path) -> bool:
        return self.has_begun(output_directory) and _read_metadata(output_directory)["finished"] is not None


def run_benchmark(
    temporary_directory: Path, runs: int, images: int, seed: int, format_1: str, format_2: str
) -> list[Measurement]:
    jobs = _create_jobs(temporary_directory, images, {1: format_1, 2: format_2})
    references = {name: _time_job(job, temporary_directory / f"reference {name}") for name, job in jobs.items()}
    rng, killed, unfinished, equal = random.Random(seed), Counter(), Counter(), Counter()
    for attempt in itertools.count():
        if (count := killed.total()) == runs:
            break
        name, target = list(jobs)[count % len(jobs)], TARGETS[count % len(TARGETS)]  # the lengths are coprime
        job, (startup_seconds, work_seconds, expected) = jobs[name], references[name]
        process = job.start_process(output_directory := temporary_directory / f"out-{attempt}")
        if rng.random() < STARTUP_KILL_FRACTION:
            time.sleep(rng.uniform(0, startup_seconds))
        else:
            _wait_until(process, job.has_begun, output_directory)
            time.sleep(rng.uniform(0, work_seconds))
        was_killed = process.poll() is None and not job.has_finished(output_directory) and _kill_target(process, target)
        status = process.wait()
        if was_killed:
            killed[name] += 1
            unfinished[name] += job.has_begun(output_directory) and not job.has_finished(output_directory)
            if target != "worker":  # a job that loses a worker must finish by itself
                status = 0 if job.has_finished(output_directory) else job.start_process(output_directory).wait()
            equal[name] += status == 0 and read_tables(output_directory) == expected
    return [
        *(
            Measurement(f"{name}: killed, left unfinished, equal", f"{killed[name]}, {unfinished[name]}, {equal[name]}")
            for name in jobs
        ),
        Measurement(
            "Equal to the uninterrupted job once resumed", f"{equal.total()}", f"{runs}", equal.total() == runs
        ),
    ]


def _create_jobs(temporary_directory: Path, image_count: int, checkouts: dict[int, str]) -> dict[str, Job]:
    source = samples.write_directory(temporary_directory / "source", image_count // 2)
    samples.write_shard(source / "shard.tar", image_count // 2)
    (source / "corrupt.jpg").write_bytes(b"not an image")
    (source / "notes.txt").write_bytes(b"skipped")
    (empty_result := temporary_directory / "empty").mkdir()
    (deleted_file := source / "deleted.jpg").write_bytes(samples.get_sample(0).jpeg + b"unique")
    run_textloc("annotate", source, "-o", result := temporary_directory / "finished")
    older_result = shutil.copytree(result, temporary_directory / "older")
    metadata = _read_metadata(result)
    (older_result / "run.json").write_text(
        json.dumps(metadata | {"runs": [metadata["runs"][0] | {"textloc": "0.0.1"}]})
    )
    jobs = {
        "First run": Job(source, empty_result),
        "`--overwrite`": Job(source, result, ("--overwrite",)),
        "`--refresh`": Job(source, older_result, ("--refresh",)),
    }
    for version, checkout in checkouts.items():
        template = temporary_directory / f"format-{version}"
        if checkout:
            run_textloc("annotate", source, "-o", template, env=create_environment(checkout), cwd=checkout)
        else:
            _convert_result(result, template, version)
        assert _read_metadata(template)["format"] == version
        jobs[f"Migration of format {version}"] = Job(source, template)
    deleted_file.unlink()
    return jobs


def _convert_result(result: Path, target: Path, version: int) -> None:
    """Write `result` to `target` in an earlier format."""
    names = pq.read_table(result / "images")["image"].to_pylist()
    for table, column_count in COLUMN_COUNTS[version].items():
        rows = pq.read_table(result / table).select(range(column_count))
        (target / table).mkdir(parents=True)
        for index in range(PARTITION_COUNT):
            partition_rows = rows.filter(pc.is_in(rows["image"], pa.array(names[index::PARTITION_COUNT], pa.string())))
            pq.write_table(partition_rows, target / table / f"part-{index:08d}-00000000.parquet")
    metadata = _read_metadata(result)
    metadata = {key: metadata[key] for key in (FORMAT_1_KEYS if version == 1 else metadata)}
    (target / "run.json").write_text(json.dumps(metadata | {"format": version}))


def _time_job(job: Job, output_directory: Path) -> tuple[float, float, list]:
    """Return the seconds until a job first changes its result, the seconds from then to its end, and its tables."""
    start_time, process = time.perf_counter(), job.start_process(output_directory)
    _wait_until(process, job.has_begun, output_directory)
    startup_seconds = time.perf_counter() - start_time
    _wait_until(process, job.has_finished, output_directory)
    work_seconds = time.perf_counter() - start_time - startup_seconds
    if process.wait():
        raise SystemExit(f"the uninterrupted job in {output_directory} failed")
    return startup_seconds, work_seconds, read_tables(output_directory)


def _read_metadata(output_directory: Path) -> dict | None:
    path = output_directory / "run.json"
    return json.loads(path.read_text()) if path.exists() else None


def _wait_until(process: psutil.Popen, condition: Callable[[Path], bool], output_directory: Path) -> None:
    while process.poll() is None and not condition(output_directory):
        time.sleep(0.01)


def _kill_target(driver: psutil.Popen, target: str) -> bool:
    with suppress(psutil.NoSuchProcess):
        workers = driver.children()
        processes = {"worker": workers[:1], "all": [*workers, driver]}.get(target, [driver])
        for process in processes:
            process.send_signal(signal.SIGINT if target == "ctrl-c" else signal.SIGKILL)
        return bool(processes)
    return False
