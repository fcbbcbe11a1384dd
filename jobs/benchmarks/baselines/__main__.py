"""Accuracy, CPU time and peak memory of textloc's methods beside other tools, in one run. Linux only.

    python jobs/benchmarks/baselines --plot accuracy-cost.svg   # every system on ICDAR 2003
    python jobs/benchmarks/baselines --suite all --system hybrid ppocr-tiny-640 ppocr-tiny --every 4
    python jobs/benchmarks/baselines --suite forms street --system hybrid rapidocr --cache cache/   # accuracy alone

TEXTLOC_DATA names the data directory. Each peer is installed into an environment of its own on first use; Tesseract
must be on the PATH, with fra, frk, ara and grc for the document suites, and the plot needs matplotlib. Systems
alternate on one core. metrics.py defines the columns.
"""

import argparse
import os
import tempfile
from pathlib import Path

from environments import ENVIRONMENTS_DIRECTORY
from metrics import MEASURES, ScoredImage
from runner import BaselineRun, is_peer, run_cached, run_timed
from suites import SUITES, Images
from systems import SYSTEMS

DEFAULT_SYSTEMS = [name for name in SYSTEMS if name not in ("rapidocr", "ppocr-tiny-4096")]
DECIMALS = {"CPU ms": 1, "MB": 0}

Rows = dict[str, dict[str, float | None]]


def compute_row(run: BaselineRun, images: Images, measures: tuple[str, ...]) -> dict[str, float | None]:
    scored = [
        ScoredImage.from_prediction(labels, prediction)
        for (_, labels), prediction in zip(images, run.predictions, strict=True)
    ]
    return {"CPU ms": run.milliseconds, "MB": run.megabytes} | {name: MEASURES[name](scored) for name in measures}


def print_table(rows: Rows) -> None:
    columns = list(next(iter(rows.values())))
    print(f"| System | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for system, values in rows.items():
        cells = ("" if value is None else f"{value:.{DECIMALS.get(name, 3)}f}" for name, value in values.items())
        print(f"| {system} | {' | '.join(cells)} |", flush=True)


def plot_accuracy_cost(rows: Rows, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.4), layout="constrained")
    for axes, measure_name in zip(figure.subplots(1, 2), ("f", "end-to-end F"), strict=True):
        for name, row in rows.items():
            if row[measure_name] > 0:
                color = "tab:orange" if is_peer(name) else "tab:blue"
                axes.scatter(row["CPU ms"], row[measure_name], color=color)
                axes.annotate(name, (row["CPU ms"], row[measure_name]), (5, 2), textcoords="offset points", size=8)
        axes.set(xscale="log", xlabel="CPU ms an image", ylabel=measure_name, xmargin=0.15)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--suite", nargs="+", choices=[*SUITES, "all"], default=["icdar2003"])
    parser.add_argument("--system", nargs="+", choices=SYSTEMS, default=DEFAULT_SYSTEMS)
    parser.add_argument("--every", type=int, default=1, help="use every Nth image, for a quick timing")
    parser.add_argument("--environments", type=Path, default=ENVIRONMENTS_DIRECTORY)
    timing = parser.add_mutually_exclusive_group()
    timing.add_argument("--plot", type=Path, help="write accuracy against cost, for the last suite")
    timing.add_argument(
        "--cache",
        type=Path,
        help="skip timing, and cache the peers' predictions in this directory; clear it when a peer changes",
    )
    options = parser.parse_args()
    if "TEXTLOC_DATA" not in os.environ:
        parser.error("set TEXTLOC_DATA to the data directory")
    for name in SUITES if "all" in options.suite else options.suite:
        suite, systems, environments_directory = SUITES[name], options.system, options.environments
        os.environ["TESSERACT_PAGE_LANGUAGE"] = suite.page_language
        with tempfile.TemporaryDirectory() as temporary_directory:
            images = suite.images(Path(os.environ["TEXTLOC_DATA"]), Path(temporary_directory))[:: options.every]
            files = [path for path, _ in images]
            if options.cache:
                runs = {system: run_cached(system, files, environments_directory, options.cache) for system in systems}
            else:
                runs = run_timed(systems, files, environments_directory)
        rows = {system: compute_row(run, images, suite.measures) for system, run in runs.items()}
        print(f"\n{name}: {len(images)} images\n")
        print_table(rows)
    if options.plot:
        plot_accuracy_cost(rows, options.plot)


if __name__ == "__main__":
    main()
