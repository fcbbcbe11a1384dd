"""A streaming parser for COCO, COCO-Text and TextOCR JSON. A file may be larger than memory."""

import codecs
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import IO, Any

import ijson

from textloc.errors import TextlocError
from textloc.evaluation.box_table import NO_CORNERS, BoxRecord, make_box_corners
from textloc.evaluation.name_matching import format_page_name

# COCO defines no field for a transcription. Text data sets and labeling tools use these.
_TEXT_FIELDS = ("text", "utf8_string", "transcription")
# The outline in COCO, COCO-Text 1, COCO-Text 2 and TextOCR.
_OUTLINE_FIELDS = ("segmentation", "polygon", "mask", "points")


def read_coco_boxes(file: IO[bytes], path: str, names_by_id: dict[str, str]) -> Iterator[BoxRecord]:
    """Yield a record for each image and annotation of a data set or a result list.

    Args:
        file: The open JSON file.
        path: Its name in error messages.
        names_by_id: A data set adds its images to this. A result list has only image ids, and looks them up in it.
    """
    if file.read(1024).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"["):
        images, annotations = None, _stream_json(file, path, ijson.items, "item")
    elif images := _read_image_names(_stream_json(file, path, ijson.items, "images.item"), path):
        annotations = _stream_json(file, path, ijson.items, "annotations.item")
    elif images := _read_image_names(_iter_entries_by_id(file, path, "imgs"), path):
        annotations = _iter_entries_by_id(file, path, "anns")
    else:
        raise TextlocError(f'{path} is not COCO JSON: it has no list of "images", and no "imgs" by id')
    names_by_id |= images or {}
    yield from map(BoxRecord, (images or names_by_id).values())
    for entry in annotations:
        try:
            image_id = str(entry["image_id"])
            image = images[image_id] if images else names_by_id.get(image_id) or format_page_name(image_id, 0)
            yield _parse_annotation(image, entry)
        except AttributeError, KeyError, TypeError, ValueError:
            problem = "an annotation needs the image_id of a listed image, and a bbox of four numbers or a text"
            raise TextlocError(f"{path}: {problem}: {str(entry)[:120]}") from None


def _read_image_names(entries: Iterator[Any], path: str) -> dict[str, str]:
    images = {}
    for entry in entries:
        try:
            images[str(entry["id"])] = format_page_name(str(entry["file_name"]), int(entry.get("page") or 0))
        except KeyError, TypeError, ValueError:
            raise TextlocError(f"{path}: an image needs an id and a file_name: {str(entry)[:120]}") from None
    return images


def _parse_annotation(image: str, entry: dict[str, Any]) -> BoxRecord:
    attributes = entry.get("attributes")
    fields = attributes | entry if isinstance(attributes, dict) else entry
    text = next((str(fields[name]) for name in _TEXT_FIELDS if fields.get(name) is not None), None)
    outline: list[Any] = next((entry[name] for name in _OUTLINE_FIELDS if isinstance(entry.get(name), list)), [])
    if len(outline) == 1:  # a segmentation lists an object's parts
        outline = outline[0]
    if len(outline) > 2 and all(isinstance(point, list) and len(point) == 2 for point in outline):
        outline = [value for point in outline for value in point]
    if len(outline) >= 6 and len(outline) % 2 == 0 and not isinstance(outline[0], list):
        corners = tuple(map(float, outline))
    elif text and not outline and "bbox" not in entry:
        corners = NO_CORNERS
    else:
        corners = make_box_corners(*map(float, entry["bbox"]))
    illegible = fields.get("legibility") == "illegible" or ("points" in entry and text == ".")
    ignore = illegible or fields.get("iscrowd") in (1, "1") or fields.get("ignore") in (1, "1")
    score = fields.get("score")
    return BoxRecord(image, corners, None if illegible else text, ignore, 1.0 if score is None else float(score))


def _iter_entries_by_id(file: IO[bytes], path: str, key: str) -> Iterator[Any]:
    for entry_id, entry in _stream_json(file, path, ijson.kvitems, key):
        yield {"id": entry_id} | entry if isinstance(entry, dict) else entry


def _stream_json(file: IO[bytes], path: str, parse: Callable[..., Iterator[Any]], prefix: str) -> Iterator[Any]:
    file.seek(0)
    text = codecs.getreader("utf-8-sig")(file)
    try:
        yield from parse(SimpleNamespace(read=lambda size: text.read(size).encode()), prefix, use_float=True)
    except (ijson.JSONError, UnicodeDecodeError) as error:
        raise TextlocError(f"{path} is not valid JSON in UTF-8: {str(error).splitlines()[0]}") from None
