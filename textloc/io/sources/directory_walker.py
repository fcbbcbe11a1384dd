"""Streaming, recursive listing of a local or remote directory."""

import os
import re
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched, islice
from operator import attrgetter
from pathlib import PurePath
from typing import Any

from fsspec.asyn import sync
from fsspec.utils import glob_translate

from textloc.io.name_escaping import escape_path, is_hidden
from textloc.io.sources.entries import (
    ListingItem,
    SkipRecord,
    SourceEntry,
    create_remote_entry,
    filter_entry,
    inspect_entry,
    stat_entry,
)
from textloc.io.sources.file_types import FileType, classify_path
from textloc.io.storage_path import StoragePath, describe_error

# A directory is read and sorted in batches, so that processing starts before a large one has been listed.
LOCAL_BATCH_SIZE = 10_000
REMOTE_BATCH_SIZE = 1_000
SIGNATURE_THREADS = 32  # for reading the first bytes of remote files without an extension


class GlobFilter:
    """Glob patterns that match files, and all the contents of the directories that they match."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._pattern = _compile_globs(patterns)
        # The ancestors of each pattern. Those that include "**" match any directory below it.
        prefixes = {pattern[: slash.start()] for pattern in patterns for slash in re.finditer("/", pattern)}
        self._ancestor_pattern = _compile_globs(prefixes)

    def matches_path(self, path: str) -> bool:
        parts = path.split("/")
        return any(self._pattern.match("/".join(parts[:end])) for end in range(len(parts), 0, -1))

    def may_match_below(self, directory: str) -> bool:
        return self._ancestor_pattern.match(directory) is not None or self.matches_path(directory)


class DirectoryWalker:
    """One listing of a directory. Every file becomes an entry or a `SkipRecord`.

    Args:
        root: The directory to which names are relative. A failure to list it raises.
        unreachable_names: An output; see `Source`.
        patterns: Globs relative to `root`. If any are given, other files are ignored.
        excluded_directories: Directories that are not entered.
        video: Whether videos are listed.
    """

    def __init__(
        self,
        root: StoragePath,
        unreachable_names: list[str],
        patterns: Sequence[str] = (),
        excluded_directories: Collection[StoragePath] = (),
        *,
        video: bool = False,
    ) -> None:
        self._root, self._unreachable_names, self._video = root, unreachable_names, video
        self._glob = GlobFilter(patterns) if patterns else None
        self._excluded = {str(file) if file.store else os.path.realpath(file.path) for file in excluded_directories}
        self._real_root = PurePath(os.path.realpath(root.path))
        self._visited: set[PurePath] = set()  # link targets outside the root

    def list_entries(self) -> Iterator[ListingItem]:
        """Yield an item for each file, and an entry with an `error` for each directory that cannot be listed."""
        prefixes = [""]  # pending directories, with a trailing slash: a component of an object key may be empty
        while prefixes:
            prefix, subdirectories = prefixes.pop(), []
            try:
                for item in self._list_remote(prefix) if self._root.store else self._list_local(prefix):
                    if isinstance(item, str):
                        if self._glob is None or self._glob.may_match_below(item):
                            subdirectories.append(f"{item}/")
                    elif item is not None:
                        yield item
            except Exception as error:  # exception types depend on the store
                if not prefix:
                    raise
                message = f"cannot list the directory: {describe_error(error)}"
                yield SourceEntry(escape_path(prefix), self._root.join_key(prefix), error=message)
            prefixes.extend(reversed(subdirectories))

    def _list_local(self, prefix: str) -> Iterator[ListingItem | str | None]:
        """Yield a directory's items and subdirectory paths. fsspec would hold the complete listing in memory."""
        has_visible_files = False
        with os.scandir(self._root.join_key(prefix).path) as items:
            while batch := sorted(islice(items, LOCAL_BATCH_SIZE), key=attrgetter("name")):
                has_visible_files = has_visible_files or not all(is_hidden(item.name) for item in batch)
                yield from map(partial(self._classify_local, prefix), batch)
        if prefix and not has_visible_files:
            self._unreachable_names.append(escape_path(prefix[:-1]))

    def _classify_local(self, prefix: str, item: os.DirEntry[str]) -> ListingItem | str | None:
        path, is_link = prefix + item.name, item.is_symlink()
        if os.path.isdir(item.path) if is_link else item.is_dir():  # noqa: PTH112
            return (
                self._skip_path(f"{path}/", "hidden directories")
                if is_hidden(item.name)
                else self._enter_directory(item, path)
            )
        # A dangling link may have pointed to a directory, unless it is named like an image and is not cyclic.
        if is_link and not is_hidden(item.name) and not os.path.exists(item.path):  # noqa: PTH110, SIM102
            if classify_path(path) in (None, FileType.OTHER) or os.path.islink(os.path.realpath(item.path)):  # noqa: PTH114
                self._unreachable_names.append(escape_path(path))
                return self._skip_path(path, "dangling links")
        if self._glob is not None and not self._glob.matches_path(path):
            return None
        return self._classify_file(item.name, stat_entry(escape_path(path), StoragePath("", item.path)))

    def _enter_directory(self, item: os.DirEntry[str], path: str) -> SkipRecord | str | None:
        if str(target := PurePath(os.path.realpath(item.path))) in self._excluded:
            return None
        is_inside = target.is_relative_to(root := self._real_root) and not is_hidden(str(target.relative_to(root)))
        if target in self._visited or self._real_root.is_relative_to(target) or (is_inside and item.is_symlink()):
            return self._skip_path(f"{path}/", "links to what is listed anyway")
        if not is_inside:
            self._visited.add(target)
        return path

    def _list_remote(self, prefix: str) -> Iterator[ListingItem | str | None]:
        with ThreadPoolExecutor(SIGNATURE_THREADS) as threads:
            for batch in batched(_list_objects(self._root.join_key(prefix)), REMOTE_BATCH_SIZE, strict=False):
                needs_signatures = any(classify_path(name) is None for name, _ in batch)
                yield from (threads.map if needs_signatures else map)(
                    partial(self._classify_remote, prefix), *zip(*batch, strict=True)
                )

    def _classify_remote(self, prefix: str, name: str, info: dict[str, Any]) -> ListingItem | str | None:
        file = self._root.join_key(path := prefix + name)
        if info["type"] == "directory":
            if is_hidden(name):
                return self._skip_path(f"{path}/", "hidden directories")
            return None if str(file) in self._excluded else path
        if not name or (self._glob is not None and not self._glob.matches_path(path)):  # "" is a directory marker
            return None
        return self._classify_file(name, create_remote_entry(escape_path(path), file, info))

    def _classify_file(self, file_name: str, entry: SourceEntry) -> ListingItem:
        if is_hidden(file_name):
            return SkipRecord(entry.name, "hidden", entry.size)
        if (file_type := classify_path(file_name)) is FileType.IMAGE:
            return entry
        return filter_entry(*(inspect_entry(entry) if file_type is None else (entry, file_type)), video=self._video)

    def _skip_path(self, path: str, reason: str) -> SkipRecord | None:
        is_selected = self._glob is None or self._glob.matches_path(path.removesuffix("/"))
        return SkipRecord(escape_path(path), reason) if is_selected else None


def _compile_globs(patterns: Collection[str]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{glob_translate(pattern)})" for pattern in patterns) or "(?!)")


def _list_objects(directory: StoragePath) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield (name, fsspec info) for the children of a remote directory, whose path ends with a slash.

    On S3, `ls` would fetch all the pages first, and would treat the prefix `p//` as `p/`.
    """
    fs = directory.fs
    if "s3" in fs.protocol and hasattr(fs, "_iterdir"):
        bucket, _, prefix = directory.path.partition("/")
        infos = fs._iterdir(bucket, prefix=prefix)
        while page := sync(fs.loop, _take_items, infos, REMOTE_BATCH_SIZE):
            yield from ((info["name"][len(directory.path) :], info) for info in page)
    else:
        parent = fs._strip_protocol(directory.path)  # given `/sub/`, a zip file system lists `sub` itself
        paths = ((info["name"].rstrip("/"), info) for info in fs.ls(parent, detail=True))
        yield from ((path.rpartition("/")[2], info) for path, info in paths if path != parent.rstrip("/"))


async def _take_items(items: AsyncIterator[dict[str, Any]], count: int) -> list[dict[str, Any]]:
    return [item for _ in range(count) if (item := await anext(items, None)) is not None]
