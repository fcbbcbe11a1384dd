"""XML labels: the tagset of ICDAR 2003 and SVT, ALTO, and CTW1500."""

import math
import posixpath
import re
from collections.abc import Iterator
from typing import IO
from xml.etree.ElementTree import Element, ParseError, iterparse

from textloc.errors import TextlocError
from textloc.evaluation.box_table import NO_CORNERS, BoxRecord, make_box_corners
from textloc.evaluation.name_matching import PAGED_SUFFIXES, format_page_name

Events = Iterator[tuple[str, Element]]


def read_xml_boxes(file: IO[bytes], path: str) -> Iterator[BoxRecord]:
    """Return a record for each image and word of the XML `file`. `path` names it in error messages."""
    events = _iter_events(file, path)
    _, root = next(events)
    match _get_local_name(root):
        case "tagset":
            return _read_tagset(root, events, path)
        case "alto":
            return _read_alto(events, path)
        case "Annotations":
            return _read_ctw1500(events, path)
        case name:
            raise TextlocError(f"{path} has an unsupported XML root: <{name}>, not <tagset>, <alto> or <Annotations>")


def is_per_image_xml(file: IO[bytes], path: str) -> bool:
    """Return whether the format of `file` has one file per image, so that a directory of them is one set."""
    return _get_local_name(next(_iter_events(file, path))[1]) in ("alto", "Annotations")


def _iter_events(file: IO[bytes], path: str) -> Events:
    try:
        yield from iterparse(file, ("start", "end"))
    except (ParseError, LookupError, ValueError) as error:
        raise TextlocError(f"{path} is not well-formed XML: {error}") from None


def _get_local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _read_tagset(root: Element, events: Events, path: str) -> Iterator[BoxRecord]:
    for event, element in events:
        if event == "end" and _get_local_name(element) == "image":
            if not (image := element.findtext("{*}imageName", "").strip()):
                raise TextlocError(f"{path}: an <image> has no <imageName>")
            yield BoxRecord(image := format_page_name(image, 0))
            for rectangle in element.iterfind(".//{*}taggedRectangle"):
                corners = _parse_rectangle(rectangle, ("x", "y", "width", "height"), f"{path}, {image}")
                yield BoxRecord(image, corners, rectangle.findtext("{*}tag", "").strip())
            root.clear()


def _read_alto(events: Events, path: str) -> Iterator[BoxRecord]:
    image = posixpath.splitext(posixpath.basename(path))[0]
    page_numbers: list[int] = []
    for event, element in events:
        if event == "start":
            continue
        text = (element.text or "").strip()
        if _get_local_name(element) == "MeasurementUnit" and text != "pixel":
            raise TextlocError(f"{path} measures in {text}, but boxes are scored in pixels")
        if _get_local_name(element) == "sourceImageInformation":
            image = element.findtext("{*}fileName") or image
        elif _get_local_name(element) == "Page":
            page_number = element.get("PHYSICAL_IMG_NR", "")
            page_numbers.append(int(page_number) if page_number.isdecimal() else len(page_numbers) + 1)
            # Most tools count from 1, and Tesseract from 0. For numbering across a book, see `match_names`.
            is_paged = image.lower().endswith(PAGED_SUFFIXES)
            page = page_numbers[-1] - min(page_numbers[0], 1) if is_paged else len(page_numbers) - 1
            yield from _read_alto_page(element, format_page_name(image, page), path)
            element.clear()


def _read_alto_page(page: Element, image: str, path: str) -> Iterator[BoxRecord]:
    yield BoxRecord(image)
    for word in page.iterfind(".//{*}String"):
        outline = word.find("{*}Shape/{*}Polygon")
        polygon = None if outline is None else _parse_polygon(outline.get("POINTS", ""))
        box = _parse_rectangle(word, ("HPOS", "VPOS", "WIDTH", "HEIGHT"), path) if "HPOS" in word.attrib else NO_CORNERS
        yield BoxRecord(image, polygon or box, word.get("CONTENT"))


def _read_ctw1500(events: Events, path: str) -> Iterator[BoxRecord]:
    for event, element in events:
        if event == "end" and element.tag == "image":
            yield BoxRecord(image := element.get("file") or posixpath.splitext(posixpath.basename(path))[0])
            for box in element.iterfind("box"):
                polygon = _parse_polygon(box.findtext("segs", ""))
                outline = polygon or _parse_rectangle(box, ("left", "top", "width", "height"), path)
                yield BoxRecord(image, outline, box.findtext("label", "").strip(), is_line=True)


def _parse_polygon(text: str) -> list[float] | None:
    """Return the coordinates in `text`, or None if they are not those of three or more points."""
    coordinates = list(map(float, re.findall(r"-?\d+\.?\d*", text)))
    return coordinates if len(coordinates) >= 6 and len(coordinates) % 2 == 0 else None


def _parse_rectangle(element: Element, attributes: tuple[str, str, str, str], context: str) -> tuple[float, ...]:
    try:
        values = [float(element.attrib[attribute]) for attribute in attributes]
    except KeyError, ValueError:
        values = [math.nan]
    if not all(map(math.isfinite, values)):
        raise TextlocError(
            f"{context}: <{_get_local_name(element)}> needs numbers for {', '.join(attributes)}: {element.attrib}"
        )
    return make_box_corners(*values)
