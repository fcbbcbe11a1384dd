import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from protocol_cases import make_protocol_case

import textloc
from textloc import TextlocError
from textloc.core.words import Words
from textloc.engine.executor import map_bounded
from textloc.evaluation import batches
from textloc.evaluation.protocols import PROTOCOLS, aggregate_metrics, score_image
from textloc.io.urls import sanitize_url
from textloc.results import IMAGES_SCHEMA, Result
from textloc.results.schemas import FORMAT
from textloc.results.table_conversion import PageWords, build_words_table

IMAGES = {f"day/{seed}.jpg": make_protocol_case(seed, slant=2) for seed in range(80)}
LOOPBACK = {
    "processes": False,
    "protocol": "tcp",
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}
BOX = [[10, 20], [40, 20], [40, 30], [10, 30]]


def compute_confidence(quad):
    return np.float32(quad[:, 0, 0] % 10 / 10)


def write_partition(directory, partition_index, quads_by_image, failed=()):
    """Write one partition of a result from the quads of each image."""
    name = f"part-{partition_index:08}-00000000.parquet"
    words = []
    for image, quad in quads_by_image.items():
        quad = np.float32(quad).reshape(-1, 4, 2)
        detections = Words.from_detections(quad, np.zeros(len(quad)), compute_confidence(quad))
        detections.text[:] = "Word!"
        words.append(build_words_table([PageWords(image, 0, detections, 640, 480)]))
    rows = [{"image": image, "page": 0, "status": "error" if image in failed else "ok"} for image in quads_by_image]
    for table, content in ("words", pa.concat_tables(words)), ("images", pa.Table.from_pylist(rows, IMAGES_SCHEMA)):
        (directory / table).mkdir(parents=True, exist_ok=True)
        pq.write_table(content, directory / table / name)
    (directory / "run.json").write_text(json.dumps({"textloc": "0", "format": FORMAT, "finished": "2025-01-01"}))
    return directory


def write_csv(path, *rows, header="image,x0,y0,x1,y1"):
    path.write_text("\n".join([header, *rows]))
    return path


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    directory = tmp_path_factory.mktemp("out")
    for partition_index in range(3):
        write_partition(
            directory,
            partition_index,
            {f"set/{name}": quad for name, (_, quad) in list(IMAGES.items())[partition_index::3]},
        )
    return directory


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    """The images' rows are interleaved, and each image's stay in order."""
    rows = [(0, name, None, None, False) for name in IMAGES]
    for name, (labels, _) in IMAGES.items():
        rows += [(index, name, quad.ravel(), "word", labels.ignore[index]) for index, quad in enumerate(labels.quad)]
    path = tmp_path_factory.mktemp("truth") / "labels.parquet"
    pd.DataFrame(rows, columns=["position", "image", "quad", "text", "ignore"]).sort_values(
        "position", kind="stable"
    ).to_parquet(path)
    return path


def score_each_image(protocol, threshold=0):
    filtered_images = (
        (labels, quad[compute_confidence(quad) >= np.float32(threshold)]) for labels, quad in IMAGES.values()
    )
    return [score_image(protocol, labels, quad, np.full(len(quad), "word")) for labels, quad in filtered_images]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_evaluate_equals_per_image_scoring(out, truth, protocol):
    metrics = textloc.evaluate(out, truth, protocol, per_image=True, curve=True)
    image_counts = score_each_image(protocol)
    assert (metrics.precision, metrics.recall, metrics["f"]) == aggregate_metrics(protocol, image_counts)
    assert 0.2 < metrics.f < 0.95
    assert (metrics.images, metrics.labels, metrics.notes) == (80, sum(counts.labels for counts in image_counts), ())
    assert metrics.per_image.image.tolist() == [f"set/{name}" for name in IMAGES]
    assert metrics.per_image.f.tolist() == [counts.compute_metrics().f for counts in image_counts]
    for threshold, *point in metrics.curve.to_numpy()[::6]:
        assert tuple(point) == aggregate_metrics(protocol, score_each_image(protocol, threshold))


@pytest.mark.parametrize(("batch_rows", "workers"), [(600, None), (600, 1), (1, 2)])
def test_metrics_are_independent_of_batch_size_and_workers(out, truth, monkeypatch, batch_rows, workers):
    reference = textloc.evaluate(out, truth, per_image=True, curve=True)
    monkeypatch.setattr(batches, "BATCH_ROWS", batch_rows)
    monkeypatch.setattr(batches, "_BUFFER_CHUNKS", 1)
    batched = textloc.evaluate(out, truth, workers=workers, per_image=True, curve=True)
    assert dict(batched) == dict(reference)
    assert batched.per_image.equals(reference.per_image) and batched.curve.equals(reference.curve)


def test_evaluate_uses_given_cluster(out, truth, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 600)
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster, Client(cluster) as client:
        expected = dict(textloc.evaluate(out, truth))
        assert dict(textloc.evaluate(out, truth, client=client)) == expected
        assert any(prefix.startswith("textloc-map") for prefix in cluster.scheduler.task_prefixes)
        assert dict(textloc.evaluate(out, truth, scheduler=cluster.scheduler_address)) == expected
        assert client.status == "running"


def test_map_bounded_resubmits_batches_of_lost_worker():
    def iter_numbers():
        yield from range(10)
        cluster.sync(cluster.workers[0].close, executor_wait=False)
        yield from range(10, 20)

    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster, Client(cluster) as client:
        assert list(map_bounded(client, str, iter_numbers())) == list(map(str, range(20)))
        assert len(client.nthreads()) == 1


def test_word_table_scores_like_result(out, truth, tmp_path):
    pd.read_parquet(out / "words").to_csv(tmp_path / "theirs.csv", sep=";")
    expected = textloc.evaluate(out, truth, "iou").f
    assert textloc.evaluate(tmp_path / "theirs.csv", truth, "iou").f == expected
    assert textloc.evaluate(out / "words", truth, "iou").f == expected
    assert textloc.evaluate(out, out, "end-to-end").f == 1


def test_evaluate_counts_failed_and_missing_but_not_unlabeled_images(tmp_path):
    out = write_partition(
        tmp_path / "out", 0, {"a.jpg": BOX, "broken.jpg": [], "extra.jpg": BOX}, failed={"broken.jpg"}
    )
    truth = write_csv(tmp_path / "truth.csv", *(f"{name}.jpg,10,20,40,30" for name in ("a", "broken", "gone", "lost")))
    metrics = textloc.evaluate(out, truth, per_image=True)
    assert (metrics.f, metrics.images, metrics.failed, metrics.missing, metrics.unlabelled) == (0.25, 4, 1, 2, 1)
    assert metrics.per_image.status.tolist() == ["ok", "error", "missing", "missing"]
    assert "'gone.jpg'" in metrics.notes[0] and "'broken.jpg'" in metrics.notes[1]


def test_label_url_matches_without_leaking_token(tmp_path):
    urls = [f"https://example.org/get?token={token}" for token in ("first", "second")]
    out = write_partition(tmp_path / "out", 0, {sanitize_url(urls[0]): BOX})
    metrics = textloc.evaluate(
        out, write_csv(tmp_path / "t.csv", *(f"{url},10,20,40,30" for url in urls)), per_image=True
    )
    assert metrics.per_image.f.tolist() == [1, 0]
    assert "token=" not in metrics.per_image.to_csv() + metrics.notes[0]


def test_evaluate_restarts_when_job_merges_partitions(tmp_path, monkeypatch):
    def list_then_merge(result):
        partitions = list_partitions(result)
        if len(partitions) == 2:
            write_partition(out, 2, {"a.jpg": BOX, "b.jpg": BOX})
            for path in out.glob("*/part-0000000[01]-*"):
                path.unlink()
        return partitions

    out, list_partitions = write_partition(tmp_path / "out", 0, {"a.jpg": BOX}), Result.list_partitions
    write_partition(out, 1, {"b.jpg": BOX})
    monkeypatch.setattr(Result, "list_partitions", list_then_merge)
    metrics = textloc.evaluate(out, write_csv(tmp_path / "truth.csv", "a.jpg,10,20,40,30", "b.jpg,10,20,40,30"))
    assert (metrics.f, metrics.detections) == (1, 2)


def test_unfinished_result_uses_latest_partition(tmp_path):
    write_partition(tmp_path, 0, {"a.jpg": np.add(BOX, 5), "b.jpg": BOX})
    write_partition(tmp_path, 1, {"a.jpg": BOX})
    (tmp_path / "run.json").write_text(json.dumps({"textloc": "0", "format": FORMAT, "finished": None}))
    metrics = textloc.evaluate(tmp_path, write_csv(tmp_path / "truth.csv", "a.jpg,10,20,40,30", "b.jpg,10,20,40,30"))
    assert (metrics.f, metrics.detections) == (1, 2)
    assert "not finished" in metrics.notes[0]


@pytest.mark.parametrize(
    ("row", "protocol", "message"),
    [
        ("night/1.jpg,1,2,3,4", "iou", r"names like 'night/1.jpg', and the detections like 'set/day/\d+.jpg'"),
        ("", "iou", "lists no image"),
        ("day/1.jpg,0.1,0.2,0.3,0.4", "iou", "give them in pixels"),
        ("day/1.jpg,1,2,3,4", "end-to-end", "no box in .*truth.csv has one"),
        ("day/1.jpg,1,2,3,4", "IoU50", "unknown protocol"),
    ],
)
def test_evaluate_rejects_meaningless_input(out, tmp_path, row, protocol, message):
    with pytest.raises(TextlocError, match=message):
        textloc.evaluate(out, write_csv(tmp_path / "truth.csv", row), protocol)


def run_evaluate_command(*arguments):
    return subprocess.run([sys.executable, "-m", "textloc", "evaluate", *arguments], capture_output=True, text=True)


def test_command_prints_json_and_writes_per_image_metrics(tmp_path):
    out = write_partition(tmp_path / "out", 0, {"=a.jpg": BOX})
    truth = write_csv(tmp_path / "truth.csv", "=a.jpg,10,20,40,30", "b.jpg,10,20,40,30")
    target = tmp_path / "scores.csv"

    completed = run_evaluate_command(out, "--truth", truth, "--protocol", "iou", "--json", "--per-image", target)
    assert json.loads(completed.stdout) == dict(textloc.evaluate(out, truth, "iou"))
    assert "not in the result" in completed.stderr
    assert pd.read_csv(target)[["image", "f"]].to_numpy().tolist() == [["'=a.jpg", 1], ["b.jpg", 0]]
    assert "f 0.5000" in run_evaluate_command(out, "--truth", truth, "--per-image", target).stdout

    before = truth.read_bytes()
    rejected = run_evaluate_command(out, "--truth", truth, "--per-image", truth)
    assert (rejected.returncode, rejected.stdout, rejected.stderr.count("\n")) == (1, "", 1)
    assert truth.read_bytes() == before
