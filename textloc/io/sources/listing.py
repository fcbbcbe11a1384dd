"""Interpreting SOURCE: a directory, a glob, a manifest, an archive or one image."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Literal

import pyarrow as pa
from braceexpand import braceexpand

from textloc.errors import TextlocError
from textloc.io.name_escaping import escape_path
from textloc.io.sources.archives import open_archive
from textloc.io.sources.column_selection import (
    NO_SELECTION,
    ColumnSelection,
    create_missing_column_error,
    find_field,
    normalize_type,
)
from textloc.io.sources.directory_walker import DirectoryWalker
from textloc.io.sources.entries import (
    ListingItem,
    SourceEntry,
    filter_entry,
    get_file_suffix,
    inspect_entry,
    stat_entry,
)
from textloc.io.sources.file_types import FileType, classify_path
from textloc.io.sources.manifests import MANIFEST_SUFFIXES, Manifest
from textloc.io.sources.parquet_shards import find_image_columns
from textloc.io.storage_path import StoragePath, describe_error
from textloc.io.tables import open_parquet
from textloc.io.transfer_watchdog import DEFAULT_TIMEOUT_SECONDS, TransferWatchdog
from textloc.io.urls import is_http_url, strip_query

IN_MEMORY_LABEL = "a list of images"
MAX_BRACE_EXPANSIONS = 1_000_000
# The columns of a collection of archives come from the first archives among its first entries.
SCHEMA_SAMPLE_ARCHIVES = 8
SCHEMA_SAMPLE_ENTRIES = 10_000
_WILDCARD = re.compile(r"[*?[]")
_PATTERN = re.compile(r"[*?[{]")


@dataclass
class Source:
    """A collection of images.

    Attributes:
        location: The path or URL that the user gave; the working directory for a list or DataFrame.
        root: The directory to which image names are relative.
        source_type: "file" is one image or one archive.
        label: The source's name in messages and in run.json.
        unreachable_names: The dangling links and the directories without visible files that have been listed so far.
            They may be unmounted volumes.
    """

    location: StoragePath
    root: StoragePath
    source_type: Literal["directory", "glob", "manifest", "file"]
    label: str
    manifest: Manifest | None = None
    patterns: Sequence[str] = ()
    selection: ColumnSelection = NO_SELECTION
    unreachable_names: list[str] = field(default_factory=list)

    @classmethod
    def from_location(
        cls,
        source: str | os.PathLike[str] | Iterable[Any],
        keep: Sequence[str] = (),
        image_column: str | None = None,
        video: bool = False,
        timeout: float | None = None,
    ) -> "Source":
        """Identify a source and select its columns.

        Args:
            source: A path, URL or glob; or a manifest as a list of paths or a pandas or Dask DataFrame.
            keep: Names of the passthrough columns.
            image_column: The column with the images or their paths; None selects it automatically.
            video: Whether videos are listed, and not skipped.
            timeout: The seconds within which this process must receive each MiB of an HTTP response.

        Raises:
            MissingColumnError: A requested column does not exist.
            TextlocError: The source cannot be read.
        """
        TransferWatchdog.timeout_seconds = timeout or DEFAULT_TIMEOUT_SECONDS
        if not isinstance(source, str | os.PathLike):
            instance = cls._from_memory(source, keep, image_column)
        elif not os.fspath(source):
            raise TextlocError("the source is empty: name a directory, a file or a glob")
        else:
            location = StoragePath.from_location(source)
            with _translate_errors(f"cannot read {location}", missing_message=f"{location} does not exist"):
                instance = cls._from_path(location, image_column)
        instance.selection = instance._select_columns(keep, image_column)._replace(video=video)
        return instance

    def list_entries(self, excluded_directories: Collection[StoragePath] = ()) -> Iterator[ListingItem]:
        """Lazily yield the images and archives, and a record of everything else, outside `excluded_directories`."""
        self.unreachable_names, video = [], self.selection.video
        nulls = (None,) * len(self.selection.passthrough_schema)
        with _translate_errors(f"cannot list {self.label}"):
            if self.manifest is not None:
                yield from self.manifest.list_entries(self.selection.passthrough_schema, video=video)
                return
            walker = DirectoryWalker(
                self.root, self.unreachable_names, self.patterns, excluded_directories, video=video
            )
            for item in [self._list_single_file()] if self.source_type == "file" else walker.list_entries():
                yield item._replace(passthrough_values=nulls) if nulls and isinstance(item, SourceEntry) else item

    def _list_single_file(self) -> ListingItem:
        """A file that the user named is an image, whatever its extension, unless it is an archive or a video."""
        entry = stat_entry(escape_path(self.label.rstrip("/").rpartition("/")[2]), self.location)
        if (file_type := classify_path(self.location.name)) is None:
            entry, file_type = inspect_entry(entry)
        return filter_entry(entry, file_type, video=self.selection.video) if file_type is FileType.VIDEO else entry

    @classmethod
    def _from_memory(cls, source: Any, keep: Sequence[str], image_column: str | None) -> "Source":
        directory = StoragePath.from_location(".")
        if hasattr(source, "columns") and hasattr(source, "index"):
            manifest = Manifest.from_dataframe(directory, source, image_column, keep)
        elif isinstance(source, Iterable) and not isinstance(source, bytes | dict):
            manifest = Manifest.from_paths(directory, list(source))
        else:
            raise TextlocError(
                f"the source must be a path, a list of paths or a DataFrame, not {type(source).__name__}"
            )
        return cls(directory, directory, "manifest", IN_MEMORY_LABEL, manifest)

    @classmethod
    def _from_path(cls, location: StoragePath, image_column: str | None) -> "Source":
        if is_http_url(location.path) and len(_expand_braces(strip_query(location.path))) > 1:
            return cls._from_pattern(location)
        location.fs.invalidate_cache()  # huggingface_hub caches listings for the life of the process
        try:
            file_type = location.fs.info(location.path)["type"]
        except FileNotFoundError:
            if is_http_url(location.path) or not _PATTERN.search(location.path):
                raise
            return cls._from_pattern(location)
        if file_type == "directory" or (file_type == "link" and location.fs.isdir(location.path)):
            return cls(location, location, "directory", str(location))
        if get_file_suffix(location) in MANIFEST_SUFFIXES and not _contains_images(location, image_column):
            return cls(location, location.parent, "manifest", str(location), Manifest.from_file(location, image_column))
        return cls(location, location.parent, "file", str(location))

    @classmethod
    def _from_pattern(cls, location: StoragePath) -> "Source":
        """Braces alone form a manifest, in which a missing file is an error. With a wildcard they form a filter."""
        root, is_http = location.parent, is_http_url(location.path)
        while "{" in root.path if is_http else _PATTERN.search(root.path) and not root.fs.isdir(root.path):
            root = root.parent
        patterns = _expand_braces(location.path.removeprefix(root.path).lstrip("/"))
        if not is_http and (any(map(_WILDCARD.search, patterns)) or root.fs.isdir((root / patterns[0]).path)):
            return cls(location, root, "glob", str(location), patterns=patterns)
        if not is_http and not any(root.fs.exists((root / name).path) for name in patterns):
            raise FileNotFoundError
        return cls(location, root, "manifest", str(location), Manifest.from_paths(root, patterns))

    def _select_columns(self, keep: Sequence[str], image_column: str | None) -> ColumnSelection:
        """Search for each name in the manifest, and then in the first archives."""
        requested_names = [*keep, image_column] if image_column else keep
        fields: dict[str, pa.Field] = {}
        titles: list[str] = []
        for schema in chain(
            [self.manifest.columns] if self.manifest else [], self._read_archive_schemas() if requested_names else []
        ):
            fields = {name: match for name in requested_names if (match := find_field(schema, name))} | fields
            titles += schema.names
            if fields.keys() >= set(requested_names):
                break
        if missing_names := [name for name in requested_names if name not in fields]:
            raise create_missing_column_error(self.label, missing_names[0], titles)
        schema = pa.schema((name, normalize_type(fields[name].type)) for name in dict.fromkeys(keep))
        return ColumnSelection(image_column, schema)

    def _read_archive_schemas(self) -> Iterator[pa.Schema]:
        entries = (item for item in self.list_entries() if isinstance(item, SourceEntry))
        archives = (entry for entry in islice(entries, SCHEMA_SAMPLE_ENTRIES) if entry.is_archive)
        for entry in islice(archives, SCHEMA_SAMPLE_ARCHIVES):
            # The job reports a corrupt archive in an error row.
            with suppress(Exception), closing(open_archive(entry.file)) as archive:
                yield archive.read_schema()


@contextmanager
def _translate_errors(prefix: str, missing_message: str | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # exception types depend on the store
        if isinstance(error, TextlocError) and not isinstance(error, OSError):
            raise
        is_missing = missing_message and isinstance(error, FileNotFoundError)
        raise TextlocError(missing_message if is_missing else f"{prefix}: {describe_error(error)}") from None


def _expand_braces(pattern: str) -> list[str]:
    try:
        patterns = list(islice(braceexpand(pattern, escape=False), MAX_BRACE_EXPANSIONS + 1))
    except ValueError:  # unbalanced braces
        return [pattern]
    if len(patterns) > MAX_BRACE_EXPANSIONS:
        raise TextlocError(f"the braces expand to more than {MAX_BRACE_EXPANSIONS:,} names")
    return patterns


def _contains_images(file: StoragePath, image_column: str | None) -> bool:
    if get_file_suffix(file) != ".parquet":
        return False
    with file.open() as stream, open_parquet(stream, str(file)) as table:
        has_column = image_column is not None and find_field(table.schema_arrow, image_column) is not None
        return bool(find_image_columns(table, image_column if has_column else None))
