"""Runs the code blocks of docs/guides/pipelines.md."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import LocalCluster
from PIL import Image
from synthetic_images import render_text_image

import textloc

GUIDE = (Path(__file__).parents[2] / "docs/guides/pipelines.md").read_text("utf-8")
EXAMPLES = dict(re.findall(r"^## ([^\n]+)\n[^#]*?```python\n(.*?)```", GUIDE, re.DOTALL | re.MULTILINE))
SIGN = render_text_image("Fresh Bread", size=(400, 120), origin=(40, 25))
BLANK = render_text_image("", size=(64, 48))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Has `images`, a data set whose first file has no text, and `photos`."""
    monkeypatch.chdir(tmp_path)
    for name in "images", "photos":
        Path(name).mkdir()
    for index, contents in enumerate([[BLANK.to_bytes()] * 2, [SIGN.to_bytes(), b"damaged"], [BLANK.to_bytes()]]):
        rows = [{"key": f"{index}{row}", "image": {"bytes": data, "path": "x"}} for row, data in enumerate(contents)]
        pq.write_table(pa.Table.from_pylist(rows), f"images/{index}.parquet")
    SIGN.image.save("photos/form.jpg")
    SIGN.image.crop(SIGN.boxes[1].tolist()).save("crop.png")


def run_example(heading, old="", new=""):
    exec(EXAMPLES[heading].replace(old, new), namespace := {"textloc": textloc})
    return namespace


def test_every_example_is_short_and_tested():
    assert len(EXAMPLES) == GUIDE.count("```python") == 5
    assert all(example.count("\n") < 10 for example in EXAMPLES.values())


def test_dask_example():
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, protocol="tcp", **addresses) as cluster:
        run_example("Filter a Parquet data set on Dask", "tcp://scheduler:8786", cluster.scheduler_address)
    assert pq.read_table("filtered").sort_by("key").equals(pq.read_table("images").take([0, 1, 4]))


def test_datasets_example(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    config = pytest.importorskip("datasets.config")
    monkeypatch.setattr(config, "HF_DATASETS_CACHE", tmp_path / "cache")
    dataset = run_example("Hugging Face Datasets", "batched=True", "batched=True, batch_size=2")["dataset"]
    assert list(dataset["text"]) == ["", "", "Fresh Bread", None, ""]
    assert [word["text"] for word in dataset[2]["words"]] == ["Fresh", "Bread"]


def test_pytorch_example():
    pytest.importorskip("torch")
    assert run_example("PyTorch", "num_workers=2", "num_workers=1")["texts"] == ["Fresh Bread"]


def test_recognition_example():
    namespace = run_example("Recognize given regions")
    assert (namespace["crop_text"], namespace["fields"].text.tolist()) == ("Bread", ["Fresh", "Bread"])


def test_masking_example():
    run_example("Hide the text")
    assert np.asarray(Image.open("masked.png")).min() > 200
