"""Filling an empty kernel cache on several cores. Numba compiles on one thread, so this needs several processes."""

import os
import pickle
import subprocess
import sys
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import llvmlite.binding
import numba

from textloc.core.geometry_kernels import measure_quad
from textloc.core.kernels import lock_file

KERNEL_PACKAGES = ("core", "layout", "methods", "recognition")
_CHILD_PROGRAM = "import gc, pickle, sys; gc.disable(); [task() for task in pickle.load(sys.stdin.buffer)]"


def compile_in_parallel(name: str, tasks: Sequence[Callable[[], object]]) -> None:
    """Run `tasks` for their effect on the kernel cache, once per cache directory and version of the code.

    The first task runs in this process, and the others in child processes. Concurrent callers wait for the first one.
    This is only an optimization: a kernel that is missing afterwards compiles on its first call.

    Args:
        name: Identifies the set of tasks.
        tasks: Picklable functions that call disjoint sets of kernels, the slowest to compile first.
    """
    cache_directory = getattr(getattr(measure_quad, "stats", None), "cache_path", None)
    if cache_directory is None or getattr(sys, "frozen", False):
        return
    marker = Path(cache_directory, f"compiled-{name}-{_compute_cache_version():08x}")
    if marker.exists():
        return
    from dask.system import CPU_COUNT  # respects a container's CPU quota

    with lock_file(marker.with_suffix(".lock")), ExitStack() as children:
        if marker.exists() or (child_count := min(CPU_COUNT, len(tasks)) - 1) < 1:
            return
        with suppress(OSError):  # no process can be started, or the cache is not writable
            processes = [_start_child(tasks[1 + index :: child_count], children) for index in range(child_count)]
            tasks[0]()
            for process in processes:
                process.wait()
            marker.touch()


def _start_child(tasks: Sequence[Callable[[], object]], stack: ExitStack) -> subprocess.Popen:
    """Start a process that runs `tasks`, and is killed if it still runs when `stack` closes."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    command = [sys.executable, "-P", "-c", _CHILD_PROGRAM]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment)
    stack.enter_context(process)
    stack.callback(process.kill)
    assert process.stdin is not None
    with process.stdin:
        pickle.dump(tasks, process.stdin)
    return process


def _compute_cache_version() -> int:
    """Return a checksum of what invalidates cached kernels: their sources, Python, Numba and the processor."""
    package = Path(__file__).parents[1]
    sources = [path.read_bytes() for name in KERNEL_PACKAGES for path in sorted((package / name).rglob("*.py"))]
    platform = f"{sys.version} {numba.__version__} {llvmlite.binding.get_host_cpu_name()}"
    return zlib.crc32(b"".join(sources) + platform.encode())
