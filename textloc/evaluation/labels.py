"""Ground-truth labels in memory, grouped by image. docs/guides/evaluate.md describes the formats."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from textloc.core.array_types import Array
from textloc.errors import TextlocError
from textloc.evaluation.box_table import BOXES_SCHEMA, get_quads, has_box, pad_vertices
from textloc.evaluation.formats import BoxSource, read_boxes
from textloc.evaluation.name_matching import UNMATCHED, match_names, split_page_name
from textloc.io.formats import IMAGE_SUFFIXES
from textloc.settings import Location


@dataclass(frozen=True)
class Labels:
    """The labeled words of one image, as parallel arrays."""

    quad: Array  # (n, 4, 2) float32; see textloc.core.geometry
    text: Array  # (n,) object: str, or None if there is no transcription
    ignore: Array  # (n,) bool: the word is excluded from scoring
    polygon: Array | None = None  # (n,) object: flat coordinates where `quad` only encloses the outline, else None

    @classmethod
    def from_table(cls, table: pa.Table) -> "Labels":
        """Return every row of a table of `BOXES_SCHEMA`."""
        polygon = table["polygon"].to_numpy() if table["polygon"].null_count < len(table) else None
        return cls(get_quads(table), table["text"].to_numpy(), table["ignore"].to_numpy(), polygon)

    @property
    def outline(self) -> Array:
        """The exact outlines, shape (n, vertices, 2). A polygon with fewer vertices repeats its last one."""
        if self.polygon is None or not len(self):
            return self.quad
        outlines = [quad if polygon is None else polygon for quad, polygon in zip(self.quad, self.polygon, strict=True)]
        vertex_count = max(4, *(outline.size // 2 for outline in outlines))
        return np.stack([pad_vertices(outline, vertex_count) for outline in outlines])

    def __len__(self) -> int:
        return len(self.quad)

    def __getitem__(self, rows: Array | slice) -> "Labels":
        polygon = None if self.polygon is None else self.polygon[rows]
        return Labels(self.quad[rows], self.text[rows], self.ignore[rows], polygon)


def read_labels(path: BoxSource, only: Collection[str] | None = None) -> dict[str, Labels]:
    """Read the labeled boxes in a file or directory.

    Args:
        path: The labels, in any supported format.
        only: The image names to keep, so that a few images of a large set need little memory.

    Returns:
        The labels by image name as the files spell it, in file order.
    """
    chunks = read_boxes(path)
    if only is not None:
        requested_names = pa.array(list(only), pa.string())
        chunks = (chunk.filter(pc.is_in(chunk["image"], requested_names)) for chunk in chunks)
    return _group_by_image(pa.concat_tables([BOXES_SCHEMA.empty_table(), *chunks]))


def _group_by_image(table: pa.Table) -> dict[str, Labels]:
    all_labels, box_mask = Labels.from_table(table), has_box(table)
    groups = table.select(["image"]).to_pandas().groupby("image", sort=False).indices
    return {name: all_labels[rows[box_mask[rows]]] for name, rows in groups.items()}


def load_labeled_images(path: Location) -> list[tuple[Path, Labels]]:
    """Return the file and the labels of each image that is labeled in `path`, a local file or directory.

    The images are searched for under the directory of the labels, then under its parent.
    """
    table = pa.concat_tables([BOXES_SCHEMA.empty_table(), *read_boxes(path)])
    if table["text"].null_count < len(table) and not has_box(table).any():
        raise TextlocError(f"the labels in {path} have text but no boxes")
    labels = _group_by_image(table)
    directory = Path(path) if Path(path).is_dir() else Path(path).parent
    for root in directory, directory.resolve().parent:
        files = sorted(file for file in root.rglob("[!.]*") if file.suffix.lower() in IMAGE_SUFFIXES)
        indices = match_names(list(labels), [file.relative_to(root).as_posix() for file in files])
        matches = list(zip(labels, indices, strict=True))
        missing = [name for name, index in matches if index == UNMATCHED or _is_later_page(name, files[index])]
        if not missing:
            return [(files[index], labels[name]) for name, index in matches]
        if len(missing) < len(labels):
            break
    raise TextlocError(f"{len(missing)} of the {len(labels)} images labelled in {path} are missing: {missing[0]!r}")


def _is_later_page(name: str, file: Path) -> bool:
    """Return whether `name` refers to a page after the first of a multi-page `file`."""
    if not split_page_name(name)[1]:
        return False
    if file.suffix.lower() == ".pdf":
        return True
    with Image.open(file) as image:
        return getattr(image, "n_frames", 1) > 1
