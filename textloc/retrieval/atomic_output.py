"""Atomic writes of output files and directories, and text formatting for terminals and markup."""

import re
import secrets
import shutil
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from textloc.errors import TextlocError
from textloc.io.storage_path import StoragePath
from textloc.results import Result
from textloc.results.schemas import RESULT_TABLES
from textloc.retrieval.partition_scan import Location

# Control characters, which a terminal obeys and XML forbids, and the few other code points that XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def replace_unprintable(text: str) -> str:
    """Replace control characters, and code points that XML forbids, with U+FFFD."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def measure_text_width(text: str) -> int:
    """Return the width of `text` in monospace columns."""
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(unicodedata.category(character) == "Mn" for character in text)


def resolve_output_path(result: Result, to: Location | None, default_name: str) -> StoragePath:
    """Return `to` as a path, or `default_name` in the result directory. Raises if it is one of the result's files."""
    target = result.directory / default_name if to is None else StoragePath.from_location(to)
    for reserved_name in (*RESULT_TABLES, "run.json"):
        if f"{target}/".startswith(f"{result.directory / reserved_name}/"):
            raise TextlocError(f"{result.directory / reserved_name} is part of the result: choose another output path")
    return target


@contextmanager
def open_atomic_file(target: StoragePath) -> Iterator[IO[bytes]]:
    """Open a temporary file that is renamed to `target` if the block exits without an exception."""
    temporary_path = _make_temporary_path(target.parent)
    target.parent.make_directory()
    try:
        with temporary_path.fs.open(temporary_path.path, "wb") as stream:
            yield stream
        temporary_path.move_to(target)
    finally:
        temporary_path.remove_file()


@contextmanager
def open_atomic_directory(target: StoragePath) -> Iterator[StoragePath]:
    """Create a temporary directory whose files move to `target` if the block exits without an exception.

    Other files in `target` are not removed.
    """
    store = target.fs
    # An existing directory may be a mount point, and a rename cannot cross one.
    exists = store.exists(target.path)
    temporary_path = _make_temporary_path(target if exists else target.parent)
    try:
        temporary_path.make_directory()
        yield temporary_path
        if not exists and not target.store:
            temporary_path.move_to(target)
            return
        for path in store.find(temporary_path.path):
            file = target / path.removeprefix(f"{temporary_path.path}/")
            file.parent.make_directory()
            StoragePath(temporary_path.store, path).move_to(file)
    finally:
        if not temporary_path.store:  # fsspec would read the path as a glob
            shutil.rmtree(temporary_path.path, ignore_errors=True)
        else:
            for path in store.find(temporary_path.path):
                StoragePath(temporary_path.store, path).remove_file()


def _make_temporary_path(directory: StoragePath) -> StoragePath:
    return directory / f".textloc-draft-{secrets.token_hex(4)}"
