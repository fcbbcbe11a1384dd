"""Keep the author's directory names out of an HTML page, which may be sent to someone else."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from textloc.io.storage_path import StoragePath
from textloc.io.urls import sanitize_text

# The directories of a POSIX, Windows or file: path that starts a name or follows a space or a quote in a message.
_ABSOLUTE_DIRECTORY = re.compile(r"""(?<![^\s'"(=])(?:file:|[A-Za-z]:)?[/\\]+(?:[^/\\\n]*[^/\\\s][/\\]+)+""")


def remove_absolute_paths(text: str, root: str) -> str:
    """Make each absolute path in `text` relative to the directory `root`, or else reduce it to its last component."""
    if root := root.rstrip("/\\"):
        text = re.sub(rf"(?<!\w){re.escape(root)}[/\\]", "", text)
    return _ABSOLUTE_DIRECTORY.sub("", sanitize_text(text))


def get_relative_url(path: StoragePath, root: StoragePath, html_file: StoragePath) -> str | None:
    """Return the URL of the local `path` relative to `html_file`.

    Returns None unless `path` is inside `root` and the URL names no directory above `root`.
    """
    if path.store or root.store or html_file.store or not Path(path.path).is_relative_to(root.path):
        return None
    html_directory = Path(html_file.path).parent
    if not html_directory.is_relative_to(Path(root.path).parent) or Path(root.path) == Path(root.path).parent:
        return None
    return quote(os.fsencode(Path(path.path).relative_to(html_directory, walk_up=True).as_posix()))
