"""Pan et al.: Table I, and the paper's three comparisons on the validation fifth of icdar2003/train.

    python jobs/papers pan

The comparisons train their own small models on the other four fifths. All of it takes about three minutes of one core.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from random import Random

import cv2
import numpy as np
from markdown_tables import print_table
from scipy import ndimage
from sklearn.metrics import average_precision_score, precision_recall_curve

from textloc import Pipeline
from textloc.core.array_types import Array
from textloc.core.geometry import boxes_to_quads
from textloc.core.words import Words
from textloc.evaluation.labels import load_labeled_images
from textloc.evaluation.overlaps import compute_box_overlaps
from textloc.evaluation.protocols import aggregate_metrics, score_image
from textloc.io.decoding import open_pages
from textloc.methods.crf import MODEL_FILE
from textloc.methods.crf.detector import get_working_pixels
from textloc.methods.crf.hog import build_hog_pyramid
from textloc.methods.crf.model import CrfModel
from textloc.methods.crf.neighbor_graph import compute_line_fitted_weights, get_directed_edges, normalize_edge_weights
from textloc.methods.crf.region_merging import merge_regions
from textloc.methods.crf.regions import compute_window_centers, estimate_text_maps
from textloc.methods.crf.segmentation import K, segment_image, sharpen_edges
from textloc.methods.crf.strokes import Strokes
from textloc.methods.crf.verification import build_crf_graph, infer_log_odds
from textloc.methods.crf.waldboost import WaldBoost, score_windows
from textloc.picture import Picture
from textloc.settings import Settings
from textloc.training.crf import find_candidate_strokes
from textloc.training.crf.datasets import CrfSample, augment_sample, load_labeled_samples
from textloc.training.crf.ground_truth import AMBIGUOUS, TEXT, label_strokes
from textloc.training.crf.potentials import train_potentials, train_prefilter
from textloc.training.crf.waldboost import label_windows, train_windows
from textloc.training.mser.ground_truth import build_character_labels, read_segmentation
from textloc.training.splits import is_validation

PUBLISHED = [
    ("1st ICDAR'05", "test", 0.62, 0.67, 0.64),
    ("Lee et al.", "test", 0.69, 0.60, 0.64),
    ("Pan et al.", "test", 0.68, 0.67, 0.67),
]
FALSE_ALARM_RATES = (1e-4, 1e-3)
ADAPTIVE_K, FIXED_K = (30, 100, 300), (100, 300, 1000, 3000)
SEGMENTED_IOU = 0.6
SIGMA_THETA = 0.5  # equation 6, in radians
SEEDS, PREFILTER_STEPS, POTENTIAL_STEPS = 3, 3000, 2000


def print_report(data: Path, train: Path, test: Path) -> None:
    """Print the tables in Markdown. `train` and `test` are ICDAR 2003's, and nothing else in `data` is used."""
    cv2.setNumThreads(1)
    training, validation = (
        load_labeled_samples([train]),
        load_labeled_samples([train], validation=True),
    )
    windows = CrfModel.load(Settings().get_model_path(MODEL_FILE)).window_classifier
    print_table(
        "Table I", ["Method", "Images", "Precision", "Recall", "Harmonic mean"], measure_localization(train, test)
    )
    print_table(
        "Color against gray HOG: windows",
        ["HOG", "Average precision", *(f"Recall at {rate:.2%} false alarms" for rate in FALSE_ALARM_RATES)],
        compare_hog_channels(training, validation),
    )
    print_table(
        "Adaptive against fixed k: characters segmented",
        ["Threshold", "k", "By the graph", "In a joined layer"],
        compare_segmentation_thresholds(train / "segmentation.xml", windows),
    )
    print_table(
        f"Pair weights: strokes, mean of {SEEDS} seeds",
        ["Classifier", "Average precision", "Its range", "Best F"],
        compare_pair_weights(training, validation, windows),
    )


def measure_localization(train: Path, test: Path) -> Iterable[tuple]:
    yield from PUBLISHED
    validation = [image for image in load_labeled_images(train) if is_validation(image[0])]
    for split, images in (("validation", validation), ("test", load_labeled_images(test))):
        yield "`crf --no-read`", split, *score_localization(Pipeline("crf", read=False).load(), images)
        yield "`crf`", split, *score_localization(Pipeline("crf").load(), images)


def score_localization(detect_words: Callable[[Picture], Words], images: Sequence) -> tuple[float, float, float]:
    image_counts = [score_image("icdar2003", labels, detect_words(_open_image(path)).quad) for path, labels in images]
    precision, recall, _ = aggregate_metrics("icdar2003", image_counts)
    return precision, recall, 2 * precision * recall / (precision + recall)


def compare_hog_channels(training: list[CrfSample], validation: list[CrfSample]) -> Iterable[tuple]:
    def convert_to_gray(examples: list[CrfSample]) -> list[CrfSample]:
        return [sample._replace(pixels=cv2.cvtColor(sample.pixels, cv2.COLOR_RGB2GRAY)) for sample in examples]

    for name, convert in (("color", list), ("gray", convert_to_gray)):
        classifier = train_windows(convert(training), np.random.default_rng(0))
        text, non_text = _compute_window_scores(convert(validation), classifier)
        # Rejected windows tie at the bottom, where they say nothing: the precision of the rest is what is averaged.
        passed = [scores[np.isfinite(scores)] for scores in (text, non_text)]
        is_text = np.repeat([True, False], [len(scores) for scores in passed])
        precision = average_precision_score(is_text, np.concatenate(passed)) * len(passed[0]) / len(text)
        ranked = np.sort(non_text)[::-1]
        yield name, precision, *((text > ranked[int(rate * len(non_text))]).mean() for rate in FALSE_ALARM_RATES)


def _compute_window_scores(examples: list[CrfSample], classifier: WaldBoost) -> tuple[Array, Array]:
    text, non_text = [], []
    for example in examples:
        for level in build_hog_pyramid(example.pixels):
            scores = score_windows(level.integral, classifier)
            y, x = (compute_window_centers(count, level.scale) for count in scores.shape)
            word, negative = label_windows(example, level.scale, x, y)
            text.append(scores[word >= 0])
            non_text.append(scores[negative])
    return np.concatenate(text), np.concatenate(non_text)


def compare_segmentation_thresholds(segmentation: Path, windows: WaldBoost) -> Iterable[tuple]:
    """A character is segmented if a region's box matches its own. Narrow ones are left out: their boxes are unknown."""
    images = []
    for path, words in read_segmentation(segmentation):
        if is_validation(path):
            image, truth = _open_image(path), build_character_labels(words)
            pixels = get_working_pixels(image)
            cells = truth.cell[~truth.narrow] * pixels.shape[1] / image.width
            images.append((sharpen_edges(pixels), estimate_text_maps(pixels, windows).scale, cells))
    for name, k in [*(("adaptive", k) for k in ADAPTIVE_K), *(("fixed", k) for k in FIXED_K)]:
        by_graph, by_joining = [], []
        for sharp, scale, cells in images:
            labels, count = segment_image(sharp, k / K * (scale if name == "adaptive" else np.ones_like(scale)))
            segments = [(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(labels + 1)]
            layers = merge_regions(sharp, labels, count)
            by_graph += _list_matches(cells, np.array(segments))
            by_joining += _list_matches(cells, layers.box[layers.area > 0])
        yield name, k, np.mean(by_graph), np.mean(by_joining)


def _list_matches(cells: Array, boxes: Array) -> list[bool]:
    pairs = compute_box_overlaps(boxes_to_quads(cells), boxes_to_quads(boxes))
    iou = pairs.intersection_area / (pairs.label_area + pairs.detection_area - pairs.intersection_area)
    return np.isin(np.arange(len(cells)), pairs.label_index[iou > SEGMENTED_IOU]).tolist()


def compute_equal_weights(strokes: Strokes, confidence: Array, pairs: Array) -> Array:
    return normalize_edge_weights(np.ones(2 * len(pairs)), pairs)


def compute_collinear_weights(strokes: Strokes, confidence: Array, pairs: Array) -> Array:
    """Equation 6, where h and k are the other neighbours of i and j that best continue the edge."""
    target, neighbour = get_directed_edges(pairs)
    dx, dy = (strokes.center[neighbour] - strokes.center[target]).T
    angle, straightness = np.arctan2(dy, dx), np.zeros(len(target))
    for stroke in np.unique(target):
        edges = np.flatnonzero(target == stroke)
        deviation = np.pi - np.abs((angle[edges, None] - angle[edges] + np.pi) % (2 * np.pi) - np.pi)
        straightness[edges] = np.exp(-np.square(deviation.min(axis=1) / SIGMA_THETA))
    return normalize_edge_weights(np.tile(straightness.reshape(2, -1).mean(axis=0), 2), pairs)


def compare_pair_weights(training: list[CrfSample], validation: list[CrfSample], windows: WaldBoost) -> Iterable[tuple]:
    """Each classifier is judged on the strokes that pass the pre-filter, less those whose label is unsure."""
    random = Random(0)
    examples = [*validation, *training, *(augment_sample(example, random) for example in training)]
    candidates = [find_candidate_strokes(example, windows) for example in examples]
    labels = [label_strokes(*pair).label for pair in zip(candidates, examples, strict=True)]
    validation_count = len(validation)
    weightings = {
        "EW-CRF": compute_equal_weights,
        "CW-CRF": compute_collinear_weights,
        "LW-CRF": compute_line_fitted_weights,
    }
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in ("MLP", *weightings)}
    for seed in range(SEEDS):
        prefilter = train_prefilter(
            candidates[validation_count:], labels[validation_count:], np.random.default_rng(seed), PREFILTER_STEPS
        )
        for name, weighting in weightings.items():
            fields = [build_crf_graph(strokes, prefilter, weighting) for strokes in candidates]
            field_labels = [label[field.candidate_indices] for label, field in zip(labels, fields, strict=True)]
            generator = np.random.default_rng(seed)
            potentials = train_potentials(
                fields[validation_count:], field_labels[validation_count:], prefilter, generator, POTENTIAL_STEPS
            )
            results[name].append(
                _compute_stroke_metrics(
                    field_labels[:validation_count],
                    [infer_log_odds(field, *potentials) for field in fields[:validation_count]],
                )
            )
        results["MLP"].append(
            _compute_stroke_metrics(
                field_labels[:validation_count], [field.log_odds for field in fields[:validation_count]]
            )
        )
    for name, scores in results.items():
        precision, best_f = np.transpose(scores)
        yield name, precision.mean(), f"{precision.min():.3f} to {precision.max():.3f}", best_f.mean()


def _compute_stroke_metrics(labels: list[Array], log_odds: list[Array]) -> tuple[float, float]:
    label, score = np.concatenate(labels), np.concatenate(log_odds)
    is_text, score = label[label != AMBIGUOUS] == TEXT, score[label != AMBIGUOUS]
    precision, recall, _ = precision_recall_curve(is_text, score)
    return average_precision_score(is_text, score), (2 * precision * recall / (precision + recall + 1e-9)).max()


def _open_image(path: Path) -> Picture:
    return next(open_pages(path.read_bytes()))
