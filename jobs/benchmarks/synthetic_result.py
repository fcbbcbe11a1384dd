"""Writes a large synthetic result without running a job: synthetic_result.py OUT IMAGES WIDTH

Words are sampled by their real frequencies (`wordfreq`) in several languages, with capitals and punctuation. A fifth
are misrecognized or are numbers, and so rarely recur. All images are the same file, WIDTH pixels wide at 4:3.
"""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

WORDS_PER_IMAGE, WORDS_PER_LINE, LINES_PER_BLOCK = 10, 3, 2
# Language, script and fraction of the images.
LANGUAGES = [("en", "Latn", 0.75), ("de", "Latn", 0.08), ("fr", "Latn", 0.07), ("ru", "Cyrl", 0.05)]
LANGUAGES += [("zh", "Hani", 0.03), ("ar", "Arab", 0.02)]
VOCABULARY_SIZE = 100_000
ERROR_RATE, NUMBER_RATE, NULL_RATE, CAPITAL_RATE, PUNCTUATION_RATE = 0.12, 0.08, 0.03, 0.4, 0.1


def prepare_result(directory: Path, images: int, width: int) -> Path:
    """Return the result in `directory`. If necessary, a subprocess writes it, which keeps this process small."""
    out = directory / f"{images}x{width}"
    if not (out / "run.json").exists():
        subprocess.run([sys.executable, __file__, out, str(images), str(width)], check=True)
    return out


def link_images(out: Path, names: list[str]) -> None:
    """Create the source files `names` of the result `out` as hard links."""
    for file in map((out / "photos").joinpath, names):
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.exists():
            file.hardlink_to(out / "image.jpg")


def write_result(out: Path, images: int, width: int) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq
    import wordfreq
    from PIL import Image

    from textloc.core.geometry import boxes_to_quads
    from textloc.demo.scenes import render_scenes
    from textloc.results import Result
    from textloc.results.schemas import FORMAT, SCHEMAS, conform_table
    from textloc.results.staging import MAX_PARTITION_WORDS, ROW_GROUP_ROWS
    from textloc.visualization.gallery import GALLERY_IMAGES
    from textloc.visualization.report_statistics import compute_statistics

    random = np.random.default_rng(0)
    size = width, width * 3 // 4
    noise = Image.fromarray(random.integers(90, 166, size[::-1], np.uint8)).convert("RGB")  # sensor noise
    out.mkdir(parents=True, exist_ok=True)
    Image.blend(next(render_scenes()).image.resize(size), noise, 0.2).save(out / "image.jpg", quality=92)
    image_bytes = (out / "image.jpg").read_bytes()

    vocabulary, cumulative_probabilities = [], []
    for language, *_ in LANGUAGES:
        frequencies = dict(list(wordfreq.get_frequency_dict(language).items())[:VOCABULARY_SIZE])
        vocabulary += frequencies
        cumulative_probabilities.append(np.cumsum([*frequencies.values()]) / sum(frequencies.values()))
    forms = pa.array([*vocabulary, *map(str.capitalize, vocabulary), *map(str.upper, vocabulary)])

    def sample_texts(language: np.ndarray) -> pa.Array:
        count, chosen = len(language), np.zeros(len(language), int)
        for index, probabilities in enumerate(cumulative_probabilities):
            rows = np.flatnonzero(language == index)
            chosen[rows] = index * VOCABULARY_SIZE + probabilities.searchsorted(random.random(len(rows)))
        case = (random.random(count) < CAPITAL_RATE) * random.integers(1, 3, count)
        words, random_values = forms.take(chosen + len(vocabulary) * case), random.random(count)
        letters = pa.array(list("abcdefghijklmnopqrstuvwxyz01")).take(random.integers(0, 28, count))
        head, tail = pc.utf8_slice_codeunits(words, 0, 2), pc.utf8_slice_codeunits(words, 3)
        words = pc.if_else(random_values < ERROR_RATE, pc.binary_join_element_wise(head, letters, tail, ""), words)
        words = pc.if_else(
            random_values > 1 - NUMBER_RATE,
            pa.array((10 ** random.uniform(0, 8, count)).astype(int)).cast("str"),
            words,
        )
        marks = pa.array(["", *",.,.:!-)"]).take(
            (random.random(count) < PUNCTUATION_RATE) * random.integers(1, 9, count)
        )
        return pc.if_else(random.random(count) < NULL_RATE, None, pc.binary_join_element_wise(words, marks, ""))

    for first in range(0, images, MAX_PARTITION_WORDS // WORDS_PER_IMAGE):
        count = min(MAX_PARTITION_WORDS // WORDS_PER_IMAGE, images - first)
        image, word = np.divmod(np.arange(count * WORDS_PER_IMAGE), WORDS_PER_IMAGE)
        line, language = (
            word // WORDS_PER_LINE,
            random.choice(len(LANGUAGES), count, p=[entry[2] for entry in LANGUAGES]),
        )
        height = width * random.uniform(0.01, 0.04, count)[image]
        corner = np.stack([5 * (word % WORDS_PER_LINE), 1.6 * line], axis=1) + random.random((len(word), 2)) / 4
        boxes = (
            np.hstack([corner, corner + np.array([4, 1])]) * height[:, None]
            + width * 0.4 * random.random(count)[image, None]
        )
        names = pa.array([f"{index // 1000:04}/IMG_{index:07}.jpg" for index in range(first, first + count)])
        words = {
            **{
                "image": names.take(image),
                "page": 0 * word,
                "word": word,
                "line": line,
                "block": line // LINES_PER_BLOCK,
            },
            **dict(zip(("x0", "y0", "x1", "y1"), boxes.T.astype(np.int32), strict=True)),
            "quad": pa.ListArray.from_arrays(8 * np.arange(len(word) + 1), boxes_to_quads(boxes).ravel()),
            "angle": random.normal(0, 3, len(word)).astype(np.float32),
            **{name: random.random(len(word), np.float32) for name in ("score", "text_score")},
            "text": sample_texts(language[image]),
            "text_source": pa.repeat("ocr", len(word)),
            "script": pa.array([entry[1] for entry in LANGUAGES]).take(language[image]),
        }
        constants = {"page": 0, "status": "ok", "n_words": WORDS_PER_IMAGE, "seconds": 0.02, "gone": False, "run": 0}
        constants |= {"width": size[0], "height": size[1], "bytes": len(image_bytes)}
        constants |= {"sha256": hashlib.sha256(image_bytes).hexdigest()}
        rows = {name: pa.repeat(value, count) for name, value in constants.items()} | {"image": names}
        rows["taken"] = random.integers(10**15, 17 * 10**14, count).astype("datetime64[us]")
        rows["text"] = pc.binary_join(
            pa.ListArray.from_arrays(WORDS_PER_IMAGE * np.arange(count + 1), words["text"].fill_null("")), " "
        )
        for name, columns in ("words", words), ("images", rows):  # nothing here reads `lines`
            (out / name).mkdir(exist_ok=True)
            file = out / name / f"part-{first:08}-00000000.parquet"
            pq.write_table(conform_table(pa.table(columns), SCHEMAS[name]), file, ROW_GROUP_ROWS, compression="zstd")

    run = {"textloc": "", "format": FORMAT, "source": str(out / "photos"), "root": str(out / "photos")}
    run |= {"method": "hybrid", "settings": {"read": True}, "finished": "2000-01-01T00:00:00"}
    (out / "run.json").write_text(json.dumps(run))
    link_images(out, [name for name, _ in compute_statistics(Result(out).list_partitions(), GALLERY_IMAGES).sample])


if __name__ == "__main__":
    write_result(Path(sys.argv[1]).absolute(), *map(int, sys.argv[2:]))
