"""The current source files of a result's images, which may have been deleted or changed since annotation."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from textloc.errors import TextlocError
from textloc.io.byte_buffers import Content, compute_sha256
from textloc.io.storage_path import MICROSECONDS, NO_SUCH_FILE, describe_error
from textloc.picture import Picture
from textloc.retrieval.page_records import PageRecord

if TYPE_CHECKING:
    from textloc.io.sources.entries import SourceEntry
    from textloc.io.sources.image_resolver import ImageResolver

DELETED_NOTE = "The file has gone from the source"
CHANGED_NOTE = "The file has changed since it was annotated."
DATE_CHANGED_NOTE = "The file's date has changed since it was annotated, so the boxes may not fit."
DATE_TOLERANCE_SECONDS = 2  # the timestamp resolution of FAT file systems
MAX_HASHED_BYTES = 256 << 20  # a larger file with its recorded size and date counts as unchanged


class SourcePage(NamedTuple):
    """The current version of an annotated page."""

    image: Picture | None
    note: str = ""  # a warning for the user; empty if the page is unchanged

    @property
    def is_changed(self) -> bool:
        return self.note == CHANGED_NOTE


@dataclass(frozen=True)
class SourceFile:
    """The current version of an annotated file."""

    content: Content | None
    entry: "SourceEntry | None" = None
    note: str = ""  # the reason if `content` is None

    @classmethod
    def from_resolver(cls, resolver: "ImageResolver", name: str) -> "SourceFile":
        """Read the image `name`. A failure is stored in `note`."""
        try:
            return cls(resolver.read_image(name), resolver.resolve_name(name))
        except TextlocError as error:
            cause, separator, hint = describe_error(error).partition("; ")
            summary = DELETED_NOTE if cause == NO_SUCH_FILE else f"The file cannot be read just now: {cause}"
            return cls(None, note=f"{summary}{separator}{hint}.")

    @cached_property
    def sha256(self) -> str:
        return "" if self.content is None else compute_sha256(self.content)

    def open_page(self, record: PageRecord) -> SourcePage:
        """Decode the page of `record`, and check that it is the one that was annotated."""
        from textloc.io.decoding.documents import LazyImage, open_document

        if self.content is None or self.entry is None:
            return SourcePage(None, self.note)
        try:
            image = open_document(self.content).get_page(record.page, record.video_start)
        except TextlocError:
            return SourcePage(None, CHANGED_NOTE)
        if isinstance(image, LazyImage) and image.format == "PDF" and record.width and record.height:
            # The boxes are in the pixels of the release that annotated the page, whose resolution may differ.
            image.width, image.height = record.width, record.height
        size, date_shift = len(self.content), 0.0
        if self.entry.size == size and self.entry.modified and record.modified:  # a link in a tar has no size
            date_shift = abs(self.entry.modified / MICROSECONDS - record.modified.timestamp())
        if record.sha256:
            # Hashing a long video would delay its frame by many seconds.
            is_trusted = size > MAX_HASHED_BYTES and size == record.bytes and date_shift < 1e-3
            return SourcePage(image, "" if is_trusted or self.sha256 == record.sha256 else CHANGED_NOTE)
        # Rows without a hash are compared by size and date. Copying a file changes its date, so that only warns.
        if (image.width, image.height) != (record.width, record.height) or record.bytes not in (None, size):
            return SourcePage(image, CHANGED_NOTE)
        return SourcePage(image, DATE_CHANGED_NOTE if date_shift > DATE_TOLERANCE_SECONDS else "")
