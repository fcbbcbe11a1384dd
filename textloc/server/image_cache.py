"""Cached source files and thumbnails. An entry is valid while its file's metadata is unchanged."""

import math
import threading
import time
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import simplejpeg
from cachetools import LRUCache, cached

from textloc.picture import Picture
from textloc.results import Result
from textloc.retrieval.partition_scan import THREAD_COUNT
from textloc.server.partition_index import PartitionIndex
from textloc.visualization.figure import Outline, build_source_figure, compute_hit_viewport, get_page_viewport
from textloc.visualization.highlighting import Highlight
from textloc.visualization.source_images import SourceFile
from textloc.visualization.templating import render_template

THUMBNAIL_PIXELS = 640 * 480
THUMBNAIL_CACHE_BYTES = 32 << 20
# Requests for one file arrive together. The cache holds at least one file, whatever its size.
FILE_CACHE_BYTES = 24 << 20
# Cache lifetime of a file without a modification time, such as a URL.
UNVERSIONED_TTL_SECONDS = 300
MAX_JPEG_SIDE = 65_500


class Thumbnail(NamedTuple):
    html: str
    is_cacheable: bool


class ImageCache:
    """A failed read gets an infinite size, so that no cache accepts it and the next request reads the file again."""

    def __init__(self, result: Result) -> None:
        self._resolver = result.get_image_resolver()
        # The allocator retains freed memory per thread, so decoding is confined to a small fixed pool.
        self._decoders = ThreadPoolExecutor(THREAD_COUNT)
        files: LRUCache = LRUCache(
            FILE_CACHE_BYTES,
            lambda file: math.inf if file.content is None else min(len(file.content), FILE_CACHE_BYTES),
        )
        self.get_file = cached(files, self._get_file_key, condition=threading.Condition())(
            partial(SourceFile.from_resolver, self._resolver)
        )
        thumbnails: LRUCache = LRUCache(
            THUMBNAIL_CACHE_BYTES, lambda thumbnail: len(thumbnail.html) if thumbnail.is_cacheable else math.inf
        )
        self.get_thumbnail = cached(thumbnails, self._get_thumbnail_key, condition=threading.Condition())(
            self._render_thumbnail
        )

    def encode_jpeg(self, image: Picture) -> bytes:
        """Encode `image` as a full-size, upright JPEG without metadata."""
        return self._decoders.submit(_encode_jpeg, image).result()

    def _get_file_key(self, name: str) -> Hashable:
        entry = self._resolver.resolve_name(name)
        return name, entry.error, entry.size, entry.stamp, entry.modified or time.monotonic() // UNVERSIONED_TTL_SECONDS

    def _get_thumbnail_key(self, index: PartitionIndex, row: int, highlights: tuple[Highlight, ...]) -> Hashable:
        # The key holds the partition's name, not its index, which would keep a compacted partition in memory.
        file_key = self._get_file_key(index.pages["image"][row].as_py())
        return index.partition.name, file_key, index.pages["page"][row].as_py(), highlights

    def _render_thumbnail(self, index: PartitionIndex, row: int, highlights: tuple[Highlight, ...]) -> Thumbnail:
        """Render a card's thumbnail, cropped so that `highlights` are legible."""
        source_file = self.get_file(index.pages["image"][row].as_py())
        html = self._decoders.submit(_render_figure, index, row, highlights, source_file).result()
        return Thumbnail(html, source_file.content is not None)


def _render_figure(index: PartitionIndex, row: int, highlights: tuple[Highlight, ...], source_file: SourceFile) -> str:
    record, quads = index.read_record(row), index.read_hit_quads(row, highlights)
    viewport = compute_hit_viewport(get_page_viewport(record).width, get_page_viewport(record).height, quads)
    outlines = [Outline(quad, None, "hit") for quad in quads]
    figure, note = build_source_figure(source_file.open_page(record), viewport, outlines, THUMBNAIL_PIXELS, "JPEG")
    return render_template("thumbnail.html", figure=figure, note=note)


def _encode_jpeg(image: Picture) -> bytes:
    pixels = image.get_pixels(1)
    step = math.ceil(max(pixels.shape) / MAX_JPEG_SIDE)
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels[::step, ::step]), quality=92)
