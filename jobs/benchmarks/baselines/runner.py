"""Collection of each system's predictions from a separate process, with timing or from a cache."""

import hashlib
import json
import math
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from environments import get_interpreter
from systems import SYSTEMS, Prediction

ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OMP_THREAD_LIMIT": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
WARM_UP_IMAGES, ROUND_COUNT = 2, 10


class BaselineRun(NamedTuple):
    """One system on some files."""

    predictions: list[Prediction]
    milliseconds: float | None = None  # of CPU time per file
    megabytes: float | None = None


def is_peer(system: str) -> bool:
    return SYSTEMS[system][0] != "textloc"


def run_timed(systems: list[str], files: list[Path], environments_directory: Path) -> dict[str, BaselineRun]:
    """Run the systems in alternation on one core, so that a change in the machine's speed affects all equally."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    responses: dict[str, list[dict]] = {system: [] for system in systems}
    with ExitStack() as stack:
        processes = {system: stack.enter_context(_start_system(system, environments_directory)) for system in systems}
        for process in processes.values():
            _request_predictions(process, files[:WARM_UP_IMAGES])
        step = math.ceil(len(files) / ROUND_COUNT)
        for first in range(0, len(files), step):
            for system, process in processes.items():
                responses[system].append(_request_predictions(process, files[first : first + step]))
    return {
        system: BaselineRun(
            [Prediction(**prediction) for response in rounds for prediction in response["files"]],
            1000 * sum(response["seconds"] for response in rounds) / len(files),
            rounds[-1]["megabytes"],
        )
        for system, rounds in responses.items()
    }


def run_cached(system: str, files: list[Path], environments_directory: Path, cache: Path) -> BaselineRun:
    """Run textloc on all `files`, or a peer on those whose content is not in `cache`."""
    if not is_peer(system):
        with _start_system(system, environments_directory) as process:
            return BaselineRun(
                [Prediction(**prediction) for prediction in _request_predictions(process, files)["files"]]
            )
    cache_paths = {file: cache / system / f"{hashlib.sha256(file.read_bytes()).hexdigest()}.json" for file in files}
    if uncached := [file for file in files if not cache_paths[file].exists()]:
        (cache / system).mkdir(parents=True, exist_ok=True)
        with _start_system(system, environments_directory) as process:
            for file in uncached:
                temporary_path = cache_paths[file].with_suffix(".draft")
                temporary_path.write_text(json.dumps(_request_predictions(process, [file])["files"][0]))
                temporary_path.replace(cache_paths[file])
    return BaselineRun([Prediction(**json.loads(cache_paths[file].read_text())) for file in files])


def _start_system(system: str, environments_directory: Path) -> subprocess.Popen:
    variables = os.environ | ONE_THREAD
    if system == "hybrid-ppocr":
        site = get_interpreter("rapidocr", environments_directory).parents[1]
        variables["TEXTLOC_PPOCR"] = str(next(site.rglob("*rec*.onnx")))
    command = [
        get_interpreter(SYSTEMS[system][0], environments_directory),
        Path(__file__).parent / "systems.py",
        system,
    ]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables, text=True)


def _request_predictions(process: subprocess.Popen, files: list[Path]) -> dict:
    print(json.dumps([str(file) for file in files]), file=process.stdin, flush=True)
    if not (response := process.stdout.readline()):
        sys.exit(f"{process.args[-1]} failed")
    return json.loads(response)
