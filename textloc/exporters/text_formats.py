"""Export formats that contain text without boxes: plain text and GeoJSON."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from typing import IO, Any

import pyarrow.compute as pc

from textloc.errors import TextlocError
from textloc.exporters.box_formats import write_json_array
from textloc.exporters.pages import FileFactory, ResultPages
from textloc.results import IMAGES_SCHEMA


def write_texts(pages: ResultPages, create_file: FileFactory) -> None:
    """Write one text file per image. Pages are separated by form feeds; a failed page is empty."""
    for partition in pages.partitions:
        documents: dict[str, dict[int, str | None]] = defaultdict(dict)
        for row in partition.images(["image", "page", "status", "text"]).filter(pc.field("status") == "ok").to_pylist():
            documents[row["image"]][row["page"]] = row["text"]
        for image, texts in documents.items():
            page_texts = map(texts.get, range(max(texts) + 1))
            with create_file(image, 0) as stream:
                stream.write("\f".join(f"{text}\n" if text else "" for text in page_texts).encode())


def write_geojson(pages: ResultPages, file: IO[str]) -> None:
    """Write an RFC 7946 feature collection with one point per image that has a GPS location."""
    if not any(pc.count(partition.images(["latitude"])["latitude"]).as_py() for partition in pages.partitions):
        raise TextlocError("no image has a GPS location: locations are read from EXIF by `textloc annotate --gps`")
    file.write('{"type": "FeatureCollection", "features": ')
    write_json_array(file, (json.dumps(feature, ensure_ascii=False) for feature in _build_features(pages)))
    file.write("}\n")


def _build_features(pages: ResultPages) -> Iterator[dict[str, Any]]:
    for partition in pages.partitions:
        images = partition.images()
        passthrough_columns = [name for name in images.column_names if name not in IMAGES_SCHEMA.names]
        located_images = images.filter((pc.field("status") == "ok") & pc.field("latitude").is_valid())
        first_rows = {row["image"]: row for row in reversed(located_images.to_pylist())}
        lines: dict[str, list[str]] = {image: [] for image in reversed(first_rows)}
        line_table = partition.lines(["image", "text"]).drop_null()
        line_table = line_table.filter(pc.is_in(line_table["image"], located_images["image"]))
        for image, text in zip(line_table["image"].to_pylist(), line_table["text"].to_pylist(), strict=True):
            lines[image].append(text)
        for image, texts in lines.items():
            row = first_rows[image]
            properties = {"image": image, "taken": _to_json_value(row["taken"]), "lines": texts}
            yield {
                "type": "Feature",
                "geometry": {"type": "Point", "coordinates": [round(row["longitude"], 7), round(row["latitude"], 7)]},
                "properties": properties
                | {
                    f"source_{name}" if name in properties else name: _to_json_value(row[name])
                    for name in passthrough_columns
                },
            }


def _to_json_value(value: object) -> object:
    match value:
        case float():
            return value if math.isfinite(value) else None
        case None | int() | str():
            return value
        case list() | tuple():
            return list(map(_to_json_value, value))
        case dict():
            return {key: _to_json_value(item) for key, item in value.items()}
    return value.isoformat() if isinstance(value, date) else str(value)
