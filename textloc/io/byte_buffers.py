"""File content: `bytes` in memory, or a disk-backed buffer for large files."""

import hashlib
import io
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import IO, Any, Protocol, override

from textloc.errors import TextlocError
from textloc.io.formats import VIDEO_SUFFIXES

MAX_BYTES = 2 << 30
# The limit for a video, archive or manifest that has to be copied to a temporary file.
MAX_COPIED_BYTES = 64 << 30
# Streams longer than this are spooled to a temporary file, and longer PDFs and videos are read from disk on demand.
LARGE_BYTES = 16 << 20
CHUNK_BYTES = 1 << 20


class Sliceable(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> bytes: ...


class DiskBytes:
    """A thread-safe, sliceable view of an open file. It owns a duplicate descriptor, so `file` may be closed."""

    def __init__(self, file: IO[bytes]) -> None:
        file.flush()
        self._descriptor = os.dup(file.fileno())
        self._size = os.fstat(self._descriptor).st_size
        weakref.finalize(self, os.close, self._descriptor)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        start, stop, _ = span.indices(self._size)
        return os.pread(self._descriptor, max(stop - start, 0), start)

    @cached_property
    def sha256(self) -> str:
        return hashlib.file_digest(ContentStream(self), "sha256").hexdigest()


Content = bytes | DiskBytes


def compute_sha256(content: Content) -> str:
    """Return the hexadecimal SHA-256 digest of `content`."""
    return hashlib.sha256(content).hexdigest() if isinstance(content, bytes) else content.sha256


def check_length(size: int, limit: int = MAX_BYTES) -> None:
    """Raise `TextlocError` if `size` exceeds `limit`, both in bytes."""
    if size > limit:
        raise TextlocError(f"the file is longer than the limit of {limit:,} bytes")


def get_size_limit(name: str) -> int:
    """Return the maximum length in bytes of the image or video `name`."""
    return MAX_COPIED_BYTES if name.lower().endswith(VIDEO_SUFFIXES) else MAX_BYTES


def read_stream(
    stream: IO[bytes], size: int, limit: int = MAX_BYTES, on_read: Callable[[], None] = lambda: None
) -> Content:
    """Read `stream` to its end, calling `on_read` between chunks. See `join_chunks` for `size` and `limit`."""

    def read_chunk() -> bytes:
        on_read()
        return stream.read(size if 0 < size <= LARGE_BYTES else CHUNK_BYTES)

    return join_chunks(iter(read_chunk, b""), size, limit)


def join_chunks(chunks: Iterable[bytes], size: int = 0, limit: int = MAX_BYTES) -> Content:
    """Concatenate `chunks`, in a temporary file if they exceed `LARGE_BYTES`.

    Args:
        chunks: Consecutive segments of one file.
        size: Declared length in bytes; 0 if unknown.
        limit: Maximum length in bytes. A longer file raises `TextlocError`.
    """
    check_length(size, limit)
    with tempfile.SpooledTemporaryFile(LARGE_BYTES) as file:
        for chunk in chunks:
            check_length(file.tell() + len(chunk), limit)
            file.write(chunk)
        if file.tell() > LARGE_BYTES:
            return DiskBytes(file)
        file.seek(0)
        return file.read()


class ContentStream(io.RawIOBase):
    """A seekable, read-only stream over `content`, with an independent position."""

    def __init__(self, content: Sliceable) -> None:
        self._content, self._position = content, 0

    @override
    def readable(self) -> bool:
        return True

    @override
    def seekable(self) -> bool:
        return True

    @override
    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, len(self._content))[whence]) < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    @override
    def readall(self) -> bytes:
        data = self._content[self._position :]
        self._position += len(data)
        return data

    @override
    def readinto(self, buffer: Any) -> int:
        data = self._content[self._position : self._position + len(buffer)]
        memoryview(buffer).cast("B")[: len(data)] = data
        self._position += len(data)
        return len(data)
