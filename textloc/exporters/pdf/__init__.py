"""Searchable PDF: each image or document, with its words added as an invisible text layer."""

import io
import logging
from collections.abc import Callable, Iterator
from typing import BinaryIO, cast

import pikepdf
from pypdfium2 import PdfiumError

from textloc import __version__
from textloc.core.words import Words
from textloc.errors import TextlocError
from textloc.exporters.pages import AnnotatedPage, FileFactory, PartitionPages, ResultPages, WordRecord, split_words
from textloc.exporters.pdf.image_pages import EmbeddedImage, add_image_page, compute_pixel_transform
from textloc.exporters.pdf.image_streams import embed_as_jpeg, embed_image
from textloc.exporters.pdf.page_inspection import inspect_page
from textloc.exporters.pdf.text_layer import TextLayerWriter
from textloc.exporters.pdf.text_suppression import suppress_text
from textloc.exporters.pdf.typesetting import GlyphRun, RecognizedWord, typeset_block
from textloc.io.byte_buffers import Content, ContentStream
from textloc.io.decoding import DecodeError, Document, open_document
from textloc.io.decoding.pdf import PdfPages
from textloc.retrieval.atomic_output import replace_unprintable
from textloc.retrieval.page_records import PageRecord
from textloc.visualization.source_images import SourceFile

_logger = logging.getLogger(__name__)

WordGetter = Callable[[AnnotatedPage], list[WordRecord]]


def write_pdfs(pages: ResultPages, create_file: FileFactory) -> None:
    """Write one PDF per image. An unusable source file is skipped with a warning; if all are, raise an error."""
    written_count, failures, resolver = 0, [], pages.result.get_image_resolver()
    for partition in pages.iter_partitions():
        for image, image_pages in partition.group_by_image().items():
            try:
                _write_pdf(
                    _require_unchanged(SourceFile.from_resolver(resolver, image), image_pages[0]),
                    image_pages,
                    partition,
                    create_file,
                )
                written_count += 1
            except (
                DecodeError,
                PdfiumError,
                pikepdf.PdfError,
                pikepdf.PasswordError,
            ) as error:
                failures.append(replace_unprintable(f"{image}: {error}"))
    if failures and not written_count:
        raise TextlocError(f"none of the {len(failures):,} originals can be used, such as {failures[0]}")
    for cause in failures:
        _logger.warning("Left out %s", cause)


def _require_unchanged(original: SourceFile, page: AnnotatedPage) -> Content:
    view = original.open_page(
        PageRecord(**page._asdict(), error=None, taken=None, modified=None, page_count=1, words=Words.create_empty())
    )
    if original.content is None or view.is_changed:
        raise DecodeError(view.note)
    return original.content


def _write_pdf(
    content: Content, pages: list[AnnotatedPage], partition: PartitionPages, create_file: FileFactory
) -> None:
    document = open_document(content)
    is_pdf = document.format == "PDF"
    with pikepdf.open(io.BufferedReader(ContentStream(content))) if is_pdf else pikepdf.new() as pdf:
        if is_pdf:
            _add_text_layers(pdf, PdfPages(content), pages, partition.get_words)
        else:
            _add_image_pages(pdf, document, pages, partition.get_words)
        with create_file(pages[0].image, 0) as stream:
            pdf.save(
                cast(BinaryIO, stream),
                min_version="1.4" if is_pdf else "1.6",  # for 16-bit images, JPEG 2000 and /UserUnit
                encryption=pdf.is_encrypted,
                fix_metadata_version=False,
            )


def _add_text_layers(pdf: pikepdf.Pdf, document: PdfPages, pages: list[AnnotatedPage], get_words: WordGetter) -> None:
    """Suppress the wrong text of each page of a PDF, and add the words that are then not selectable."""
    targets, layers = list(pdf.pages), TextLayerWriter(pdf)
    if len(targets) != len(document):
        raise DecodeError("damaged PDF: its list of pages is ambiguous")
    for page in pages:
        target, words = targets[page.page], get_words(page)
        page_info = inspect_page(document, target, page, words)
        if page_info.suppression:
            suppress_text(pdf, target, page_info.suppression)
        new_words = [word for word in words if word.word not in page_info.existing_words]
        for is_annotation in True, False:
            layer_words = [word for word in new_words if (word.word in page_info.annotation_words) == is_annotation]
            layers.add_layer(target, _typeset_page(layer_words), page_info.to_page, is_annotation=is_annotation)


def _add_image_pages(pdf: pikepdf.Pdf, document: Document, pages: list[AnnotatedPage], get_words: WordGetter) -> None:
    """Add every page of an image file, or the annotated frames of a video. Page numbers are preserved."""
    pdf.docinfo.Producer = f"textloc {__version__}"
    layers, pages_by_index = TextLayerWriter(pdf), {page.page: page for page in pages}
    is_video = pages[0].video_start is not None
    data = b"" if is_video else document.content[:]
    for page_index in pages_by_index if is_video else range(len(document)):
        page = pages_by_index.get(page_index)
        try:
            if is_video and page:
                image = EmbeddedImage(embed_as_jpeg(pdf, document.get_page(page_index, page.video_start).get_pixels(1)))
            else:
                source = document[page_index]
                image = EmbeddedImage(embed_image(pdf, source, data), source.header.orientation, source.header.dpi)
        except DecodeError as error:
            if page:
                raise
            _logger.warning("Page %d is blank in %s", page_index, replace_unprintable(f"{pages[0].image}: {error}"))
            pdf.add_blank_page()
            continue
        target = add_image_page(pdf, image)
        if page:
            to_page = compute_pixel_transform(target, page.width, page.height)
            layers.add_layer(target, _typeset_page(get_words(page)), to_page)


def _typeset_page(words: list[WordRecord]) -> Iterator[GlyphRun]:
    for block in split_words([word for word in words if (word.text or "").strip()], "block"):
        yield from typeset_block(
            [RecognizedWord(word.get_points(), replace_unprintable((word.text or "").strip())) for word in line]
            for line in split_words(block, "line")
        )
