import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from textloc.core import parallel_compilation

CALLEE = "from textloc.core.kernels import kernel\n@kernel\ndef inner(): return {}\n"
CALLER = """
from callee import inner
from textloc.core.kernels import kernel
@kernel
def outer(): return inner() + 1
print(outer(), len(outer.stats.cache_hits))
"""


@pytest.fixture
def run_kernel(tmp_path):
    """Run a kernel from an unwritable directory, with no home directory. Return its value and cache hit count."""
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "__pycache__").touch()  # Unlike a mode, a file in the way also stops root.
    (tmp_path / "tmp").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_"))}
    environment |= {"HOME": os.devnull, "TMPDIR": str(tmp_path / "tmp")}

    def run_kernel(value):
        (tmp_path / "callee.py").write_text(CALLEE.format(value))
        output = subprocess.check_output([sys.executable, tmp_path / "caller.py"], env=environment)
        return tuple(map(int, output.split()))

    return run_kernel


def test_read_only_install_caches_and_invalidates_on_callee_change(run_kernel):
    assert [run_kernel(1), run_kernel(1), run_kernel(2)] == [(2, 0), (2, 1), (3, 0)]


def test_concurrent_processes_compile_a_kernel_once(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, tmp_path / "caller.py"]
    processes = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert sorted(process.communicate()[0].split() for process in processes) == [["2", "0"], ["2", "1"], ["2", "1"]]


@pytest.mark.parametrize(("cpu_count", "expected"), [(1, []), (2, ["a", "b", "c"]), (8, ["a", "b", "c"])])
def test_compile_in_parallel_runs_each_task_once_per_cache(tmp_path, monkeypatch, cpu_count, expected):
    (tmp_path / "cache").mkdir()
    (output_directory := tmp_path / "output").mkdir()
    cached_kernel = SimpleNamespace(stats=SimpleNamespace(cache_path=tmp_path / "cache"))
    monkeypatch.setattr(parallel_compilation, "measure_quad", cached_kernel)
    monkeypatch.setattr("dask.system.CPU_COUNT", cpu_count)
    parallel_compilation.compile_in_parallel("test", [(output_directory / name).mkdir for name in "abc"])
    parallel_compilation.compile_in_parallel("test", [(output_directory / name).mkdir for name in "def"])
    assert sorted(path.name for path in output_directory.iterdir()) == expected


def test_world_writable_cache_directory_is_rejected(run_kernel, tmp_path):
    directory = tmp_path / "tmp" / f"textloc-kernels-{os.getuid()}"
    directory.mkdir()
    directory.chmod(0o777)
    assert run_kernel(1) == (2, 0)
    assert not list(directory.iterdir())
