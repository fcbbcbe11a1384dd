"""A picklable path to a file or directory in any fsspec store."""

import atexit
import os
import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple

import fsspec
from fsspec.dircache import DirCache
from fsspec.implementations.local import LocalFileSystem

from textloc.errors import TextlocError
from textloc.io.urls import is_http_url, is_url, sanitize_text, sanitize_url, strip_fragment, strip_query

MICROSECONDS = 1_000_000
NO_SUCH_FILE = "no such file"
HTTP_STORE = "http://"  # the store of all HTTP(S) files, whose paths are complete URLs

_ORIGIN = re.compile(r"[^/]*://[^/]*")


class StoragePath(NamedTuple):
    """A path within a store."""

    store: str  # the URL from which fsspec creates the file system, credentials included; "" for local files
    path: str

    @classmethod
    def from_location(cls, location: str | os.PathLike[str]) -> "StoragePath":
        """Parse a local path or a URL. A local path becomes absolute."""
        if is_http_url(location := os.fspath(location)):
            return cls(HTTP_STORE, strip_fragment(location))
        if is_url(location):
            # Files with one origin share a store, and therefore its connections.
            store = origin[0] if (origin := _ORIGIN.match(location)) and "::" not in location else location
            fs, _ = _resolve_url(store)
            location = _resolve_url(location)[1] if store == location else fs._strip_protocol(location)
            if not isinstance(fs, LocalFileSystem):
                return cls(store, location.rstrip("/"))
        return cls("", Path(os.path.abspath(Path(location).expanduser())).as_posix())  # noqa: PTH100 (keeps links)

    @property
    def fs(self) -> fsspec.AbstractFileSystem:
        return _resolve_url(self.store or "file://")[0]

    @property
    def name(self) -> str:
        return posixpath.basename(strip_query(self.path))

    @property
    def parent(self) -> "StoragePath":
        return StoragePath(self.store, posixpath.dirname(strip_query(self.path)))

    def __truediv__(self, relative_path: str) -> "StoragePath":
        return StoragePath(self.store, posixpath.join(self.path, relative_path))

    def join_key(self, key: str) -> "StoragePath":
        """Append an object key. Unlike `/`, this preserves a leading slash of `key`."""
        return StoragePath(self.store, f"{self.path.removesuffix('/')}/{key}")

    def __str__(self) -> str:
        """Return the path or URL without credentials, for messages and metadata."""
        if not self.store or is_url(self.path):
            return sanitize_url(self.path) if self.store else self.path
        if "::" in self.store:  # a chain, whose first URL contains the path
            first_url = next(link for link in self.store.split("::") if "://" in link)
            scheme, _, location = first_url.partition("://")
            prefix = location.removesuffix("/").removesuffix(_resolve_url(self.store)[1].strip("/"))
            return sanitize_text(self.store.replace(first_url, f"{scheme}://{prefix}{self.path.lstrip('/')}", 1))
        if (origin := _ORIGIN.match(sanitize_text(self.store))) and not self.fs._strip_protocol(origin[0]).strip("/"):
            return origin[0] + self.path  # stores such as SFTP omit the host from their paths
        return sanitize_text(self.fs.unstrip_protocol(self.path))

    def __repr__(self) -> str:
        return f"StoragePath({str(self)!r})"

    def open(self, on_wait: Callable[[], None] | None = None, **options: Any) -> IO[bytes]:
        """Open the file for binary reading.

        Args:
            on_wait: A progress callback for HTTP files; see `download_file`.
            **options: The buffering options of a remote file.
        """
        if on_wait and self.store == HTTP_STORE:
            options["on_wait"] = on_wait
        return self.fs.open(self.path, "rb", **options) if self.store else Path(self.path).open("rb")

    def read_bytes(self) -> bytes:
        """Return the file's content."""
        return self.fs.cat_file(self.path) if self.store else Path(self.path).read_bytes()

    def read_prefix(self, length: int) -> bytes:
        """Return at most the first `length` bytes of the file."""
        if self.store and self.store != HTTP_STORE:
            return self.fs.cat_file(self.path, start=0, end=length)
        with self.open(block_size=length) as stream:
            return stream.read(length)

    def write_bytes(self, data: bytes) -> None:
        """Write `data` durably. The write is atomic only for remote files."""
        if self.store:
            return self.fs.pipe_file(self.path, data)
        with Path(self.path).open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def move_to(self, target: "StoragePath") -> None:
        """Move the file within its store. `target` appears atomically."""
        if not self.store:
            Path(self.path).replace(target.path)
        elif self.fs.async_impl:  # an object store, whose `mv` would expand the path as a glob
            self.fs.cp_file(self.path, target.path)
            self.remove_file()
        else:
            self.fs.mv(self.path, target.path)

    def make_directory(self) -> None:
        """Create the directory and its parents, if the store has directories."""
        if not self.fs.async_impl:  # an object store would create a bucket
            self.fs.makedirs(self.path, exist_ok=True)

    def remove_file(self) -> None:
        """Delete the file if it exists."""
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.path)

    def list_children(self) -> list[str]:
        """Return the sorted names in this directory; an empty list if it does not exist."""
        try:
            paths = self.fs.ls(self.path, detail=False)
        except FileNotFoundError:
            return []
        return sorted(posixpath.basename(path.rstrip("/")) for path in paths if path.rstrip("/") != self.path)


def describe_error(error: BaseException) -> str:
    """Return the cause of `error` as one line of valid UTF-8, without credentials."""
    if isinstance(error, TextlocError):
        text = str(error)
    elif isinstance(error, FileNotFoundError):
        text = NO_SUCH_FILE
    elif isinstance(error, OSError) and error.strerror:
        text = error.strerror.lower()
    else:
        text = f"{type(error).__name__}: {error}".removesuffix(": ")
    return " ".join(sanitize_text(text).split()).encode(errors="backslashreplace").decode()


def parse_modified_time(info: dict[str, Any]) -> int | None:
    """Return the modification time in fsspec's `info`, in microseconds since the epoch. Its key varies by store."""
    for key in ("mtime", "LastModified", "last_modified", "Last-Modified", "updated"):
        if isinstance(value := info.get(key), str):
            value = datetime.fromisoformat(value) if value[:4].isdigit() else parsedate_to_datetime(value)
        if value is not None:
            return round((value.timestamp() if isinstance(value, datetime) else value) * MICROSECONDS)
    return None


@lru_cache(maxsize=256)
def _resolve_url(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if url == HTTP_STORE:
        from textloc.io.http_filesystem import HttpFileSystem  # importing httpx is slow, and most jobs do not need it

        return HttpFileSystem(), ""
    # s3fs would otherwise request each object's size before reading it, which doubles the request count.
    options = {"max_concurrency": 1} if url.startswith(("s3://", "s3a://")) else {}
    try:
        fs, path = fsspec.url_to_fs(url, **options)
    except (ImportError, ValueError) as error:
        raise TextlocError(f"cannot open {sanitize_text(url)}: {sanitize_text(str(error))}") from None
    # Cached listings would be stale when other processes write, and would grow with the source.
    if isinstance(fs.dircache, DirCache):  # huggingface_hub replaces it with a dict
        fs.dircache.use_listings_cache = False
    return fs, path


# Some file systems, such as zip://, fail if they are closed during interpreter shutdown.
atexit.register(_resolve_url.cache_clear)
