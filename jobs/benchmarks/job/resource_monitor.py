"""Runs textloc as a user does, and measures its time and memory."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

SAMPLE_SECONDS = 0.1
# Memory counts as flat within this factor.
MAX_MEMORY_GROWTH = 1.25
_SORT_KEYS = {
    "words": ("image", "page", "word"),
    "lines": ("image", "page", "line"),
    "images": ("image", "page"),
    "skipped": ("path", "reason"),
}


class Measurement(NamedTuple):
    name: str
    value: str
    required: str = ""
    is_met: bool | None = None


class ProcessUsage(NamedTuple):
    """A command's process is the driver, and its descendants are workers. Memory is resident MB, imports included."""

    seconds: float
    cpu_seconds: float  # with the children that it waited for
    driver_peak: float
    worker_peak: float
    total_peak: float  # of all the processes together, at one sample
    worker_memory: list[float]  # of the largest worker, at each sample


def build_textloc_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "textloc", *map(str, arguments)]


def create_environment(checkout: str = "") -> dict[str, str]:
    """Return an environment in which Python imports the modules of this directory, and textloc from `checkout`."""
    paths = checkout, str(Path(__file__).parent), os.environ.get("PYTHONPATH")
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def run_textloc(*arguments: object, **options: object) -> ProcessUsage:
    return run_command(build_textloc_command(*arguments), **options)


def run_command(command: list, **options: object) -> ProcessUsage:
    """Run a command to its end, sampling its memory. `options` are Popen's; a stream should be a file, not a pipe."""
    start_time, ended = time.perf_counter(), threading.Event()
    driver = psutil.Popen(command, **{"stdout": sys.stderr} | options)
    with ThreadPoolExecutor(1) as thread:
        sampled = thread.submit(_sample_memory, driver, ended)
        try:
            _, status, usage = os.wait4(driver.pid, 0)
            seconds = time.perf_counter() - start_time
        finally:
            ended.set()
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return ProcessUsage(seconds, usage.ru_utime + usage.ru_stime, *sampled.result())


def get_peak_memory(process: psutil.Process | None = None) -> float:
    """Return a process's peak memory in MB on Linux, and its current memory elsewhere. Defaults to this process."""
    process = process or psutil.Process()
    if sys.platform != "linux":
        return process.memory_info().rss / 1e6
    with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
        return max((int(line.split()[1]) * 1024 / 1e6 for line in status if line.startswith("VmHWM")), default=0)


def measure_memory_growth(run: ProcessUsage) -> Measurement:
    """Compare a worker's median memory in the second and third tenths of a run, and in the last two."""
    tenth = len(run.worker_memory) // 10 or 1
    early, late = median(run.worker_memory[tenth : 3 * tenth]), median(run.worker_memory[-2 * tenth :])
    return Measurement(
        "Worker's memory: early, late",
        f"{early:.0f} MB, {late:.0f} MB",
        f"x{MAX_MEMORY_GROWTH}",
        late <= MAX_MEMORY_GROWTH * early,
    )


def read_tables(output_directory: Path, excluded_columns: tuple[str, ...] = ("seconds",)) -> list[list[dict]]:
    """Return the sorted rows of each table of a result, as any Parquet reader gives them."""
    import pyarrow.parquet as pq

    tables = []
    for name, keys in _SORT_KEYS.items():
        table = pq.read_table(output_directory / name).sort_by([(key, "ascending") for key in keys])
        tables.append(
            table.select([column for column in table.schema.names if column not in excluded_columns]).to_pylist()
        )
    return tables


def print_table(measurements: list[Measurement]) -> None:
    print("| Measure | Value | Required |\n|---|---|---|")
    for name, value, required, is_met in measurements:
        print(f"| {name} | {value} | {required}{' **missed**' * (is_met is False)} |")


def _sample_memory(driver: psutil.Process, ended: threading.Event) -> tuple[float, float, float, list[float]]:
    driver_peak, worker_peak, total_peak, memory = 0.0, 0.0, 0.0, []
    while not ended.wait(SAMPLE_SECONDS):
        with suppress(psutil.Error, OSError):  # a process may end at any moment
            driver_peak = max(driver_peak, get_peak_memory(driver))
            workers = driver.children(recursive=True)
            driver_size, *sizes = (process.memory_info().rss / 1e6 for process in (driver, *workers))
            total_peak = max(total_peak, driver_peak, driver_size + sum(sizes))
            if workers:
                worker_peak = max(worker_peak, *map(get_peak_memory, workers))
                memory.append(max(sizes))
    return driver_peak, worker_peak, total_peak, memory
