"""Running a pipeline on one page, for both the job and `detect_batch`."""

from collections.abc import Callable

from textloc.core.words import Words
from textloc.io.image_inputs import Pages
from textloc.io.storage_path import describe_error
from textloc.picture import Picture
from textloc.results.table_conversion import PageWords


def annotate_page(name: str, pages: Pages, page_index: int, detect_words: Callable[[Picture], Words]) -> PageWords:
    """Decode `pages[page_index]` and run `detect_words` on it. Any exception becomes the page's `error`."""
    width = height = 0
    try:
        page = pages[page_index]
        width, height = page.width, page.height
        return PageWords(name, page_index, detect_words(page), width, height)
    except Exception as error:
        return PageWords(name, page_index, Words.create_empty(), width, height, describe_error(error))
