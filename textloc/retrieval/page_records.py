"""The rows that a result stores for one page."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import numpy as np

from textloc.core.words import Words
from textloc.layout.page_text import build_page_text
from textloc.results import WORDS_SCHEMA, Partition
from textloc.results.partitions import compute_membership_mask
from textloc.results.table_conversion import split_pages

PageKey = tuple[str, int]  # image and page

PAGE_RECORD_COLUMNS = [
    "image", "page", "width", "height", "error", "bytes", "sha256", "taken", "modified", "video_start", "video_end",
]  # fmt: skip


class PageRecord(NamedTuple):
    """A row of `images` with its words."""

    image: str
    page: int
    width: int | None
    height: int | None
    error: str | None
    bytes: int | None
    sha256: str | None
    taken: datetime | None
    modified: datetime | None
    page_count: int  # of the page's file
    words: Words
    video_start: float | None = None  # seconds; None for a still image
    video_end: float | None = None

    @property
    def text(self) -> str:
        return build_page_text(self.words) or ""


def read_page_records(partition: Partition, keys: Collection[PageKey]) -> dict[PageKey, PageRecord]:
    """Return the records of those of `keys` that are in `partition`."""
    names = {image for image, _ in keys}
    if not len(rows := np.flatnonzero(compute_membership_mask(partition.images(["image"])["image"], names))):
        return {}
    images = partition.read_rows("images", PAGE_RECORD_COLUMNS, rows).to_pylist()
    page_counts = Counter(row["image"] for row in images)
    table = partition.read_rows(
        "words", WORDS_SCHEMA.names, np.flatnonzero(compute_membership_mask(partition.words(["image"])["image"], names))
    )
    words = {(page.image, page.page): page.words for page in split_pages(table)} if len(table) else {}
    return {
        key: PageRecord(**row, page_count=page_counts[row["image"]], words=words.get(key, Words.create_empty()))
        for row in images
        if (key := (row["image"], row["page"])) in keys
    }
