"""Matching image names between labels and detections, which may spell them differently."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textloc.core.array_types import Array
from textloc.errors import TextlocError
from textloc.io.formats import IMAGE_SUFFIXES
from textloc.io.urls import sanitize_url

UNMATCHED = -1
PAGED_SUFFIXES = (".tif", ".tiff", ".pdf")
_EXTENSION = re.compile("(?:" + "|".join(map(re.escape, IMAGE_SUFFIXES)) + r")(?=(?:#\d+)?$)")
_LEADING_ZEROS = re.compile(r"(?<![^/])0+(?=\d+$)")
_PAGE_NAME = re.compile(
    rf"(.*(?:{'|'.join(map(re.escape, PAGED_SUFFIXES))}|://.*))#([1-9]\d{{0,5}})", re.DOTALL | re.IGNORECASE
)


def format_page_name(image: str, page: int) -> str:
    """Return `image` for page 0 and `image#page` for a later page. A URL is sanitized, as in a result."""
    image = sanitize_url(image) if "://" in image else image
    return f"{image}#{page}" if page else image


def format_page_names(images: pa.Array, pages: Array) -> pa.Array:
    """Apply `format_page_name` to parallel arrays of shape (n,)."""
    if pages.any() or pc.any(pc.match_substring(images, "://")).as_py():
        return pa.array(map(format_page_name, images.to_pylist(), pages.tolist()), pa.string())
    return images


def split_page_name(name: str) -> tuple[str, int]:
    """Return the image and the page index: the inverse of `format_page_name`."""
    match = _PAGE_NAME.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, 0)


def match_names(label_names: Sequence[str], image_names: Sequence[str]) -> Array:
    """Match two sequences of names, each without duplicates.

    Equal names are matched first. For the rest, case and the path separator are ignored, then the extension, and then
    the leading zeros of a numeric file name. At each step one path may be a suffix of the other: `a/1.jpg` matches
    `set/a/1.jpg`, but never `b/1.jpg`. Finally, a file's only labeled page matches a file that has only one page,
    whatever its page index.

    Returns:
        For each of `label_names`, its index in `image_names` or `UNMATCHED`; shape (len(label_names),).

    Raises:
        TextlocError: A name matches two others equally well.
    """
    labels, images = _NameIndex(label_names), _NameIndex(image_names)
    _run_matching_passes(labels, images)
    if any(split_page_name(name)[1] for _, name in labels.iter_unmatched()):
        labels.select_single_pages()
        images.select_single_pages()
        _run_matching_passes(labels, images)
    return labels.matches


class _NameIndex:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.eligible_mask = np.ones(len(names), bool)
        self.matches = np.full(len(names), UNMATCHED, np.int32)

    def iter_unmatched(self) -> Iterator[tuple[int, str]]:
        indices = np.flatnonzero((self.matches == UNMATCHED) & self.eligible_mask)
        return ((index, self.names[index]) for index in map(int, indices))

    def select_single_pages(self) -> None:
        """Keep the files that have one page here, and drop its index: ALTO may number pages across a whole book."""
        self.names = [split_page_name(name)[0] for name in self.names]
        page_counts = Counter(self.names)
        self.eligible_mask = np.array([page_counts[name] == 1 for name in self.names], bool)


def _run_matching_passes(labels: _NameIndex, images: _NameIndex) -> None:
    for normalize in str, _normalize_path, _strip_extension:
        _match_keys(labels, images, normalize, lambda name: (name,))
    for normalize in _normalize_path, _strip_extension:
        _match_keys(labels, images, normalize, _iter_path_suffixes)
        _match_keys(images, labels, normalize, _iter_path_suffixes)
    _match_keys(labels, images, _strip_leading_zeros, lambda name: (name, *_iter_path_suffixes(name)))
    _match_keys(images, labels, _strip_leading_zeros, _iter_path_suffixes)


def _match_keys(
    targets: _NameIndex, queries: _NameIndex, normalize: Callable[[str], str], iter_keys: Callable[[str], Iterable[str]]
) -> None:
    """Match each unmatched query with the unmatched target that equals the first possible of its keys."""
    if UNMATCHED not in targets.matches or UNMATCHED not in queries.matches:
        return
    target_by_key: dict[str, int] = {}
    duplicates: dict[int, int] = {}
    for index, name in targets.iter_unmatched():
        if (first_index := target_by_key.setdefault(normalize(name), index)) != index:
            duplicates[first_index] = index
    for index, name in queries.iter_unmatched():
        target = next((target_by_key[key] for key in iter_keys(normalize(name)) if key in target_by_key), None)
        if target is None:
            continue
        if target in duplicates:
            raise _create_ambiguity_error(name, targets.names[target], targets.names[duplicates[target]])
        if targets.matches[target] != UNMATCHED:
            raise _create_ambiguity_error(targets.names[target], queries.names[targets.matches[target]], name)
        targets.matches[target], queries.matches[index] = index, target


def _create_ambiguity_error(name: str, first_match: str, second_match: str) -> TextlocError:
    problem = f"the image {name!r} could be {first_match!r} or {second_match!r}"
    return TextlocError(f"{problem}: use full paths, or evaluate one directory at a time")


def _normalize_path(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().strip().replace("\\", "/").removeprefix("./")


def _strip_extension(name: str) -> str:
    return _EXTENSION.sub("", _normalize_path(name))


def _strip_leading_zeros(name: str) -> str:
    """CTW1500 labels `1001.jpg` in `0001001.txt`, and the COCO image with the id 42 is `000000000042.jpg`."""
    return _LEADING_ZEROS.sub("", _strip_extension(name))


def _iter_path_suffixes(name: str) -> Iterator[str]:
    """Yield `b/c` and then `c` for `a/b/c`."""
    while name := name.partition("/")[2]:
        yield name
