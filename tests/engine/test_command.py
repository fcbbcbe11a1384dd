"""`textloc annotate` and its job files."""

import socket
import sys
from pathlib import Path

import pytest
from job_helpers import encode_images, get_expected_texts, read_errors, read_texts, write_directory

from textloc import TextlocError, cli
from textloc.engine import cluster
from textloc.engine.job_config import read_job_file
from textloc.results import Result

JOBS = Path(__file__).parents[2] / "jobs"


@pytest.fixture
def command(importable_pipeline, monkeypatch, tmp_path):
    """Runs the command in `tmp_path`, and returns its exit code: 0, or the line that Python prints."""
    monkeypatch.chdir(tmp_path)

    def run_command(line):
        monkeypatch.setattr(sys, "argv", ["textloc", "annotate", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            cli.main(importable_pipeline.create_pipeline)
        return stopped.value.code

    return run_command


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("photos", "name the images and the output directory"),
        ("fotos -o out", "fotos does not exist"),
        ("photos/*.gif -o out", "no images in"),
        ("photos -o photos/000.png", "cannot write to"),
        ("nonsense://me:hunter2@host/x -o out", "cannot open nonsense://host"),
        ("photos -o out --method magic", "unknown method 'magic'"),
        ("photos -o out --workers 0", "at least 1"),
        ("photos -o out --timeout 0", "positive"),
        ("photos -o out --workers 2 --scheduler tcp://127.0.0.1:1", "not both"),
        ("photos -o out --scheduler nonsense", "cannot reach a Dask scheduler at nonsense"),
        ("photos -o out --scheduler missing.json", "missing.json does not exist"),
        ("--job missing.toml", "cannot read the job file"),
    ],
)
def test_invalid_arguments_print_one_line_and_write_nothing(command, source, output_directory, line, cause):
    write_directory(source, encode_images(1))
    message = command(line)
    assert cause in message
    assert "\n" not in message
    assert not output_directory.exists()


def test_unreachable_scheduler_is_reported(command, source, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT", 0.2)
    write_directory(source, encode_images(1))
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "cannot reach" in command(f"photos -o out --scheduler 127.0.0.1:{unused.getsockname()[1]}")


def test_exit_status_is_nonzero_if_no_image_is_readable(command, source, output_directory):
    write_directory(source, {"a.jpg": b""})
    assert command("photos -o out") == "textloc: no image could be read"
    assert list(read_errors(output_directory)) == ["a.jpg"]


def test_command_line_overrides_job_file(command, source, output_directory, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("RESULTS", str(tmp_path))
    write_directory(source, encode_images(3) | {"bad.jpg": b""})
    job = 'source = "../photos"\nout = "${RESULTS}/out"\nmethod = "crf"\nread = false\nscheduler = "unused"'
    write_directory(tmp_path, {"jobs/job.toml": job.encode()})

    assert command("--job jobs/job.toml --method mser --workers 1") == 0
    assert read_texts(output_directory) == get_expected_texts(encode_images(3)) | {"bad.jpg": []}
    assert (Result(output_directory).run["method"], Result(output_directory).run["settings"]["read"]) == ("mser", False)
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "1 failed, such as bad.jpg" in printed.err


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("wokers = 2", "did you mean 'workers'"),
        ('Output = "x"', "did you mean 'out'"),
        ("colour_of_the_sky = 1", "the keys are source, out"),
        ('truth = "x"', r"put it under \[evaluate\]"),
        ('[evaluate]\nprotocl = "iou"', "did you mean 'protocol'"),
        ("[evaluate]", "needs a key 'truth'"),
        ('prune = "no"', "prune must be true or false"),
        ("workers = true", "workers must be a whole number"),
        ('source = "${NO_SUCH_VARIABLE}"', "needs the environment variable NO_SUCH_VARIABLE"),
        ("source = photos", "not valid TOML.*line 1"),
    ],
)
def test_invalid_job_file_is_rejected_with_advice(tmp_path, text, advice):
    with pytest.raises(TextlocError, match=advice):
        read_job_file(write_directory(tmp_path, {"job.toml": text.encode()}) / "job.toml")


@pytest.mark.parametrize("name", ["local_archive", "s3_cluster", "icdar2003"])
def test_example_job_files_are_valid(name, monkeypatch):
    monkeypatch.setenv("TEXTLOC_DATA", "/data")
    assert {"source", "out"} <= read_job_file(JOBS / f"{name}.toml").keys()
