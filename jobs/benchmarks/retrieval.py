"""Measures search as retrieval: the validation images are one collection, and each labeled word is a query.

    python jobs/benchmarks/retrieval.py [--result DIR]

A query is a distinct word of the labels, in lower case and without punctuation at its ends. The images whose labels
contain that word are relevant. Each figure is a mean over queries; a precision is over the queries with a hit. The last
row repeats the queries of five letters or more, each with one random typing error.
"""

import argparse
import os
import string
from collections import defaultdict
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory

import textloc
from textloc.evaluation.labels import load_labeled_images
from textloc.training.splits import is_validation

# The fully transcribed datasets, and whether all of each is validation data, as opposed to one fifth.
DATASETS = {"icdar2003/train": False, "icdar2015-dev": True, "born-digital": False, "receipts": False, "forms": True}
CUTOFF = 10
MIN_MISTYPED_LENGTH = 5


def load_relevant_images(data_directory: Path) -> tuple[list[str], dict[str, set[str]]]:
    """Return all images, and the relevant ones for each query."""
    images, relevant_images = [], defaultdict(set)
    for name, is_held_out in DATASETS.items():
        for path, labels in load_labeled_images(data_directory / name):
            if is_held_out or is_validation(path):
                images.append(str(path))
                for word in " ".join(filter(None, labels.text[~labels.ignore])).lower().split():
                    if any(map(str.isalnum, word)):
                        relevant_images[word.strip(string.punctuation)].add(str(path))
    return images, relevant_images


def add_typing_error(word: str, random: Random) -> str:
    """Return `word` with one insertion, deletion, substitution or transposition."""
    while True:
        index, letter = random.randrange(len(word)), random.choice(string.ascii_lowercase)
        head, tail = word[:index], word[index:]
        if (
            mistyped := head + random.choice([letter + tail, tail[1:], letter + tail[1:], tail[1::-1] + tail[2:]])
        ) != word:
            return mistyped


def print_metrics(label: str, result: Path, cases: list[tuple[str, set[str]]], *, exact: bool = False) -> None:
    hits = textloc.search(result, [query for query, _ in cases], exact=exact)
    rankings = hits.groupby("query")["image"].unique()
    relevance = [([image in relevant for image in rankings.get(query, ())], len(relevant)) for query, relevant in cases]
    metrics = (
        fmean(sum(flags) / count for flags, count in relevance),
        fmean(sum(flags[:CUTOFF]) / min(count, CUTOFF) for flags, count in relevance),
        fmean(fmean(flags[:CUTOFF]) for flags, _ in relevance if flags),
        fmean(flags[0] for flags, _ in relevance if flags),
    )
    print(f"| {label} | {len(cases):,} | " + " | ".join(f"{metric:.4f}" for metric in metrics) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=os.environ.get("TEXTLOC_DATA"), help="default: $TEXTLOC_DATA")
    parser.add_argument("--result", type=Path, metavar="DIR", help="the result to search; written if it does not exist")
    options = parser.parse_args()

    images, relevant_images = load_relevant_images(options.data.absolute())
    cases, random = sorted(relevant_images.items()), Random(0)
    mistyped_cases = [
        (add_typing_error(query, random), relevant)
        for query, relevant in cases
        if query.isalpha() and len(query) >= MIN_MISTYPED_LENGTH
    ]
    with TemporaryDirectory() as temporary_directory:
        if not (result := options.result or Path(temporary_directory, "result")).exists():
            (manifest := Path(temporary_directory, "images.txt")).write_text("\n".join(images))
            textloc.annotate(manifest, result)
        print(f"{len(images)} images\n")
        print(f"| Search | Queries | Recall | Recall at {CUTOFF} | Precision at {CUTOFF} | Precision at 1 |")
        print("|---|--:|--:|--:|--:|--:|")
        print_metrics("`--exact`", result, cases, exact=True)
        print_metrics("Default", result, cases)
        print_metrics("Default, with one typing error", result, mistyped_cases)


if __name__ == "__main__":
    main()
