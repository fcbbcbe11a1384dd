"""Export of a result to the formats of other tools. docs/guides/export.md describes each format."""

import io
import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, NamedTuple

from textloc.errors import TextlocError
from textloc.exporters.box_formats import format_alto_page, format_icdar_page, write_coco, write_csv
from textloc.exporters.filenames import FileNameAllocator
from textloc.exporters.overwrite_check import OverwriteChecker
from textloc.exporters.pages import AnnotatedPage, FileFactory, ResultPages, WordRecord
from textloc.exporters.text_formats import write_geojson, write_texts
from textloc.io.storage_path import StoragePath, describe_error
from textloc.results import Result
from textloc.retrieval.atomic_output import open_atomic_directory, open_atomic_file, resolve_output_path
from textloc.retrieval.partition_scan import Location, read_current_snapshot
from textloc.validation import check_argument_types


class FileExporter(NamedTuple):
    default_name: str
    write_text: Callable[[ResultPages, IO[str]], None]

    def write_output(self, pages: ResultPages, target: StoragePath) -> None:
        OverwriteChecker(pages.result, posixpath.splitext(target.name)[1]).check_target(target)
        with open_atomic_file(target) as stream, io.TextIOWrapper(stream, "utf-8", newline="") as text:
            self.write_text(pages, text)


class DirectoryExporter(NamedTuple):
    default_name: str
    prefix: str
    suffix: str
    write_files: Callable[[ResultPages, FileFactory], None]

    def write_output(self, pages: ResultPages, target: StoragePath) -> None:
        names = FileNameAllocator(dict.fromkeys(page.image for page in pages), self.prefix, self.suffix)
        checker, make_directory = OverwriteChecker(pages.result, self.suffix), lru_cache(1)(StoragePath.make_directory)

        @contextmanager
        def create_file(image: str, page: int) -> Iterator[IO[bytes]]:
            checker.check_target(target / (name := names.allocate_path(image, page)))
            make_directory((file := temporary_directory / name).parent)
            try:
                with file.fs.open(file.path, "wb") if file.store else Path(file.path).open("wb") as stream:
                    yield stream
            except Exception:
                file.remove_file()
                raise

        with open_atomic_directory(target) as temporary_directory:
            self.write_files(pages, create_file)


def _write_page_files(
    format_page: Callable[[AnnotatedPage, list[WordRecord]], str], pages: ResultPages, create_file: FileFactory
) -> None:
    for page, words in pages.iter_page_words():
        with create_file(page.image, page.page) as stream:
            stream.write(format_page(page, words).encode())


def _write_pdfs(pages: ResultPages, create_file: FileFactory) -> None:
    from textloc.exporters.pdf import write_pdfs  # its libraries are slow to import

    write_pdfs(pages, create_file)


FORMATS: dict[str, FileExporter | DirectoryExporter] = {
    "text": DirectoryExporter("text", "", ".txt", write_texts),
    "pdf": DirectoryExporter("pdf", "", ".pdf", _write_pdfs),
    "geojson": FileExporter("images.geojson", write_geojson),
    "csv": FileExporter("words.csv", write_csv),
    "coco": FileExporter("coco.json", write_coco),
    "icdar2015": DirectoryExporter("icdar2015", "gt_", ".txt", partial(_write_page_files, format_icdar_page)),
    "alto": DirectoryExporter("alto", "", ".xml", partial(_write_page_files, format_alto_page)),
}


@check_argument_types
def export(out: Location, format: str, to: Location | None = None, *, overwrite: bool = False) -> str:
    """Export a result to another tool's format. The write is atomic.

    Args:
        out: The result directory.
        format: `text`, `pdf`, `geojson`, `csv`, `coco`, `icdar2015` or `alto`.
        to: The output file for `geojson`, `csv` and `coco`, or the output directory for the other formats.
            The default is inside `out`.
        overwrite: Allow an existing output, which may contain corrected labels. Source files are never overwritten.

    Returns:
        The path or URL of the output.

    Raises:
        TextlocError: The output exists or cannot be written, or the result has no data for `format`.

    Example:
        >>> textloc.export("result", "pdf", "searchable")  # doctest: +SKIP
    """
    if format.lower() not in FORMATS:
        raise TextlocError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    exporter, result = FORMATS[format.lower()], Result(out)
    if format.lower() in ("text", "pdf") and not result.run["settings"]["read"]:
        raise TextlocError(f"{result.directory} has no text to export: it was annotated with --no-read")
    target = resolve_output_path(result, to, exporter.default_name)
    if isinstance(exporter, FileExporter) and target.fs.isdir(target.path):
        target /= exporter.default_name
    if (is_file := target.fs.isfile(target.path)) and isinstance(exporter, DirectoryExporter):
        raise TextlocError(f"{target} is a file, but the format {format!r} is written as a directory")
    if not overwrite and (is_file or target.list_children()):
        raise TextlocError(f"{target} exists: choose another output path, or pass --overwrite")
    try:
        read_current_snapshot(result, lambda partitions: exporter.write_output(ResultPages(result, partitions), target))
    except OSError as error:
        raise TextlocError(f"cannot write {target}: {describe_error(error)}") from error
    return str(target)
