"""Print the tables of the two papers beside what textloc measures, in Markdown.

    python jobs/papers [neumann-matas] [pan] [--data DIR]

DIR contains ICDAR 2003, as SceneTrialTrain and SceneTrialTest or as icdar2003/train and icdar2003/test. One table has a
further column for each of born-digital and forms, if DIR contains them. See docs/guides/datasets.md.
"""

import argparse
import os
from importlib import import_module
from pathlib import Path

PAPERS = {
    "neumann-matas": "Neumann and Matas, 2011",
    "pan": "Pan et al., 2011",
}


def find_split(data: Path, name: str) -> Path | None:
    """Return the directory of the ICDAR 2003 split `name`, which is `train` or `test`."""
    published_name = f"SceneTrial{name.title()}"
    candidates = data / "icdar2003" / name, data / published_name, *sorted(data.glob(f"*/{published_name}"))
    return next((directory for directory in candidates if (directory / "words.xml").is_file()), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("papers", nargs="*", help=f"any of {', '.join(PAPERS)}; by default all")
    parser.add_argument("--data", type=Path, default=os.environ.get("TEXTLOC_DATA"), help="by default $TEXTLOC_DATA")
    arguments = parser.parse_args()
    if unknown := [paper for paper in arguments.papers if paper not in PAPERS]:
        parser.error(f"unknown paper {unknown[0]!r}: choose from {', '.join(PAPERS)}")
    splits = {name: arguments.data and find_split(arguments.data, name) for name in ("train", "test")}
    if not all(splits.values()):
        parser.error("--data or TEXTLOC_DATA must contain ICDAR 2003: SceneTrialTrain and SceneTrialTest")
    for paper in arguments.papers or PAPERS:
        print(f"\n## {PAPERS[paper]}")
        import_module(paper.replace("-", "_")).print_report(arguments.data, splits["train"], splits["test"])


if __name__ == "__main__":
    main()
