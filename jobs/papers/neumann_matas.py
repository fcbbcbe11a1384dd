"""Neumann and Matas: Tables I to III, the choice of v1's classifier, and the worst-case cost.

Tables I and II are measured on the validation fifth of icdar2003/train, which has the cuts between characters.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from markdown_tables import print_table
from PIL import Image, ImageDraw, ImageFont
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sklearn.svm import SVC

from textloc import Pipeline
from textloc.core.array_types import Array, Pixels
from textloc.evaluation.labels import load_labeled_images
from textloc.evaluation.protocols import aggregate_metrics, score_image
from textloc.io.decoding import open_pages
from textloc.methods.mser import Mser
from textloc.methods.mser.character_classifier import (
    MIN_CHARACTER_SCORE,
    can_be_character,
    compute_distinct_mask,
    score_characters,
)
from textloc.methods.mser.component_tree import ComponentTree, build_tree
from textloc.methods.mser.detector import detect_words
from textloc.methods.mser.model import MserModel
from textloc.methods.mser.pairs import find_pairs
from textloc.methods.mser.regions import CHANNELS, STEP, extract_channels, find_regions
from textloc.methods.mser.search import find_triplets
from textloc.methods.mser.stability import compute_growth, find_local_maxima, find_stable_nodes
from textloc.picture import ArrayPicture, Picture
from textloc.settings import Settings
from textloc.training.mser import CHARACTERS
from textloc.training.mser.boosting import TrainingRows, fit_trees
from textloc.training.mser.datasets import MserSample
from textloc.training.mser.datasets import load_labeled_images as load_segmented_images
from textloc.training.mser.ground_truth import AMBIGUOUS, CharacterLabels, RegionMatches, match_regions
from textloc.training.mser.stage_datasets import sample_character_rows
from textloc.training.splits import is_validation

TABLE_I = [(74.9, 93.1), (72.8, 93.2), (74.9, 93.5), (72.5, 87.1), (84.0, 95.7)]
TABLE_II = {"v1": (28.9, 83.2, 93.3, 210), "v2": (61.6, 94.2, 97.0, 10), "v3": (78.5, 87.2, 37.2, 120)}
TABLE_III = [
    ("Neumann and Matas", "test", "icdar2003", "0.65", "0.64", "0.63"),
    ("Neumann and Matas", "test", "pooled", "0.72", "0.62", "0.67"),
    ("Neumann and Matas", "test", "recognition, their measure", "0.42", "0.41", "0.41"),
]
# Classic MSER needs a high margin, in steps, and limits on growth and on a region's fraction of the image.
ROOT_MARGIN, ROOT_GROWTH, ROOT_MAX_AREA_FRACTION = 4, 0.5, 0.1
OPTIONAL_SETS = ("born-digital", "forms")
RULES = {
    "as shipped": Mser(),
    "the paper's: no sequence of three or fewer": Mser(short_sequences=False),
    "the paper's: equation 4 at any length": Mser(longest_verified=10**6),
}
SVM_ROWS = 12_000  # an SVM's training time grows with the square of this

LabeledImages = list[tuple[Picture, CharacterLabels]]


def print_report(data: Path, train: Path, test: Path) -> None:
    """Print the tables in Markdown. `train` and `test` are ICDAR 2003's, and `data` may contain `OPTIONAL_SETS`."""
    cv2.setNumThreads(1)
    datasets = {"icdar2003": train} | {name: data / name for name in OPTIONAL_SETS if (data / name).is_dir()}
    model = MserModel.load(Settings().get_model_path("mser.npz"))
    validation = list(load_segmented_images([train], validation=True))
    Pipeline("mser").warm_up()
    print_table(
        "Table I: characters detected, % (the paper's in brackets)",
        ["Channel", "Roots only", "Complete tree", "With touching letters"],
        measure_detection_rates(validation),
    )
    print_table(
        "Table II: the verification functions (the paper's in brackets)",
        ["Function", "Precision, %", "Recall, %", "Pruned, %", "CPU ms an image"],
        measure_verification(validation, model),
    )
    print_table(
        "Table III", ["Method", "Images", "Measure", "Precision", "Recall", "f"], measure_localization(train, test)
    )
    print_table("The rules of the search: f on validation", ["Rules", *datasets], compare_search_rules(datasets))
    print_table(
        f"v1, trained on {SVM_ROWS:,} regions",
        ["Classifier", "Average precision", "CPU microseconds a region"],
        compare_classifiers(train, validation, model),
    )
    print_table("Worst-case images", ["Image", "Size", "CPU ms", "CPU ms a megapixel"], time_worst_cases(model))


def measure_detection_rates(validation: LabeledImages) -> Iterator[tuple]:
    """A character is detected if one region is that character alone; in the last column, alone or with others."""
    detected_counts = np.zeros((len(CHANNELS) + 1, 3))
    for image, truth in validation:
        trees = [build_tree(channel, STEP) for channel in extract_channels(image)]
        for select, columns in ((_select_roots, [0]), (find_stable_nodes, [1, 2])):
            boxes = [
                tree.box[select(tree)] * np.tile(np.divide((image.width, image.height), tree.pixel_node.shape[::-1]), 2)
                for tree in trees
            ]
            tree_index = np.repeat(np.arange(len(trees)), list(map(len, boxes)))
            matches = match_regions(np.vstack(boxes), tree_index, truth)
            for row, in_channel in enumerate([*(tree_index // 2 == c for c in range(len(CHANNELS))), True]):
                for column in columns:
                    detected_counts[row, column] += _count_characters(
                        matches, in_channel & ((matches.character_count == 1) | (column == 2))
                    )
    rates = 100 * detected_counts / sum(len(truth.cell) for _, truth in validation)
    for name, (roots, tree, touching), paper in zip((*CHANNELS, "combined"), rates, TABLE_I, strict=True):
        yield name, f"{roots:.1f} ({paper[0]})", f"{tree:.1f} ({paper[1]})", f"{touching:.1f}"


def _select_roots(tree: ComponentTree) -> Array:
    """Classic MSER: the stable regions that are inside no other."""
    grown = compute_growth(tree, ROOT_MARGIN)
    nodes = np.flatnonzero(
        find_local_maxima(tree, -grown) & (grown <= ROOT_GROWTH) & (tree.area <= ROOT_MAX_AREA_FRACTION * tree.area[0])
    )
    return nodes[nodes >= np.maximum.accumulate(np.append(0, tree.end[nodes]))[:-1]]


def _count_characters(matches: RegionMatches, rows: Array) -> int:
    """How many characters these regions cover between them."""
    spans = zip(matches.first[rows], matches.character_count[rows], strict=True)
    return len({character for first, count in spans for character in range(first, first + count)})


def measure_verification(validation: LabeledImages, model: MserModel) -> Iterator[tuple]:
    """Precision is over the regions that a function leaves, and recall over the characters that reached it.

    What is pruned is regions, pairs within a tree, and triplets. The time of v1 includes the trees, not the decoding.
    """
    totals: dict[str, Array] = defaultdict(lambda: np.zeros(7))
    for image, truth in validation:
        unfiltered = MserSample.from_image(image, truth, None)
        timestamps = [time.process_time()]
        regions = find_regions(image, model.prefilter)
        score = score_characters(regions, model.characters)
        passed = np.flatnonzero(compute_distinct_mask(regions, score) & (score >= MIN_CHARACTER_SCORE))
        timestamps.append(time.process_time())
        pairs = find_pairs(regions, score, passed, model.pair_intervals, model.links)
        timestamps.append(time.process_time())
        triplets = find_triplets(regions, pairs, model.triplet_intervals)
        timestamps.append(time.process_time())

        matches, letters = match_regions(regions.box, regions.tree, truth), can_be_character(unfiltered.regions)
        in_tree = np.bincount(regions.tree[passed])
        chained = np.bincount(pairs.left, minlength=len(score))[pairs.right].sum()
        input_counts = (letters.sum(), (in_tree * (in_tree - 1) // 2).sum(), chained)
        outputs = (passed, np.stack([pairs.left, pairs.right], axis=1), triplets.members)
        reachable_count = _count_characters(unfiltered.matches, letters)
        for name, before, after, seconds in zip(TABLE_II, input_counts, outputs, np.diff(timestamps), strict=True):
            rows = np.unique(after)
            correct_count, labeled_count = (
                (matches.character_count[rows] > 0).sum(),
                (matches.first[rows] != AMBIGUOUS).sum(),
            )
            covered = _count_characters(matches, rows)
            totals[name] += (
                correct_count,
                labeled_count,
                covered,
                reachable_count,
                before - len(after),
                before,
                seconds,
            )
            reachable_count = covered
    for name, paper in TABLE_II.items():
        measurements = (*(100 * totals[name][0:6:2] / totals[name][1:6:2]), 1000 * totals[name][6] / len(validation))
        yield name, *(f"{measured:.1f} ({published})" for measured, published in zip(measurements, paper, strict=True))


def measure_localization(train: Path, test: Path) -> Iterator[tuple]:
    yield from TABLE_III
    systems = (
        ("`mser --no-read`", Pipeline("mser", read=False), ("icdar2003", "pooled")),
        ("`mser`", Pipeline("mser"), ("icdar2003", "pooled", "end-to-end")),
    )
    for split, directory in ("validation", train), ("test", test):
        images = load_labeled_images(directory)
        images = [(path, labels) for path, labels in images if split == "test" or is_validation(path)]
        for name, pipeline, protocols in systems:
            detect_words = pipeline.load()
            detections = [(labels, detect_words(next(open_pages(path.read_bytes())))) for path, labels in images]
            for protocol in protocols:
                image_counts = (score_image(protocol, labels, words.quad, words.text) for labels, words in detections)
                yield name, split, protocol, *aggregate_metrics(protocol, image_counts)


def compare_search_rules(datasets: dict[str, Path]) -> Iterator[tuple]:
    """The departures that `Mser` can undo. All of `forms` is validation data."""
    sets = [
        [(path, labels) for path, labels in load_labeled_images(directory) if name == "forms" or is_validation(path)]
        for name, directory in datasets.items()
    ]
    for name, method in RULES.items():
        detect_words = Pipeline("mser", read=False).with_parts(method=method).load()
        detections = (
            [(labels, detect_words(next(open_pages(path.read_bytes())))) for path, labels in images] for images in sets
        )
        image_counts = (
            [score_image("icdar2003", labels, words.quad) for labels, words in images] for images in detections
        )
        yield name, *(aggregate_metrics("icdar2003", each).f for each in image_counts)


def compare_classifiers(directory: Path, validation: LabeledImages, model: MserModel) -> Iterator[tuple]:
    """The paper's SVM against boosted trees, on the same regions and measurements."""
    rng = np.random.default_rng(0)

    def sample_rows(images: LabeledImages | Iterator[tuple[Picture, CharacterLabels]]) -> TrainingRows:
        parts = [
            sample_character_rows(MserSample.from_image(image, truth, model.prefilter), rng) for image, truth in images
        ]
        features, target, _ = map(np.concatenate, zip(*parts, strict=True))
        indices = rng.permutation(len(target))[:SVM_ROWS]
        return TrainingRows(features[indices], target[indices], np.ones(len(indices)))

    training, held_out = sample_rows(load_segmented_images([directory], validation=False)), sample_rows(validation)
    scorers: dict[str, Callable[[Array], Array]] = {}
    for penalty in (1, 10):
        svm = make_pipeline(QuantileTransformer(random_state=0), SVC(C=penalty)).fit(training.features, training.target)
        scorers[f"SVM, Gaussian kernel, C = {penalty}"] = svm.decision_function
    scorers["boosted trees, the same regions"] = fit_trees([training], CHARACTERS, 0).predict_raw
    scorers["boosted trees as shipped, all regions"] = model.characters.predict_raw
    for name, scorer in scorers.items():
        start = time.process_time()
        scores = scorer(held_out.features)
        cost = 1e6 * (time.process_time() - start) / len(scores)
        yield name, float(average_precision_score(held_out.target, scores)), f"{cost:.1f}"


def time_worst_cases(model: MserModel) -> Iterator[tuple]:
    """Time should grow no faster than the pixels."""
    rng = np.random.default_rng(0)

    def draw_noise(width: int, height: int) -> Pixels:
        return rng.integers(0, 256, (height, width, 3), np.uint8)

    def draw_foliage(width: int, height: int) -> Pixels:
        return np.asarray(
            cv2.resize(draw_noise(width // 5, height // 5), (width, height), interpolation=cv2.INTER_CUBIC)
        )

    def draw_dense_page(width: int, height: int) -> Pixels:
        page = Image.new("RGB", (width, height), "white")
        text, font = "The quick brown fox jumps over the lazy dog and runs. " * 9, ImageFont.load_default(13)
        for y in range(0, height, 16):
            ImageDraw.Draw(page).text((2, y), text[y % 17 :], "black", font)
        return np.array(page)

    for draw in (draw_noise, draw_foliage, draw_dense_page):
        for width, height in ((240, 180), (480, 360), (960, 720), (1920, 1440)):
            image, start = ArrayPicture(draw(width, height)), time.process_time()
            detect_words(image, model, Mser())
            cost = 1000 * (time.process_time() - start)
            yield (
                draw.__name__.removeprefix("draw_").replace("_", " "),
                f"{width}x{height}",
                round(cost),
                round(1e6 * cost / width / height),
            )
