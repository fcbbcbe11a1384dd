"""Reading transcribed lines: Parquet, line images with `.gt.txt` files, and ALTO or PAGE XML with their page images."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import cv2
import numpy as np
import pyarrow.parquet as pq

from textloc.core.array_types import Array, Pixels
from textloc.core.geometry import boxes_to_quads
from textloc.errors import TextlocError
from textloc.io.decoding import IMAGE_SUFFIXES, open_document, open_pages
from textloc.training.splits import is_held_out

VALIDATION_MODULUS = 10  # one crop in this many is for validation
TRANSCRIPTION_SUFFIX = ".gt.txt"
MAX_SKEW = 20  # degrees; a steeper outline is that of a short line, and does not give its direction
_SUFFIXES = (*IMAGE_SUFFIXES, *map(str.upper, IMAGE_SUFFIXES))

Crops = Iterator[tuple[str, bytes]]


def decode_rgb(data: bytes) -> Pixels:
    """Decode the first page of a file at full resolution."""
    return next(open_pages(data)).get_pixels(1.0)


def is_crop_table(path: Path) -> bool:
    return path.suffix == ".parquet" and path.is_file() and {"text", "jpeg"} <= set(pq.read_schema(path).names)


def read_crops(path: Path, *, validation: bool) -> list[tuple[str, bytes]]:
    """Return the (text, image file) pairs of the validation split, a tenth, or of the training split.

    Args:
        path: A Parquet, `.gt.txt`, ALTO or PAGE file, or a directory that is searched for them.
        validation: Selects the split.

    Raises:
        TextlocError: `path` has no transcribed line, or a transcription has no image.
    """
    files = sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
    crops = [(" ".join(text.split()), image) for file in files for text, image in _read_file(file)]
    if not any(text for text, _ in crops):
        raise TextlocError(
            f"{path} has no transcribed lines; expected Parquet with the columns `text` and `jpeg`, "
            f"images with {TRANSCRIPTION_SUFFIX} files, or ALTO or PAGE XML"
        )
    return [
        (unicodedata.normalize("NFC", text), image)
        for row, (text, image) in enumerate(crops)
        if text and is_held_out(str(row), VALIDATION_MODULUS) == validation
    ]


def _read_file(path: Path) -> Crops:
    if is_crop_table(path):
        table = pq.read_table(path, columns=["text", "jpeg"]).to_pydict()
        yield from ((text or "", image) for text, image in zip(table["text"], table["jpeg"], strict=True))
    elif path.name.lower().endswith(TRANSCRIPTION_SUFFIX):
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise TextlocError(f"{path} is not UTF-8: {error}") from None
        yield text, _find_image(path, path.name[: -len(TRANSCRIPTION_SUFFIX)]).read_bytes()
    elif path.suffix.lower() == ".xml":
        yield from _read_xml(path)


def _find_image(label_path: Path, *stems: str) -> Path:
    """Find the image with one of `stems`: beside the label file, or as exports place it, in the parent or `images`."""
    parent = label_path.absolute().parent
    for directory in parent, parent.parent, parent / "images", parent.parent / "images":
        # Kraken and tesstrain also accept `.bin.png` and `.nrm.png`.
        for name in (stem + infix + suffix for stem in stems for infix in ("", ".bin", ".nrm") for suffix in _SUFFIXES):
            if (path := directory / name).is_file():
                return path
    raise TextlocError(f"{label_path} has no image: expected a file such as {stems[0]}.png in its directory")


def _read_xml(path: Path) -> Crops:
    """Crop each transcribed TextLine of an ALTO or PAGE file. Other XML, such as an export's METS file, has none."""
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise TextlocError(f"{path} is not well-formed XML: {error}") from None
    pages, document = root.findall(".//{*}Page"), None
    for page_index, page in enumerate(pages):
        if not (lines := [(text, line) for line in page.iterfind(".//{*}TextLine") if (text := _get_text(line))]):
            continue
        image_name = page.get("imageFilename") or root.findtext(".//{*}sourceImageInformation/{*}fileName")
        stems = PureWindowsPath((image_name or path.name).strip()).stem, path.stem
        document = document or open_document(_find_image(path, *stems).read_bytes())
        pixels = document[page_index].get_pixels(1.0)
        # The page's size converts any unit of measurement, and follows an image that was resized after labeling.
        page_width = _parse_numbers(page.get("imageWidth") or page.get("WIDTH") or "")
        scale = pixels.shape[1] / (page_width[0] if page_width.any() else document[page_index].width)
        for text, line in lines:
            if (crop := _crop_polygon(pixels, _get_polygon(line) * scale)) is None:
                raise TextlocError(f"{path}: the line {text!r} has no coordinates, or lies outside its image")
            yield text, cv2.imencode(".png", crop)[1].tobytes()


def _get_text(line: ElementTree.Element) -> str:
    """Return a line's own transcription in PAGE, or else the words of either format."""
    words = [word.findtext("{*}TextEquiv/{*}Unicode", "") for word in line.iterfind("{*}Word")]
    words += [word.get("CONTENT", "") for word in line.iterfind("{*}String")]
    hyphen = "".join(element.get("CONTENT", "") for element in line.iterfind("{*}HYP"))
    return (line.findtext("{*}TextEquiv/{*}Unicode") or " ".join(words) + hyphen).strip()


def _parse_numbers(text: str) -> Array:
    return np.array(re.findall(r"-?\d+\.?\d*", text), float)


def _get_polygon(line: ElementTree.Element) -> Array:
    """Return a line's outline, shape (n, 2); n is 0 if it has no valid coordinates."""
    for element_path, attribute in ("{*}Coords", "points"), ("{*}Shape/{*}Polygon", "POINTS"):
        if (element := line.find(element_path)) is not None:
            numbers = _parse_numbers(element.get(attribute, ""))
            if len(numbers) >= 6 and len(numbers) % 2 == 0:
                return numbers.reshape(-1, 2)
    box = _parse_numbers(" ".join(line.get(attribute, "") for attribute in ("HPOS", "VPOS", "WIDTH", "HEIGHT")))
    return boxes_to_quads(np.r_[box[:2], box[:2] + box[2:]]) if len(box) == 4 else np.empty((0, 2))


def _crop_polygon(pixels: Pixels, polygon: Array) -> Pixels | None:
    """Return the deskewed gray crop of `polygon`, with the paper's color outside it; None if it is empty."""
    if not len(polygon) or (polygon.max(axis=0) <= 0).any() or (polygon.min(axis=0) >= pixels.shape[1::-1]).any():
        return None
    skew = (cv2.minAreaRect(polygon.astype(np.float32))[2] + 45) % 90 - 45
    matrix = cv2.getRotationMatrix2D((0, 0), skew if abs(skew) < MAX_SKEW else 0, 1)
    polygon = polygon @ matrix[:, :2].T
    matrix[:, 2] = -polygon.min(axis=0)
    size = np.maximum(np.ptp(polygon, axis=0).round().astype(int), 1).tolist()
    crop = cv2.cvtColor(cv2.warpAffine(pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE), cv2.COLOR_RGB2GRAY)
    mask = cv2.fillPoly(np.zeros_like(crop), [(polygon + matrix[:, 2]).round().astype(np.int32)], 1)
    return np.where(mask, crop, np.median(crop)).astype(np.uint8)
