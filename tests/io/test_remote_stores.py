"""fsspec chains, and the Hugging Face Hub on a loopback mock."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from job_helpers import write_zip
from listing_helpers import make_named_files, read_contents

from textloc.io.sources.image_resolver import ImageResolver
from textloc.io.sources.listing import Source
from textloc.io.storage_path import StoragePath


@pytest.mark.parametrize(
    "template",
    ["filecache::memory://{name}", "simplecache::memory://{name}/", "zip://::file://{zip}", "zip://top::file://{zip}"],
)
def test_chained_url_is_listed_and_recorded(tmp_path, template):
    files = make_named_files("a.jpg", "sub/b.jpg")
    for name, data in files.items():
        (StoragePath.from_location(f"memory://{tmp_path.name}") / name).write_bytes(data)
    path = write_zip(tmp_path / "s.zip", {"top/" * ("top" in template) + name: data for name, data in files.items()})
    location = template.format(name=tmp_path.name, zip=path)
    assert read_contents(location) == files
    recorded_root = str(Source.from_location(location).root)
    assert ImageResolver(StoragePath.from_location(recorded_root)).read_image("sub/b.jpg") == b"sub/b.jpg"


class MockHub(dict):
    """The routes of a data set repository `me/set` with one Parquet file, for `MockHttpServer.files`."""

    def __init__(self, content):
        self.content = content
        self.info = {"type": "file", "path": "train.parquet", "size": len(content), "oid": "abc"}

    def get(self, target):
        path = target.partition("?")[0]
        if path == "/datasets/me/set/resolve/main/train.parquet":
            return self.content
        if "/paths-info/" in path:
            return self.reply_with_paths
        if path.removesuffix("/").endswith("/tree/main"):
            return json.dumps([self.info]).encode()
        return (
            b'{"id": "me/set", "sha": "0"}' if path.removesuffix("/revision/main") == "/api/datasets/me/set" else None
        )

    def reply_with_paths(self, request):
        paths = parse_qs(request.body.decode()).get("paths", [])
        request.send_reply(200, json.dumps([self.info] * (self.info["path"] in paths)).encode())


def test_hugging_face_data_set_is_read(tmp_path, server, monkeypatch):
    pytest.importorskip("huggingface_hub")
    pq.write_table(pa.table({"image": [b"a", b"b"]}), tmp_path / "train.parquet")
    server.files, server.has_ranges = MockHub((tmp_path / "train.parquet").read_bytes()), True
    for name in [name for name in os.environ if name.startswith("HF_")]:
        monkeypatch.delenv(name)
    for name, value in {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}.items():
        monkeypatch.setenv(name, value)
    # huggingface_hub reads its endpoint when it is imported.
    script = """
        from listing_helpers import Source, read_contents
        for suffix in ("/train.parquet", "", "/*.parquet"):
            source = Source.from_location(location := f"hf://datasets/me/set{suffix}")
            print(read_contents(location), source.root, next(source.list_entries()).stamp)
    """
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[1], text=True)
    expected = "{'train.parquet/0': b'a', 'train.parquet/1': b'b'} hf://datasets/me/set etag:abc"
    assert output.splitlines() == [expected] * 3
