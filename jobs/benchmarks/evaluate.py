"""The time and peak memory of `textloc evaluate` on a large, made-up result.

    python jobs/benchmarks/evaluate.py [--images 1000000] [--words 10] [--workers 2] [--labels parquet|csv]

It is a hard case for memory: the labels are in another order than the result, no name is spelt alike on the two
sides, and the scores of each image are written out. Every detection is its label moved by a pixel, so f must be 1.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from job.resource_monitor import run_textloc

from textloc.core.geometry import boxes_to_quads
from textloc.results.schemas import FORMAT

PARTITION_IMAGES = 50_000


def generate_words(
    image_indices: np.ndarray, pattern: str, words: int
) -> tuple[pa.Array, np.ndarray, dict[str, pa.Array]]:
    """The images' names, then a box and the other columns for each word."""
    names = pa.array([pattern.format(shard=number // 10_000, number=number) for number in image_indices.tolist()])
    image, word_index = np.divmod(np.arange(len(image_indices) * words), words)
    left, top = 10 + 70 * word_index, 10 + image_indices[image] % 400
    columns = {
        "image": names.take(image),
        "text": pa.array(image_indices[image] * words + word_index).cast(pa.string()),
    }
    return names, np.stack([left, top, left + 60, top + 20], axis=1), columns


def write_result(out: Path, images: int, words: int) -> None:
    for partition_index, start in enumerate(range(0, images, PARTITION_IMAGES)):
        image_indices = np.arange(start, min(start + PARTITION_IMAGES, images))
        names, boxes, columns = generate_words(image_indices, "shard-{shard:05}.tar/photo-{number:09}.jpg", words)
        quad = pa.FixedSizeListArray.from_arrays(boxes_to_quads(boxes + 1).ravel(), 8)
        tables = {
            "images": {"image": names, "page": np.zeros(len(names), np.int32), "status": ["ok"] * len(names)},
            "words": {**columns, "page": np.zeros(len(quad), np.int32), "quad": quad, "score": np.ones(len(quad))},
        }
        for name, table in tables.items():
            (out / name).mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.table(table), out / name / f"part-{partition_index:08}-00000000.parquet")
    (out / "run.json").write_text(json.dumps({"textloc": "", "format": FORMAT, "finished": "yes"}))


def write_labels(path: Path, images: int, words: int) -> None:
    writer = None
    for image_indices in np.array_split(np.random.default_rng(0).permutation(images), images // PARTITION_IMAGES + 1):
        _, boxes, columns = generate_words(image_indices, "photo-{number:09}", words)
        table = pa.table(columns | dict(zip(("x0", "y0", "x1", "y1"), boxes.T, strict=True)))
        writer = writer or (pyarrow.csv.CSVWriter if path.suffix == ".csv" else pq.ParquetWriter)(path, table.schema)
        writer.write_table(table)
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, default=1_000_000)
    parser.add_argument("--words", type=int, default=10)
    parser.add_argument("--workers", default="2")
    parser.add_argument("--labels", choices=["parquet", "csv"], default="parquet")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        out, truth = Path(directory, "out"), Path(directory, f"labels.{options.labels}")
        write_result(out, options.images, options.words)
        write_labels(truth, options.images, options.words)
        metrics_path = Path(directory, "scores.parquet")
        flags = "--protocol", "iou", "--workers", options.workers, "--per-image", metrics_path
        run = run_textloc("evaluate", out, "--truth", truth, *flags)
        f, labels = (pq.read_table(metrics_path)[name].to_numpy() for name in ("f", "labels"))
    if (f.min(), labels.sum()) != (1, options.images * options.words):
        sys.exit("wrong scores")
    print(f"{options.images:,} images, {labels.sum():,} words a side: {run.seconds:.0f} s")
    print(f"peak memory: driver {run.driver_peak:.0f} MB, largest worker {run.worker_peak:.0f} MB")


if __name__ == "__main__":
    main()
