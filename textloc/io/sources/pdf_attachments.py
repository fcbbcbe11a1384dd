"""The files that a PDF embeds: attachments, file attachment annotations, and the documents of a portfolio."""

import io
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO, BinaryIO, cast

import pikepdf

from textloc.errors import TextlocError
from textloc.io.byte_buffers import CHUNK_BYTES, ContentStream, join_chunks
from textloc.io.sources.archive_base import MemberInfo
from textloc.io.sources.file_containers import normalize_path

_ASCII_FILTERS = {"/ASCII85Decode", "/ASCIIHexDecode", "/Crypt"}


class PdfContainer:
    """A position is an embedded file's index: those of the name tree first, then those of annotations by page."""

    is_document = False

    def __init__(self, stream: IO[bytes]) -> None:
        self._pdf = pikepdf.open(cast(BinaryIO, stream), inherit_page_attributes=False)
        files: dict[tuple[int, int], tuple[str, pikepdf.Stream]] = {}
        for specification in self._list_specifications():
            if isinstance(specification, pikepdf.Dictionary) and isinstance(
                versions := specification.get("/EF"), pikepdf.Dictionary
            ):
                name = str(specification.get("/UF") or specification.get("/F") or "attachment").replace("\\", "/")
                if isinstance(data := versions.get("/F", versions.get("/UF")), pikepdf.Stream):
                    files.setdefault(data.objgen, (normalize_path(name), data))
        self._files = list(files.values())

    def list_files(self, start: int) -> Iterator[MemberInfo]:
        return map(self.get_file, range(start, len(self._files)))

    def get_file(self, position: int) -> MemberInfo:
        path, data = self._files[position]
        stored_size = int(data.get("/Length", 0))
        parameters = data.get("/Params")
        declared_size = parameters.get("/Size") if isinstance(parameters, pikepdf.Dictionary) else None
        size = max(declared_size, 0) if isinstance(declared_size, int) else stored_size  # /Size is optional
        return MemberInfo(path, size, 0, position, partial(_decode_stream, data), stored_size, is_seekable=True)

    def _list_specifications(self) -> Iterator[pikepdf.Object | None]:
        names = self._pdf.Root.get("/Names")
        if isinstance(names, pikepdf.Dictionary) and isinstance(
            tree := names.get("/EmbeddedFiles"), pikepdf.Dictionary
        ):
            yield from pikepdf.NameTree(tree if tree.is_indirect else self._pdf.make_indirect(tree)).values()
        for page in self._pdf.pages:
            if isinstance(annotations := page.obj.get("/Annots"), pikepdf.Array):
                yield from (item.get("/FS") for item in annotations if isinstance(item, pikepdf.Dictionary))


def _decode_stream(data: pikepdf.Stream) -> IO[bytes]:
    """Decode in bounded memory where possible: qpdf would hold the complete output, whatever its size."""
    filters = data.get("/Filter", pikepdf.Array())
    names = [str(name) for name in (filters if isinstance(filters, pikepdf.Array) else [filters])]
    if names == ["/FlateDecode"] and "/DecodeParms" not in data:
        return io.BufferedReader(ContentStream(join_chunks(_inflate_chunks(data.read_raw_bytes()))))
    if sum(name not in _ASCII_FILTERS for name in names) > 1:
        raise TextlocError("the attachment is compressed more than once, so its size is unbounded")
    return io.BytesIO(data.read_bytes(pikepdf.StreamDecodeLevel.specialized))


def _inflate_chunks(data: bytes) -> Iterator[bytes]:
    decompressor = zlib.decompressobj()
    for start in range(0, len(data), CHUNK_BYTES):
        compressed = data[start : start + CHUNK_BYTES]
        while chunk := decompressor.decompress(compressed, CHUNK_BYTES):
            compressed = decompressor.unconsumed_tail
            yield chunk
