"""What an image file contains besides its pages. It is listed on a worker, once the file has been read."""

import io
import re

from textloc.io.byte_buffers import Content, ContentStream
from textloc.io.formats import SIGNATURE_BYTES, detect_format
from textloc.io.name_escaping import format_duplicate_name
from textloc.io.sources.archives import MAX_NESTING_DEPTH, TOO_DEEP, Archive
from textloc.io.sources.column_selection import ColumnSelection
from textloc.io.sources.entries import ListingItem, SkipRecord, SourceEntry

ANIMATION_FRAMES = "animation frames after the first (see --video)"
# A file specification with an embedded file has the key /EF, which is visible unless it is in an object stream.
_MAY_HAVE_ATTACHMENTS = re.compile(rb"/(?:EF\b|ObjStm)")


def list_embedded(entry: SourceEntry, content: Content, video: bool) -> list[ListingItem]:
    """Return the attachments of a PDF, or a record of an animation's unread frames.

    Args:
        entry: An image, which may itself be a member or an attachment.
        content: Its bytes.
        video: The option `--video`.
    """
    from textloc.io.decoding.video import is_animated  # importing the decoders is slow

    format_name = detect_format(content[:SIGNATURE_BYTES])
    if format_name == "PDF" and (not isinstance(content, bytes) or _MAY_HAVE_ATTACHMENTS.search(content)):
        return _list_attachments(entry, content, video)
    if not video and format_name and is_animated(content, format_name):
        return [SkipRecord(entry.name, ANIMATION_FRAMES, len(content))]
    return []


def _list_attachments(entry: SourceEntry, content: Content, video: bool) -> list[ListingItem]:
    items: list[ListingItem] = []
    names: set[str] = set()
    depth = len(entry.position or ()) + 1
    try:
        stream = io.BufferedReader(ContentStream(content))
        for item in Archive(stream, "", entry.file.parent, ColumnSelection(video=video), depth=depth).list_members():
            if isinstance(item, SkipRecord):
                items.append(item.qualify_path(entry))
                continue
            if (attachment := item.to_entry(entry)).name in names:
                attachment = attachment._replace(name=format_duplicate_name(attachment.name, item.position))
            names.add(attachment.name)
            items.append(attachment if depth <= MAX_NESTING_DEPTH else SkipRecord(attachment.name, TOO_DEEP, item.size))
    except Exception:  # the pages may be readable all the same, since another library renders them
        items.append(SkipRecord(entry.name, "unreadable list of PDF attachments"))
    return items
