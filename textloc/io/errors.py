"""Exceptions of HTTP requests, importable without httpx."""

from textloc.errors import TextlocError


class HttpError(TextlocError, OSError):
    """A file is unreachable. The message contains no URL."""


class NotModifiedError(Exception):
    """A file still has the ETag that a conditional request named."""
