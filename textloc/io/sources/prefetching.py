"""Reading the content of a batch of images ahead of their processing."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import lru_cache, partial

from textloc.errors import TextlocError
from textloc.io.byte_buffers import LARGE_BYTES, Content, DiskBytes, check_length, get_size_limit, read_stream
from textloc.io.formats import SIGNATURE_BYTES, VIDEO, detect_format
from textloc.io.sources.archives import BLOCK_BYTES, open_archive
from textloc.io.sources.column_selection import NO_SELECTION, ColumnSelection
from textloc.io.sources.entries import SourceEntry, describe_missing_file
from textloc.io.storage_path import HTTP_STORE, NO_SUCH_FILE, StoragePath

# Bounds on outstanding reads, which keep memory use constant.
MAX_PREFETCH_COUNT = 32
MAX_PREFETCH_BYTES = 12 << 20
# An unknown size is estimated by the last file's, capped so that at least 8 reads are outstanding.
MAX_ESTIMATED_BYTES = MAX_PREFETCH_BYTES // 8
# Marks the stamp of an earlier download. A stamp from a listing describes the current file, which must be read.
_DOWNLOAD_STAMP = "download:"


class Prefetcher:
    """Reads entries on background threads.

    The threads, the last archive and the last PDF or video are retained between batches, since one file may span many.

    Args:
        on_read: A progress callback, called during decompression and during delays that a server requests.
        selection: The image column of Parquet archives.
    """

    def __init__(self, on_read: Callable[[], None] = lambda: None, selection: ColumnSelection = NO_SELECTION) -> None:
        self._on_read = on_read
        self._file_threads = ThreadPoolExecutor(MAX_PREFETCH_COUNT)
        self._archive_thread = ThreadPoolExecutor(1)  # an archive is read sequentially
        # An archive closes its file when it is evicted.
        self._open_archive = lru_cache(1)(partial(open_archive, on_read=on_read, selection=selection))
        self._last_document: tuple[SourceEntry, Content, str | None] | None = None  # with its stamp
        self._stamps: dict[StoragePath, str | None] = {}  # of the current batch's downloads
        self._estimated_bytes = MAX_ESTIMATED_BYTES // 2

    def prefetch_entries(self, entries: Sequence[SourceEntry]) -> Generator[Callable[[], Content]]:
        """Yield, for each entry, a function that returns its content or raises its error. Close the generator.

        For a URL whose `stamp` came from `pop_stamp`, the function raises `NotModifiedError` if the file is unchanged.
        """
        self._stamps.clear()
        pending_reads: deque[tuple[Future[Content] | None, int]] = deque()  # each read and its size in bytes
        pending_bytes = 0
        try:
            for index, entry in enumerate(entries):
                while len(pending_reads) < MAX_PREFETCH_COUNT and index + len(pending_reads) < len(entries):
                    next_entry = entries[index + len(pending_reads)]
                    size = self._estimated_bytes if next_entry.size is None else next_entry.size
                    # Opening another archive would close the one that is in use.
                    switches_archive = next_entry.position is not None and next_entry.file != entry.file
                    if pending_reads and (pending_bytes + size > MAX_PREFETCH_BYTES or switches_archive):
                        break
                    pending_reads.append((self._submit_read(next_entry), size))
                    pending_bytes += size
                future, size = pending_reads.popleft()
                pending_bytes -= size
                yield partial(self._read_entry, entry) if future is None else future.result
        finally:
            wait([future for future, _ in pending_reads if future is not None and not future.cancel()])

    def pop_stamp(self, entry: SourceEntry) -> str | None:
        """Return the stamp of a URL that the current batch has downloaded; None if the response had no ETag."""
        return self._stamps.pop(entry.file, None) if entry.position is None else None

    def _submit_read(self, entry: SourceEntry) -> Future[Content] | None:
        if entry.position is None:
            return self._file_threads.submit(self._read_entry, entry)
        # The operating system reads ahead in a local archive.
        return self._archive_thread.submit(self._read_entry, entry) if entry.file.store else None

    def _read_entry(self, entry: SourceEntry) -> Content:
        if (document := self._last_document) is not None and (document[0][:5], document[0].stamp) == (
            entry[:5],
            entry.stamp,
        ):
            self._stamps[entry.file] = document[2]
            return document[1]
        if entry.position is None or entry.error is not None:
            content = read_file(entry, self._on_read, partial(self._stamps.__setitem__, entry.file))
        else:
            try:
                content = self._open_archive(entry.file).read_member(entry.position)
            except Exception:
                self._open_archive.cache_clear()  # its state is undefined after an error
                raise
        self._estimated_bytes = min(len(content), MAX_ESTIMATED_BYTES)
        if detect_format(content[:SIGNATURE_BYTES]) in ("PDF", VIDEO):
            self._last_document = entry, content, self._stamps.get(entry.file)
        return content


def read_file(
    entry: SourceEntry, on_wait: Callable[[], None] = lambda: None, on_stamp: Callable[[str], None] = lambda _: None
) -> Content:
    """Return the content of an entry that is not an archive member.

    Args:
        entry: The file.
        on_wait: A progress callback.
        on_stamp: Receives the stamp of an HTTP response that has an ETag.

    Raises:
        FileNotFoundError: The file was deleted. An unreachable file raises another exception.
    """
    if entry.error is not None:
        raise TextlocError(entry.error)
    file, size = entry.file, entry.size or 0
    if file.store == HTTP_STORE:
        from textloc.io.http_filesystem import download_file  # importing httpx is slow

        etag = stamp.removeprefix(_DOWNLOAD_STAMP) if (stamp := entry.stamp or "").startswith(_DOWNLOAD_STAMP) else None
        return download_file(
            file.path, on_wait, get_size_limit(file.name), etag, lambda tag: on_stamp(_DOWNLOAD_STAMP + tag)
        )
    try:
        if size <= LARGE_BYTES:
            return file.read_bytes()
        with file.open(block_size=BLOCK_BYTES) as stream:
            if file.store:
                return read_stream(stream, size, get_size_limit(file.name), on_wait)
            content = DiskBytes(stream)
            if (format_name := detect_format(content[:SIGNATURE_BYTES])) != VIDEO:
                check_length(size)
            return content if format_name in ("PDF", VIDEO) else stream.read()
    except FileNotFoundError:
        if (cause := describe_missing_file(file)) != NO_SUCH_FILE:
            raise TextlocError(cause) from None
        raise
