"""The Numba decorator that compiles and caches every hot loop."""

import fcntl
import os
import stat
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import is_jitted

OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with Numba: without the GIL, cached on disk, and with NumPy's rules for division by zero.

    The cache is invalidated by a change to the kernel's file, or to the file of any kernel imported into it by name.
    Other globals are frozen at compile time: pass weights as arguments.
    """
    # Numba names a kernel's cache after it, and would otherwise keep an old callee through an upgrade.
    if callees := _find_kernel_files(function.__globals__, {function.__code__.co_filename}):
        sources = b"".join(Path(file).read_bytes() for file in sorted(callees))
        function.__qualname__ += f"_{zlib.crc32(sources):08x}"
    compiled: Any = numba.njit(**OPTIONS)(function)
    if compiled is not function:  # as it is under NUMBA_DISABLE_JIT
        _enable_caching(compiled)
        compiled.get_call_template = partial(_resolve_without_literals, compiled.get_call_template)
        if directory := compiled.stats.cache_path:
            lock_path = Path(directory, f"{function.__module__}.{function.__name__}.lock")
            compiled.compile = partial(_compile_exclusively, compiled.compile, lock_path)
    return cast(Function, compiled)


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on `path` among processes. Proceed without one if the file system refuses it."""
    with ExitStack() as stack:
        with suppress(OSError):
            file = stack.enter_context(path.open("a"))
            fcntl.flock(file, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a forked child may have inherited the descriptor
        yield


def _resolve_without_literals(resolve_call: Callable[..., Any], argument_types: Any, keyword_types: Any) -> Any:
    """Type a call from another kernel. Numba would otherwise compile the callee again for each constant argument."""
    return resolve_call(tuple(map(numba.types.unliteral, argument_types)), keyword_types)


def _compile_exclusively(compile_kernel: Callable[[Any], Any], lock_path: Path, signature: Any) -> Any:
    """Compile in one process at a time: the others then load the cached code, and cannot corrupt the cache's index."""
    # Locks follow the call graph, which has no cycles. Numba's lock comes first, as it does when it compiles a callee.
    with global_compiler_lock, lock_file(lock_path):
        return compile_kernel(signature)


def _find_kernel_files(namespace: dict[str, Any], visited_files: set[str]) -> set[str]:
    """Return the files of the kernels reachable from a module's `namespace`, excluding `visited_files`."""
    kernel_files: set[str] = set()
    for value in namespace.values():
        if is_jitted(value) and (file := value.py_func.__code__.co_filename) not in visited_files | kernel_files:
            kernel_files.add(file)
            kernel_files |= _find_kernel_files(value.py_func.__globals__, visited_files | kernel_files)
    return kernel_files


def _enable_caching(compiled: Any) -> None:
    """Cache in NUMBA_CACHE_DIR, the installation or the home directory, or else in a temporary directory."""
    try:
        compiled.enable_caching()
    except RuntimeError:
        if directory := _get_private_cache_directory():
            numba.config.CACHE_DIR = directory  # type: ignore[attr-defined]
            compiled.enable_caching()


@cache
def _get_private_cache_directory() -> str | None:
    """Return a directory that only this user can write to, since the cache holds code; None if there is none."""
    try:
        directory = Path(tempfile.gettempdir(), f"textloc-kernels-{os.getuid()}")
        directory.mkdir(0o700, exist_ok=True)
        status = directory.lstat()
    except OSError:
        return None
    is_private = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and status.st_mode & 0o777 == 0o700
    return str(directory) if is_private else None
