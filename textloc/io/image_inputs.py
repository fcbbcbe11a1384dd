"""Opening the forms in which the Python API accepts an image."""

import os
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
import PIL.Image

from textloc.core.array_types import Array
from textloc.errors import TextlocError
from textloc.io.decoding import Document, from_pillow, open_document
from textloc.io.storage_path import StoragePath, describe_error
from textloc.picture import ArrayPicture, Picture

ImageInput = (
    str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO | Mapping[str, Any] | PIL.Image.Image | Array
)
Pages = Document | list[Picture]

# What `dask.dataframe.from_pandas` makes of images in an object column.
_OBJECT_REPRESENTATIONS = ("{'bytes': ", "{'path': ", "<PIL.")


def get_image_name(image: ImageInput) -> str:
    """Return the value of the column `image`: the path or URL as given, or "" for an image in memory."""
    return os.fspath(image) if isinstance(image, str | os.PathLike) else ""


def open_image(image: ImageInput) -> Pages:
    """Return the pages of `image`, which is any input that `textloc.detect` accepts.

    Raises:
        TextlocError: The image cannot be read, or is not of a supported type.
    """
    if isinstance(image, bytes | bytearray | memoryview):
        return open_document(bytes(image))
    if isinstance(image, str) and image.startswith(_OBJECT_REPRESENTATIONS):
        raise TextlocError("the image was converted to a string: in Dask, set dataframe.convert-string to False")
    if isinstance(image, str | os.PathLike):
        file = StoragePath.from_location(image)
        try:
            return open_document(file.read_bytes())
        except OSError as error:
            raise TextlocError(f"cannot read {file}: {describe_error(error)}") from error
    if isinstance(image, Mapping):
        if not (content := image.get("bytes") or image.get("path")):
            raise TextlocError(f"an image dict needs a value for 'bytes' or 'path'; this has the keys {list(image)}")
        return open_image(content)
    if isinstance(image, PIL.Image.Image):
        return [from_pillow(image)]
    if hasattr(image, "read"):
        return open_document(_read_file_object(image))
    if not hasattr(image, "__array__"):
        raise TextlocError(
            f"image must be a path, bytes, a file, a Pillow image or an array, not {type(image).__name__}"
        )
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        raise TextlocError(f"an array must be uint8 and RGB or grayscale, not {pixels.dtype} of shape {pixels.shape}")
    return [ArrayPicture(np.ascontiguousarray(pixels) if pixels.ndim == 3 else np.dstack([pixels] * 3))]


def get_page(pages: Pages, page_index: int) -> Picture:
    """Return `pages[page_index]`, or raise `TextlocError` if there is no such page."""
    if not 0 <= page_index < len(pages):
        raise TextlocError(f"the image has no page {page_index}")
    return pages[page_index]


def _read_file_object(file: Any) -> bytes:
    """Read a file object. A seekable one is read from its start, and its position is restored."""
    try:
        if not isinstance(file.read(0), bytes):
            raise TextlocError('the file is open as text: open it with "rb"')
        if not (hasattr(file, "seekable") and file.seekable()):
            return file.read()
        position = file.tell()
        file.seek(0)
        content = file.read()
        file.seek(position)
    except (OSError, ValueError) as error:  # a closed file raises ValueError
        raise TextlocError(f"cannot read the file object: {describe_error(error)}") from error
    return content
