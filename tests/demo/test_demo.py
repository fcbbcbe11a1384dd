import json

import pytest
from PIL import Image
from typer.testing import CliRunner

import textloc
from textloc.cli import app
from textloc.demo import write_scenes
from textloc.evaluation.labels import load_labeled_images


def test_demo_recognizes_scenes_and_prints_next_commands(tmp_path):
    run = CliRunner().invoke(app, ["demo", "-o", str(tmp_path)], catch_exceptions=False)
    assert f"Report: {tmp_path / 'report.html'}" in run.stdout
    assert run.stdout.endswith(f"textloc serve {tmp_path}\n")
    assert "Precision against recall" in (tmp_path / "report.html").read_text("utf-8")
    assert textloc.evaluate(tmp_path, tmp_path / "labels", "end-to-end").f > 0.7
    assert "junction.jpg" in set(textloc.search(tmp_path, "old town")["image"])

    # The demo can be rerun, unless the directory now holds another job's result.
    write_scenes(tmp_path)
    record = tmp_path / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"root": "/archive"}))
    with pytest.raises(textloc.TextlocError, match="in use"):
        write_scenes(tmp_path)


def test_labels_lie_inside_images(tmp_path):
    labelled = load_labeled_images(write_scenes(tmp_path)[1])
    assert sum(len(labels) for _, labels in labelled) > 50
    for path, labels in labelled:
        with Image.open(path) as image:
            assert ((labels.quad > 0) & (labels.quad < image.size)).all()


def test_demo_rejects_nonempty_directory(tmp_path):
    (tmp_path / "photos").mkdir()
    with pytest.raises(textloc.TextlocError, match="in use"):
        write_scenes(tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["photos"]
