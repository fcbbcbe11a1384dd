"""Write the demo scenes as a labeled dataset."""

from pathlib import Path

from textloc.demo.scenes import render_scenes
from textloc.errors import TextlocError
from textloc.io.storage_path import StoragePath, is_url
from textloc.results.run_metadata import read_run
from textloc.retrieval.partition_scan import Location

# Marks a demo directory. It contains the image directory's path, as run.json records it.
MARKER = ".textloc-demo"


def write_scenes(output_directory: Location) -> tuple[Path, Path]:
    """Write the images to `photos/` and their ICDAR 2015 labels to `labels/` under `output_directory`.

    Returns:
        The image directory and the label directory.

    Raises:
        TextlocError: If `output_directory` contains anything other than an earlier demo.
    """
    if is_url(str(output_directory)):
        raise TextlocError("the demo's output directory must be a local path, not a URL")
    output_directory = Path(output_directory).expanduser()
    image_directory, label_directory = output_directory / "photos", output_directory / "labels"
    if output_directory.exists() and not _is_demo_directory(output_directory):
        raise TextlocError(f"{output_directory} is in use: the demo needs a new or empty directory")
    for directory in image_directory, label_directory:
        directory.mkdir(parents=True, exist_ok=True)
    (output_directory / MARKER).write_text(str(StoragePath.from_location(image_directory)), "utf-8", "surrogateescape")
    for scene in render_scenes():
        scene.image.save(image_directory / f"{scene.name}.jpg", quality=90)
        rows = zip(scene.quads.round().astype(int).reshape(-1, 8), scene.texts, strict=True)
        lines = (f"{','.join(map(str, corners))},{text}\n" for corners, text in rows)
        (label_directory / f"gt_{scene.name}.txt").write_text("".join(lines), "utf-8")
    return image_directory, label_directory


def _is_demo_directory(output_directory: Path) -> bool:
    if not (output_directory / MARKER).exists():
        return output_directory.is_dir() and not any(output_directory.iterdir())
    # Another job may have written its result here since the demo ran.
    run = read_run(StoragePath.from_location(output_directory))
    return run is None or run["root"] == (output_directory / MARKER).read_text("utf-8", "surrogateescape")
