"""Statistics of a whole result, computed in one pass over its tables `images` and `skipped`."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import mode
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textloc.results import Partition

MAX_ERROR_GROUPS = 20
MAX_FILES_PER_GROUP = 10_000
# Ignored when grouping errors: quoted text, URLs, paths, and numbers other than an HTTP status.
_VARIABLE_TEXT = r"""\B'[^']*'\B|"[^"]*"|\S*://\S*|\B/\S+"""
_NUMBERS = r"\b(?:\d+(?:[,.x]\d+)+|\d{1,2}|\d{4,}|[0-36-9]\d\d)\b"


class ErrorGroup(NamedTuple):
    """The files that failed, or were skipped, for one cause."""

    text: str  # the most frequent message
    file_count: int
    files: list[tuple[str, int, str]]  # name, page and message of the first MAX_FILES_PER_GROUP


class ErrorGrouper:
    """Groups files by their message, with bounded memory per group."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._files: dict[str, list[tuple[str, int, str]]] = defaultdict(list)

    def add_files(self, names: pa.Array, pages: Iterable[int], messages: pa.Array) -> None:
        messages = messages.fill_null("unknown")
        causes = pc.replace_substring_regex(pc.replace_substring_regex(messages, _VARIABLE_TEXT, "…"), _NUMBERS, "N")
        files = zip(names.to_pylist(), pages, messages.to_pylist(), strict=True)
        for cause, file in zip(causes.to_pylist(), files, strict=True):
            self._counts[cause] += 1
            if self._counts[cause] <= MAX_FILES_PER_GROUP:
                self._files[cause].append(file)

    def build_groups(self) -> list[ErrorGroup]:
        """Return the groups, largest first. Those past MAX_ERROR_GROUPS are combined into one."""
        groups = [
            ErrorGroup(mode(message for *_, message in self._files[cause]), count, self._files[cause])
            for cause, count in self._counts.most_common()
        ]
        if rare_groups := groups[MAX_ERROR_GROUPS:]:
            files = [file for group in rare_groups for file in group.files][:MAX_FILES_PER_GROUP]
            file_count = sum(group.file_count for group in rare_groups)
            groups[MAX_ERROR_GROUPS:] = [ErrorGroup("Other causes", file_count, files)]
        return groups


@dataclass
class ReportStatistics:
    """Counts of rows of `images`: each page of a document counts as one image."""

    images: int = 0
    with_words: int = 0
    failed: int = 0
    words: int = 0
    pixels: int = 0
    seconds: float = 0.0  # worker time spent on the successful images
    sample: list[tuple[str, int]] = field(default_factory=list)  # image and page, those with words first
    error_groups: list[ErrorGroup] = field(default_factory=list)


def compute_statistics(partitions: list[Partition], sample_size: int) -> ReportStatistics:
    """Aggregate `partitions` and sample `sample_size` images uniformly, preferring images with words."""
    statistics, grouper = ReportStatistics(), ErrorGrouper()
    sample_rows: list[dict] = []
    random = np.random.default_rng(0)
    for partition in partitions:
        images = partition.images(["image", "page", "width", "height", "status", "error", "n_words", "seconds"])
        is_ok = pc.equal(images["status"], "ok")
        successful, failed = images.filter(is_ok), images.filter(pc.invert(is_ok))
        n_words = successful["n_words"].to_numpy()
        statistics.images += len(images)
        statistics.failed += len(failed)
        statistics.with_words += int(np.count_nonzero(n_words))
        statistics.words += int(n_words.sum())
        statistics.pixels += int(successful["width"].to_numpy().astype(np.int64) @ successful["height"].to_numpy())
        statistics.seconds += pc.sum(successful["seconds"], min_count=0).as_py()
        grouper.add_files(failed["image"], failed["page"].to_pylist(), failed["error"])

        sample_keys = random.random(len(successful)) + (n_words == 0)
        candidates = successful.select(["image", "page"]).append_column("sample_key", pa.array(sample_keys))
        sample_rows += candidates.take(np.argsort(sample_keys)[:sample_size]).to_pylist()
        sample_rows = sorted(sample_rows, key=lambda row: row["sample_key"])[:sample_size]

    sample_rows.sort(key=lambda row: (row["sample_key"] >= 1, row["image"], row["page"]))
    statistics.sample = [(row["image"], row["page"]) for row in sample_rows]
    statistics.error_groups = grouper.build_groups()
    return statistics


def group_skipped_files(batches: Iterable[pa.RecordBatch]) -> list[ErrorGroup]:
    """Group the rows of the table `skipped` by their reason."""
    grouper = ErrorGrouper()
    for batch in batches:
        grouper.add_files(batch["path"], [0] * len(batch), batch["reason"])
    return grouper.build_groups()
