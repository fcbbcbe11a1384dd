"""What the driver sends to a worker for each image."""

from typing import NamedTuple

from textloc.io.sources.entries import SourceEntry

# The column `file_version` holds the listing's stamp, and after a tab an optional tag. The tag marks the rows that
# depend on the video options, and those of a container: a file with attachments or skipped frames.
CONTAINER_TAG, VIDEO_TAG = "container", "video"


class DuplicateCandidate(NamedTuple):
    """An image of the result whose rows can be copied for a file with the same content."""

    partition_name: str
    name: str
    sha256: str | None  # None in format 1
    stamp: str | None
    tag: str
    passthrough_hash: int
    is_verified: bool  # whether the listing or a hash shows that the file has that content


class WorkItem(NamedTuple):
    """An image that needs rows, or a page range of one."""

    entry: SourceEntry
    good_page_count: int = 0  # its pages without an error in the result
    duplicate: DuplicateCandidate | None = None
    pages: range | None = None  # for a video, sample indices
    sha256: str | None = None  # set with `pages`, so that a document is hashed once
    tag: str = ""  # set once the file has been read
    download_stamp: str | None = None  # likewise: the ETag of an HTTP URL, for which the listing has no stamp

    @property
    def needs_read(self) -> bool:
        """False if the rows can be copied without opening the file."""
        duplicate = self.duplicate
        if duplicate is None or not duplicate.is_verified or self.entry.error is not None:
            return True
        # A container's content is listed again, and rows without a stamp do not say whether the file is one.
        return duplicate.tag.startswith(CONTAINER_TAG) or (duplicate.stamp is None) != (self.entry.stamp is None)

    @property
    def entry_to_read(self) -> SourceEntry:
        """For an HTTP URL, it has the stamp of the rows to copy, which makes the request conditional."""
        duplicate = self.duplicate
        if self.entry.stamp or not duplicate or not duplicate.is_verified or duplicate.tag.startswith(CONTAINER_TAG):
            return self.entry
        return self.entry._replace(stamp=duplicate.stamp)

    @property
    def file_version(self) -> str | None:
        """The value of the column `file_version`."""
        stamp = self.entry.stamp or self.download_stamp
        return f"{stamp or ''}	{self.tag}" if self.tag else stamp

    def attach_error(self, error: str) -> "WorkItem":
        """Return an item that gets an `error` row without being read."""
        return self._replace(entry=self.entry._replace(error=error))


def parse_file_version(file_version: str | None) -> tuple[str | None, str]:
    """Return the stamp and the tag of a value of the column `file_version`."""
    stamp, _, tag = (file_version or "").partition("\t")
    return stamp or None, tag
