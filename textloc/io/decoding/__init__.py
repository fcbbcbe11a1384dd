"""Decoding of image files to upright, opaque RGB pages. docs/guides/images.md lists the rules and limits."""

from textloc.io.decoding.documents import Document, from_pillow, open_document, open_pages
from textloc.io.decoding.exif import CaptureMetadata
from textloc.io.decoding.headers import DecodeError
from textloc.io.formats import IMAGE_SUFFIXES

__all__ = ["IMAGE_SUFFIXES", "CaptureMetadata", "DecodeError", "Document", "from_pillow", "open_document", "open_pages"]
