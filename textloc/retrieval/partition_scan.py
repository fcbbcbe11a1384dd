"""Iteration over a result by partition, so that memory use is independent of its size."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from textloc.results import Partition, Result

Location = str | os.PathLike[str]

# Each thread holds some columns of one partition, or one image.
THREAD_COUNT = min(4, os.cpu_count() or 1)


def read_current_snapshot[Value](result: Result, function: Callable[[list[Partition]], Value]) -> Value:
    """Return `result.read_snapshot(function)`, and log a warning if the job has not finished."""
    value = result.read_snapshot(function)
    if not result.finished:
        logging.getLogger(__name__).warning("The job in %s has not finished: images may be missing.", result.directory)
    return value


def map_in_threads[Item, Value](function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
    """Yield `function` of each item, in order. Arrow, NumPy and the decoders release the GIL, so threads suffice."""
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        yield from pool.map(function, items)
