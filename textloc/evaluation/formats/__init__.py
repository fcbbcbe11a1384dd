"""Files of labels or of another tool's detections: finding them under a path, and selecting their parser."""

import io
import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from os import PathLike
from typing import IO, Any

import pandas as pd
import pyarrow as pa
from fsspec import AbstractFileSystem, filesystem

from textloc.errors import TextlocError
from textloc.evaluation.box_table import BoxRecord, batch_records
from textloc.evaluation.formats.coco import read_coco_boxes
from textloc.evaluation.formats.result_labels import ResultBoxes
from textloc.evaluation.formats.table_labels import read_frame_boxes, read_table_boxes
from textloc.evaluation.formats.text_labels import read_text_boxes
from textloc.evaluation.formats.xml_labels import is_per_image_xml, read_xml_boxes
from textloc.io.name_escaping import escape_path, is_hidden
from textloc.io.storage_path import StoragePath, describe_error
from textloc.io.tables import CSV_SUFFIXES, PARQUET_SUFFIXES
from textloc.results.run_metadata import read_run
from textloc.settings import Location

_PER_IMAGE_SUFFIXES = (".txt", ".gt")
_DATASET_SUFFIXES = (".xml", ".json", *CSV_SUFFIXES, *PARQUET_SUFFIXES)
_AFFIXES = re.compile(r"^(gt|res|poly_gt)_|\.gt$", re.IGNORECASE)
# In a directory, the files that match the first possible of these patterns are the labels.
_LABEL_FILE_PATTERNS = (
    r"(^|/)(poly_)?gt_[^/]*\.txt$",
    r"(^|/)res_[^/]*\.txt$",
    r"\.gt(\.txt)?$",
    r"(^|/)(?-i:Label)\.txt$",
)
_FORMATS = ".txt (ICDAR, Total-Text, CTW1500, PPOCRLabel, plain), MSRA .gt, .xml, COCO .json, .csv or .parquet"

type BoxSource = Location | pd.DataFrame | pa.Table | list[Mapping[str, Any]] | Mapping[str, Any]


def read_boxes(source: BoxSource, name: str = "truth", names_by_id: dict[str, str] | None = None) -> Iterable[pa.Table]:
    """Return every box of `source`, lazily, in chunks of `BOXES_SCHEMA`.

    Args:
        source: The path or URL of a result, a file, a directory or a zip file; a table; or COCO JSON in memory.
        name: The name of an in-memory `source` in error messages.
        names_by_id: See `read_coco_boxes`. Pass one dict for the labels and then for the detections.
    """
    parse_coco = partial(read_coco_boxes, names_by_id={} if names_by_id is None else names_by_id)
    if isinstance(source, str | PathLike):
        file = StoragePath.from_location(source)
        return _read_label_files(file, parse_coco) if read_run(file) is None else ResultBoxes(source)
    if isinstance(source, list | Mapping):
        content = json.dumps(source, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
        return batch_records(parse_coco(io.BytesIO(content.encode()), name))
    return read_frame_boxes(source.to_pandas() if isinstance(source, pa.Table) else source, name)


def _read_label_files(file: StoragePath, parse_coco: Callable[[IO[bytes], str], Iterator]) -> Iterator[pa.Table]:
    try:
        store, paths = _find_label_files(file)
        if paths[0].lower().endswith(_PER_IMAGE_SUFFIXES):
            yield from batch_records(_read_per_image_files(store, paths))
        elif paths[0].lower().endswith(".xml"):
            yield from batch_records(_parse_files(store, paths, read_xml_boxes))
        elif paths[0].lower().endswith(".json"):
            yield from batch_records(_parse_files(store, paths, parse_coco))
        else:
            yield from _parse_files(store, paths, read_table_boxes)
    except TextlocError:
        raise
    except Exception as error:  # each file system raises different exception types
        raise TextlocError(f"cannot read {file}: {describe_error(error)}") from error


def _parse_files(store: AbstractFileSystem, paths: list[str], parse: Callable[[IO[bytes], str], Iterator]) -> Iterator:
    for path in paths:
        with store.open(path, "rb") as file:
            yield from parse(file, path)


def _read_per_image_files(store: AbstractFileSystem, paths: list[str]) -> Iterator[BoxRecord]:
    """`gt_img_1.txt` or `img_1.gt.txt` labels `img_1`. Image names are relative to the common directory of `paths`."""
    prefix_length = len(posixpath.commonpath([posixpath.dirname(path) for path in paths]))
    for path in paths:
        directory, name = posixpath.split(path[prefix_length:].lstrip("/"))
        image = escape_path(posixpath.join(directory, _AFFIXES.sub("", posixpath.splitext(name)[0])))
        with store.open(path, "rb") as file:
            yield from read_text_boxes(file, path, image)


def _find_label_files(file: StoragePath) -> tuple[AbstractFileSystem, list[str]]:
    store, path = file.fs, file.path
    if not store.exists(path):
        raise TextlocError(f"{file} does not exist")
    if store.isdir(path):
        return store, _select_label_files(store, path, str(file))
    if path.lower().endswith(".zip"):
        archive = filesystem("zip", fo=store.open(path, "rb"))
        return archive, _select_label_files(archive, "", str(file))
    if not path.lower().endswith(_PER_IMAGE_SUFFIXES + _DATASET_SUFFIXES):
        raise TextlocError(f"{file} is not in a supported format: {_FORMATS}")
    return store, [path]


def _select_label_files(store: AbstractFileSystem, directory: str, display_name: str) -> list[str]:
    """Return the files under `directory` that form one set of labels."""
    paths = [
        path
        for path in store.find(directory)
        if path.lower().endswith(_PER_IMAGE_SUFFIXES + _DATASET_SUFFIXES) and not is_hidden(path[len(directory) :])
    ]
    for pattern in _LABEL_FILE_PATTERNS:
        if selected := [path for path in paths if re.search(pattern, path, re.IGNORECASE)]:
            return selected
    datasets = [path for path in paths if path.lower().endswith(_DATASET_SUFFIXES)]
    if not datasets:
        if selected := [path for path in paths if not re.match(r"(?i)readme|licen[cs]e", posixpath.basename(path))]:
            return selected
        raise TextlocError(f"{display_name} contains no labels: expected {_FORMATS}")
    # Beside words.xml, ICDAR 2003 repeats the same boxes without text and with character positions.
    if any(posixpath.basename(path) == "words.xml" for path in datasets):
        datasets = [path for path in datasets if posixpath.basename(path) not in ("locations.xml", "segmentation.xml")]
    if len(datasets) == 1 or _is_partitioned_dataset(store, datasets):
        return datasets
    raise TextlocError(
        f"{display_name} contains several label files, such as {datasets[0]} and {datasets[1]}: name one"
    )


def _is_partitioned_dataset(store: AbstractFileSystem, paths: list[str]) -> bool:
    """Return whether `paths` form one set: the partitions of a Parquet table, or per-image XML files."""
    if all(path.lower().endswith(".xml") for path in paths):
        with store.open(paths[0], "rb") as file:
            return is_per_image_xml(file, paths[0])
    has_one_directory = len({posixpath.dirname(path) for path in paths}) == 1
    return has_one_directory and all(path.lower().endswith(PARQUET_SUFFIXES) for path in paths)
