"""The commands and Python names that the manual of release 0.3.0 shows. Users' programs depend on them."""

import dataclasses
import inspect
import shlex
from operator import attrgetter
from pkgutil import resolve_name

import pytest
import typer
from synthetic_images import render_text_image

import textloc
from textloc.cli import app

COMMAND_LINES = [
    "demo -o out",
    "annotate in -o out --keep key --image-column scan --gps --workers 2 --timeout 9 --refresh --overwrite --prune",
    "annotate in --out out --scheduler tls://head:8786 --job job.toml --method crf --no-read --thorough",
    "annotate in -o out --min-score 0.3 --lexicon names.txt --models weights --reader models/rec",
    "evaluate out --truth gt.zip --protocol iou --level line --per-image scores.csv --json --workers 2",
    "evaluate out --truth gt.zip --scheduler tcp://head:8786",
    "export out --format pdf -o searchable --overwrite",
    "report out --truth labels --protocol iou --images 9 -o page.html",
    "search out 'old town' --exact --regex --limit 9 --html hits.html --json",
    "serve out --port 0 --host 0.0.0.0",
    *(f"train {model} -o weights --data ." for model in ("reader", "mser", "crf")),
    "train locator -o weights --data . --rough-data . --pages . --backgrounds . --fonts . --words . --from-scratch",
    "train reader -o weights --steps 9 --minutes 1 --seed 1 --workers 1",
    "train calibration -o weights --data . --method crf",
]
OPTIONS = "method read thorough min_score lexicon models reader"
# The positional parameters in order, then those that are passed by keyword.
SIGNATURES = {
    "detect": ("image method", OPTIONS),
    "Pipeline": ("method", OPTIONS),
    "annotate": (
        "source out client",
        "pipeline keep image_column gps workers scheduler refresh overwrite prune timeout progress",
    ),
    "search": ("out query", "exact regex limit"),
    "report": ("out truth", "to protocol images"),
    "draw": ("source words", "page"),
    "export": ("out format to", "overwrite"),
    "evaluate": ("out truth protocol", "level client scheduler workers per_image curve"),
}
SUMMARY_FIELDS = (
    "annotated failed unchanged moved gone pruned out_of_reach older passed_over reasons pages words seconds workers "
    "first_error first_out_of_reach"
)
IMPORT_PATHS = [
    "textloc:TextlocError",
    "textloc.pipeline:Method.weights",
    "textloc.pipeline:Method.load",
    *(f"textloc.results:Result.{name}" for name in ("words", "lines", "images", "read_image")),
    "textloc.io.decoding.pdf:PDFIUM",
    "textloc.demo:write_scenes",
]
SIGN = render_text_image("Fresh Bread", size=(400, 120))


@pytest.mark.parametrize("command_line", COMMAND_LINES)
def test_command_line_parses(command_line):
    name, *arguments = shlex.split(command_line)
    context = typer.main.get_command(app).commands[name].make_context(name, arguments)
    assert context.args == []


@pytest.mark.parametrize("name", SIGNATURES)
def test_function_keeps_its_parameters(name):
    positional_names, keyword_names = map(str.split, SIGNATURES[name])
    parameters = list(inspect.signature(getattr(textloc, name)).parameters)
    assert parameters[: len(positional_names)] == positional_names
    assert set(keyword_names) <= set(parameters)


@pytest.mark.parametrize("path", IMPORT_PATHS)
def test_import_path_resolves(path):
    assert resolve_name(path) is not None


def test_component_examples_run():
    from textloc.methods.hybrid import Hybrid
    from textloc.methods.mser import Mser

    pipelines = [
        textloc.Pipeline().with_parts(method=Hybrid(close_looks=False)),
        textloc.Pipeline().with_parts(readers=None, scorer=None),
        textloc.Pipeline("mser", read=False).with_parts(method=Mser(short_sequences=False, longest_verified=10**6)),
    ]
    assert all(len(pipeline(SIGN.pixels)) for pipeline in pipelines)


def test_crf_trace_example_runs():
    from textloc.methods import crf
    from textloc.picture import ArrayPicture

    stages = crf.trace(ArrayPicture(SIGN.pixels))
    names = "pixels", "maps.confidence", "maps.scale", "candidates.box", "field.pairs", "field.weight", "lines", "words"
    assert all(map(len, attrgetter(*names)(stages)))
    assert stages.layers.owner[-1][stages.layers.labels].shape == stages.layers.labels.shape
    assert len(stages.field.strokes.box[stages.log_odds > 0])


def test_result_examples_run(tmp_path):
    from textloc.results import Result

    (photos := tmp_path / "photos").mkdir()
    SIGN.image.save(photos / "1.png")
    summary = textloc.annotate(photos, out := tmp_path / "out", workers=1, min_score=0.3)
    assert {field.name for field in dataclasses.fields(summary)} >= set(SUMMARY_FIELDS.split())
    (image,) = textloc.search(out, "fresh bread")["image"]
    assert Result(out).read_image(image) == (photos / "1.png").read_bytes()
    textloc.draw(out, image).save(tmp_path / "1.svg")
    assert "Bread" in (tmp_path / "1.svg").read_text("utf-8")
    metrics = textloc.evaluate(
        out, textloc.export(out, "coco", to=None, overwrite=False), "iou", per_image=True, curve=True
    )
    assert (metrics.f, dict(metrics)["f"], len(metrics.per_image), len(metrics.curve)) == (1, 1, 1, 20)
