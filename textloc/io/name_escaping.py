"""Image names: a reversible UTF-8 encoding of file paths, and predicates on paths."""

import re

# Python decodes a non-UTF-8 byte of a file name as a lone surrogate: 0xE9 becomes U+DCE9.
_SURROGATE_BASE = 0xDC00
_TO_ESCAPE = re.compile(r"[\udc80-\udcff]|\\(?=x(?:5c|[89a-f][0-9a-f]))")
_ESCAPED = re.compile(r"\\x(5c|[89a-f][0-9a-f])")
_SYSTEM_DIRECTORIES = ("__MACOSX", "@eaDir", "#recycle", "$RECYCLE.BIN", "System Volume Information", "lost+found")
_HIDDEN = re.compile(rf"(?:^|/)(?:\.(?!\.?(?:/|\Z))|~\$|(?:{'|'.join(map(re.escape, _SYSTEM_DIRECTORIES))})(?:/|\Z))")


def escape_path(path: str) -> str:
    r"""Encode each non-UTF-8 byte of `path` as `\xe9`, and a backslash that resembles such an escape as `\x5c`."""
    if path.isascii() and "\\" not in path:
        return path
    return _TO_ESCAPE.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", path)


def unescape_name(name: str) -> str:
    """Invert `escape_path`."""
    return _ESCAPED.sub(lambda match: "\\" if match[1] == "5c" else chr(_SURROGATE_BASE + int(match[1], 16)), name)


def format_duplicate_name(name: str, position: tuple[int, ...]) -> str:
    """Return a unique name for an archive member that repeats an earlier member's `name`, as after `tar --append`."""
    return f"{name}#{'.'.join(map(str, position))}"


def get_suffix(path: str) -> str:
    """Return the last extension of `path` in lower case, with its dot; "" if it has none."""
    _, dot, extension = path.rpartition("/")[2].rpartition(".")
    return dot + extension.lower() if dot else ""


def is_hidden(path: str) -> bool:
    """Return whether any component of the relative `path` is a dotfile, an Office lock file or a system directory."""
    return _HIDDEN.search(path) is not None
