"""Self-contained HTML galleries of images with their words, for the report and for search hits."""

import re
import shlex
from collections import ChainMap, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from textloc.core.geometry import compute_quad_sizes
from textloc.errors import TextlocError
from textloc.io.storage_path import StoragePath
from textloc.io.urls import sanitize_text
from textloc.results import Partition, Result
from textloc.retrieval.atomic_output import open_atomic_file, resolve_output_path
from textloc.retrieval.page_records import PageKey, PageRecord, read_page_records
from textloc.retrieval.partition_scan import Location, map_in_threads
from textloc.retrieval.searching import SearchResults, explain_empty_search
from textloc.retrieval.text_normalization import REPLACEMENTS
from textloc.visualization.figure import Figure, Outline, build_source_figure, build_word_outlines, get_page_viewport
from textloc.visualization.highlighting import TextSegment, build_snippet, locate_highlights, split_text
from textloc.visualization.relative_paths import get_relative_url, remove_absolute_paths
from textloc.visualization.source_images import SourceFile, SourcePage
from textloc.visualization.templating import render_template

GALLERY_IMAGES = 250
# An image is scaled so that its small words have this height in pixels, within the pixel budgets below.
LEGIBLE_HEIGHT = 16
MIN_PIXELS, MAX_PIXELS, GALLERY_PIXELS = 720 * 540, 2400 * 1800, 300_000_000
# More outlines than this, as on a printed page, are illegible and inflate the file.
MAX_OUTLINES = 150
MAX_CAPTION_LENGTH = 200

# Matches the head of every page that textloc writes.
_TEXTLOC_HEAD = re.compile(rb"""Content-Security-Policy" content="default-src 'none'.*<title>textloc: """, re.DOTALL)
_HEAD_BYTES = 1024


class GalleryItem(NamedTuple):
    """A page to include in a gallery."""

    key: PageKey
    caption: str | None = None  # the default is the page's text, around the best hit if there is one
    hits: Sequence[int] = ()  # word indices, best first
    query: str = ""
    match_type: str = "exact"  # of the best hit
    labels: Sequence[Outline] | None = None  # ground truth; if given, every box is drawn


class GalleryCard(NamedTuple):
    """The content of one card. Its names and messages contain no absolute path."""

    record: PageRecord
    figure: Figure
    caption: list[TextSegment]
    text_segments: list[TextSegment]
    undrawn_words: list[tuple[str, list[int]]]  # text and quad of the words past MAX_OUTLINES, for the filter
    note: str
    link: str | None  # to the file, or to the archive that contains it


def build_cards(
    result: Result, partitions: list[Partition], items: Sequence[GalleryItem], html_file: StoragePath
) -> list[GalleryCard]:
    """Build a card for each of `items`, reading each file once. A deleted file's card has only its outlines."""
    read_records = partial(read_page_records, keys={item.key for item in items})
    records = ChainMap(*map_in_threads(read_records, partitions if items else []))
    indices_by_name = defaultdict(list)
    for index, item in enumerate(items):
        indices_by_name[item.key[0]].append(index)
    resolver, pixel_budget = result.get_image_resolver(), GALLERY_PIXELS / max(len(items), 1)
    root = StoragePath.from_location(result.run["root"])

    def build_file_cards(name: str) -> dict[int, GalleryCard]:
        source_file = SourceFile.from_resolver(resolver, name)
        link = source_file.entry and _get_file_url(source_file.entry.file, root, html_file)
        return {
            index: _build_card(items[index], records[items[index].key], source_file, pixel_budget, str(root), link)
            for index in indices_by_name[name]
        }

    cards = ChainMap(*map_in_threads(build_file_cards, sorted(indices_by_name)))
    return [cards[index] for index in range(len(items))]


def _build_card(
    item: GalleryItem, record: PageRecord, source_file: SourceFile, pixel_budget: float, root: str, link: str | None
) -> GalleryCard:
    source_page = SourcePage(None, record.error) if record.error else source_file.open_page(record)
    texts, viewport = pa.array(record.words.text.tolist(), pa.string()), get_page_viewport(record)
    highlights = locate_highlights(texts, item.hits, item.query)
    outlines = [*(item.labels or ()), *build_word_outlines(record.words, highlights)] if record.width else []
    drawn_count = max(MAX_OUTLINES, len(highlights)) if item.labels is None else len(outlines)

    heights = compute_quad_sizes(record.words.quad[list(item.hits) or slice(None)])[1]
    scale = LEGIBLE_HEIGHT / max(np.quantile(heights, 0.25), 1) if len(heights) else 0
    pixels = max(min(scale**2 * viewport.width * viewport.height, MAX_PIXELS, pixel_budget), MIN_PIXELS)
    figure, note = build_source_figure(source_page, viewport, outlines[:drawn_count], pixels)
    undrawn = outlines[drawn_count:] if figure.overlays else []
    if undrawn:
        note += f" {drawn_count:,} of {len(outlines):,} boxes are drawn."

    text = record.text
    caption = [TextSegment(item.caption or text[:MAX_CAPTION_LENGTH])]
    if highlights:
        caption = build_snippet(texts, highlights, is_scattered=item.match_type == "scattered")
    if item.match_type != "exact":
        caption.insert(0, TextSegment(f"({item.match_type}) "))
    return GalleryCard(
        record._replace(image=remove_absolute_paths(record.image, root)),
        figure,
        caption,
        split_text(text, texts.to_pylist(), highlights),
        [(outline.text, outline.quad.round().astype(int).ravel().tolist()) for outline in undrawn if outline.text],
        remove_absolute_paths(note.strip(), root),
        link,
    )


def _get_file_url(file: StoragePath, root: StoragePath, html_file: StoragePath) -> str | None:
    """Return a URL that a browser can open and that contains no credentials or absolute path, if there is one."""
    return str(file) if re.fullmatch(r"https?://[^?]*", str(file)) else get_relative_url(file, root, html_file)


def resolve_html_path(result: Result, to: Location | None, default_name: str) -> StoragePath:
    """Return the output path for a page; raise TextlocError if it is not HTML or is a file of another program."""
    target = resolve_output_path(result, to, default_name)
    if not target.name.lower().endswith((".html", ".htm")):
        raise TextlocError(f"the output file name must end in .html: {target}")
    if target.fs.exists(target.path):
        with target.open() as stream:
            head = stream.read(_HEAD_BYTES)
        if head and not _TEXTLOC_HEAD.search(head):
            raise TextlocError(f"{target} was not written by textloc, and is not overwritten: choose another name")
    return target


def write_html_page(result: Result, target: StoragePath, template: str, **values: Any) -> None:
    """Render `template` with `values` and write it atomically to `target`."""
    directory = result.directory
    values |= {
        "result_argument": shlex.quote(sanitize_text(str(directory)) if directory.store else directory.name),
        "result_url": get_relative_url(directory, directory, target),
        "remove_absolute_paths": partial(remove_absolute_paths, root=result.run["root"]),
        "finished": result.finished,
        "folding": REPLACEMENTS,
    }
    with open_atomic_file(target) as stream:
        stream.write(render_template(template, **values).encode())


def write_hits_page(
    result: Result, partitions: list[Partition], query: str, search_results: SearchResults, target: StoragePath
) -> None:
    """Write a gallery of the images with the best hits of `search_results`, with the hits highlighted."""
    hits_by_page: dict[PageKey, list[dict[str, Any]]] = defaultdict(list)
    for hit in (hit for batch in search_results.top_hits.to_batches(1000) for hit in batch.to_pylist()):
        if len(hits_by_page) == GALLERY_IMAGES and (hit["image"], hit["page"]) not in hits_by_page:
            break
        hits_by_page[hit["image"], hit["page"]].append(hit)

    items = []
    for key, hits in hits_by_page.items():
        word_indices = dict.fromkeys(hit["word"] + offset for hit in hits for offset in range(hit["n_words"]))
        hit_query = hits[0].get("query", query)
        items.append(GalleryItem(key, hits=list(word_indices), query=hit_query, match_type=hits[0]["match"]))
    write_html_page(
        result,
        target,
        "hits.html",
        cards=build_cards(result, partitions, items, target),
        query=query,
        search_results=search_results,
        reason=explain_empty_search(result),
    )
