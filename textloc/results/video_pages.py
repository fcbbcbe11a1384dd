"""The pages of a video: one for each run of sampled frames that show the same text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from textloc.core.array_types import Array
from textloc.core.words import Words
from textloc.io.storage_path import describe_error
from textloc.picture import Picture
from textloc.results.partitions import Partition
from textloc.results.table_conversion import PageWords, Tables, build_tables, split_pages

if TYPE_CHECKING:
    from textloc.io.decoding.video import Video

# A frame has changed if this many samples of its thumbnail differ by more than compression noise does.
MIN_CHANGED_SAMPLES, MAX_NOISE_LEVEL = 4, 24
MIN_RELIABLE_TEXT_SCORE = 0.3  # a word below it comes and goes between frames, so it does not start a page
MAX_CORNER_SHIFT = 4.0  # pixels


def annotate_video(
    name: str,
    video: "Video",
    interval: float,
    samples: range,
    process_image: Callable[[Picture], Words],
    on_sample: Callable[[int], object] = lambda _: None,
) -> Iterator[PageWords]:
    """Yield the pages of a range of a video, numbered from 0, followed by an error page if the file is damaged.

    Args:
        name: The value of the column `image`.
        video: The open file.
        interval: The seconds between samples.
        samples: Indices in `range(video.count_samples(interval))`.
        process_image: The pipeline.
        on_sample: Called with an offset into `samples` before each frame is processed.
    """

    def annotate_frames() -> Iterator[PageWords]:
        page = reference = None
        try:
            for offset, frame in enumerate(video.sample_frames(interval, samples)):
                on_sample(min(offset, len(samples) - 1))
                # Comparing with the last recognized frame, not the previous one, also catches a slow fade.
                if _has_changed(thumbnail := frame.get_thumbnail(), reference) or page is None:
                    image, reference = frame.get_image(), thumbnail
                    page = PageWords(name, 0, process_image(image), image.width, image.height)
                yield page._replace(extra_columns={"video_start": frame.start, "video_end": frame.end})
        except Exception as error:  # as for a still image, any failure becomes the file's error row
            yield PageWords(name, 0, Words.create_empty(), 0, 0, describe_error(error))

    return _merge_pages(annotate_frames())


def join_video_pages(partitions: Sequence[Partition], images_schema: pa.Schema) -> Tables:
    """Return the rows of one video from the partitions of its ranges, given in any order, merged and renumbered."""
    pages = sorted(
        chain.from_iterable(map(_read_pages, partitions)),
        key=lambda page: (page.error or "", page.extra_columns["video_start"] or 0),
    )
    return build_tables(list(_merge_pages(pages)), images_schema)


def _read_pages(partition: Partition) -> Iterator[PageWords]:
    words = partition.words()
    words_by_page = {page.page: page.words for page in split_pages(words)} if len(words) else {}
    for row in partition.images().to_pylist():
        page_index, size = row.pop("page"), (row["width"] or 0, row["height"] or 0)
        yield PageWords(row["image"], 0, words_by_page.get(page_index, Words.create_empty()), *size, row["error"], row)


def _has_changed(thumbnail: Array, reference: Array | None) -> bool:
    if reference is None or thumbnail.shape != reference.shape:
        return True
    difference = np.maximum(thumbnail, reference) - np.minimum(thumbnail, reference)
    return int(np.count_nonzero(difference > MAX_NOISE_LEVEL)) >= MIN_CHANGED_SAMPLES


def _merge_pages(pages: Iterable[PageWords]) -> Iterator[PageWords]:
    """Extend each page over the following pages with its text, or with its error, and number the pages from 0."""
    current = None
    for page in pages:
        if current is None:
            current = page
        elif page.error == current.error and _has_same_text(current.words, page.words):
            current = _set_end(current, page.extra_columns.get("video_end"))
        else:
            yield current if page.error else _set_end(current, page.extra_columns["video_start"])
            current = page._replace(page=current.page + 1)
    if current:
        yield current


def _set_end(page: PageWords, seconds: float | None) -> PageWords:
    return page._replace(extra_columns={**page.extra_columns, "video_end": seconds})


def _has_same_text(first: Words, second: Words) -> bool:
    """Compare the letters and digits in reading order. An unreliable word that only one frame has is ignored."""
    if first is second:
        return True
    first_texts, second_texts = (
        ["".join(filter(str.isalnum, text or "")).casefold() for text in words.text] for words in (first, second)
    )
    if not any(first_texts + second_texts):  # in an unsupported script or without recognition, only boxes are known
        return len(first) == len(second) and np.allclose(first.quad, second.quad, 0, MAX_CORNER_SHIFT)
    common_texts = set(first_texts) & set(second_texts)
    first_string, second_string = (
        "".join(
            text
            for text, score in zip(texts, words.text_score, strict=True)
            if score >= MIN_RELIABLE_TEXT_SCORE or text in common_texts
        )
        for texts, words in ((first_texts, first), (second_texts, second))
    )
    return first_string == second_string != ""
