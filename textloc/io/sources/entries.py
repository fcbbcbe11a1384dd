"""The items of a listing, and the functions that create them from paths."""

import os
import posixpath
import stat
import time
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urljoin

from textloc.errors import TextlocError
from textloc.io.formats import SIGNATURE_BYTES
from textloc.io.name_escaping import escape_path, get_suffix, is_hidden, unescape_name
from textloc.io.sources.file_types import FileType, classify_signature, get_skip_reason, is_archive
from textloc.io.storage_path import NO_SUCH_FILE, StoragePath, describe_error, parse_modified_time
from textloc.io.urls import get_url_name, is_http_url, is_url, sanitize_url, strip_query

NOT_A_FILE = "not a regular file"
# Keys of fsspec's `info` whose values change with the content: S3, HTTP, Azure and GCS, and Hugging Face.
_ETAG_KEYS = ("ETag", "etag", "blob_id")
_NANOSECONDS = 1_000_000_000

# The location of a member: one integer for each level of nesting, in a unit that depends on the archive's format.
Position = tuple[int, ...]


class SourceEntry(NamedTuple):
    """The location of an image or archive, and the metadata for change detection."""

    name: str  # the value of the column `image`; it ends with "/" for a directory that could not be listed
    file: StoragePath  # the image, or the outermost file that contains it
    size: int | None = None  # bytes
    modified: int | None = None  # microseconds since the epoch
    position: Position | None = None  # within `file`
    error: str | None = None  # NO_SUCH_FILE means deleted; any other value means possibly unreachable
    passthrough_values: tuple[Any, ...] = ()  # in the order of `ColumnSelection.passthrough_schema`
    has_archive_signature: bool = False  # only determined for a file without an extension
    stamp: str | None = None  # changes whenever the content may have: inode and ctime, or the store's ETag

    @property
    def is_archive(self) -> bool:
        return (
            self.position is None and self.error is None and (self.has_archive_signature or is_archive(self.file.path))
        )


class SkipRecord(NamedTuple):
    """A file, member, directory or manifest row that the listing did not open: a row of the table `skipped`."""

    path: str  # named like an image; it ends with "/" for a directory
    reason: str  # one of few values, suitable for counting
    size: int | None = None  # bytes

    def qualify_path(self, archive: SourceEntry) -> "SkipRecord":
        """Qualify a `path` that is relative to `archive`. An empty `path` refers to the archive itself."""
        if not self.path:
            return SkipRecord(archive.name, self.reason, archive.size)
        return self._replace(path=f"{archive.name}/{escape_path(self.path)}")


ListingItem = SourceEntry | SkipRecord


def get_file_suffix(file: StoragePath) -> str:
    """Return the last extension of `file` in lower case, ignoring a URL's query."""
    return get_suffix(strip_query(file.path))


def stat_entry(name: str, file: StoragePath) -> SourceEntry:
    """Return the entry of `file` with its metadata. A failure is stored in the entry's `error`."""
    try:
        if file.store:
            return create_remote_entry(name, file, file.fs.info(file.path))
        status = os.stat(file.path)  # noqa: PTH116 (creating a Path costs more than the call)
    except FileNotFoundError:
        return SourceEntry(name, file, error=describe_missing_file(file))
    except Exception as error:  # exception types depend on the store
        return SourceEntry(name, file, error=describe_error(error))
    if not stat.S_ISREG(status.st_mode):
        return SourceEntry(name, file, error=NOT_A_FILE)
    stamp = f"{status.st_ino}:{(changed := status.st_ctime_ns)}"
    # With timestamps in whole seconds, a file that has just changed can change again under the same ctime.
    if not changed % _NANOSECONDS and abs(now := time.time_ns() - changed) < 2 * _NANOSECONDS:
        stamp += f":{now}"
    return SourceEntry(name, file, status.st_size, status.st_mtime_ns // 1000, None, None, (), False, stamp)


def create_remote_entry(name: str, file: StoragePath, info: dict[str, Any]) -> SourceEntry:
    """Return the entry of a remote file from fsspec's `info`."""
    if info["type"] == "directory":
        return SourceEntry(name, file, error=NOT_A_FILE)
    stamp = next((f"etag:{info[key]}" for key in _ETAG_KEYS if info.get(key)), None)
    return SourceEntry(name, file, info.get("size"), parse_modified_time(info), stamp=stamp)


def inspect_entry(entry: SourceEntry) -> tuple[SourceEntry, FileType]:
    """Classify a file by its first bytes. An unreadable file is returned as an image with an `error`."""
    if entry.error is not None:
        return entry, FileType.OTHER if entry.error == NOT_A_FILE else FileType.IMAGE
    try:
        file_type = classify_signature(entry.file.read_prefix(SIGNATURE_BYTES) if entry.size != 0 else b"")
    except Exception as error:  # exception types depend on the store
        return entry._replace(error=describe_error(error)), FileType.IMAGE
    return entry._replace(has_archive_signature=file_type is FileType.ARCHIVE), file_type


def filter_entry(entry: SourceEntry, file_type: FileType, *, video: bool) -> ListingItem:
    """Return `entry`, or a `SkipRecord` if files of its type are not opened."""
    reason = get_skip_reason(entry.file.name, file_type, video=video)
    return entry if reason is None else SkipRecord(entry.name, reason, entry.size)


def describe_missing_file(file: StoragePath) -> str:
    """Return `NO_SUCH_FILE` if `file` was deleted, or another message if its volume may be unmounted."""
    if file.store:
        return NO_SUCH_FILE
    if os.path.lexists(file.path):
        return f"a link that leads to {NO_SUCH_FILE}"
    with suppress(OSError), os.scandir(file.parent.path) as siblings:
        if not all(is_hidden(sibling.name) for sibling in siblings):
            return NO_SUCH_FILE
    return f"{NO_SUCH_FILE}: its directory is missing or empty"


def resolve_entry(base_directory: StoragePath, location: str) -> SourceEntry:
    """Return the entry of a path or URL as written in a manifest. Relative paths start from `base_directory`."""
    if is_url(location) or is_http_url(base_directory.path):
        name = get_url_name(location)
        try:
            url = location if is_url(location) else urljoin(f"{base_directory.path}/", location.replace("\\", "/"))
            file = StoragePath.from_location(url)
        except (TextlocError, ValueError) as error:
            return SourceEntry(name, base_directory / name, error=describe_error(error))
        # Probing every image would double the HTTP requests, and one dead host would stall the listing.
        is_http_image = is_http_url(file.path) and not is_archive(file.path)
        return SourceEntry(name, file) if is_http_image else stat_entry(name, file)
    entry = stat_entry(location, _join_path(base_directory, unescape_name(location)))
    if entry.error and "\\" in location:
        entry = stat_entry(location, _join_path(base_directory, location.replace("\\", "/")))
    # A missing path may be a URL without its scheme.
    return entry._replace(name=sanitize_url(location)) if entry.error else entry


def _join_path(directory: StoragePath, path: str) -> StoragePath:
    file = directory / path
    needs_normalization = directory.store and {".", ".."} & set(path.split("/"))  # object stores take these literally
    return file._replace(path=posixpath.normpath(file.path)) if needs_normalization else file
