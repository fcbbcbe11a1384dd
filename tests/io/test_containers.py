"""Nested archives, documents, PDF attachments, hard links, and files without an extension."""

import io
import resource
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing

import pikepdf
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from job_helpers import encode_image, read_errors, read_texts, run_job_in_process, write_directory
from listing_helpers import list_items, make_named_files, read_contents
from PIL import Image

from textloc import TextlocError
from textloc.io.sources import archives
from textloc.io.sources.archive_base import ArchiveMember
from textloc.io.sources.archives import Archive, open_archive
from textloc.io.sources.embedded import ANIMATION_FRAMES, list_embedded
from textloc.io.sources.listing import Source
from textloc.io.storage_path import StoragePath
from textloc.results import Result

IMAGE = encode_image(1)


def encode_zip(files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def encode_tar(files, mode="w"):
    """A value of `files` that is a string is the target of a hard link."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as tar:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname, data = tarfile.LNKTYPE, data, b""
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def encode_pdf(attachments, annotations=()):
    pdf = pikepdf.new()
    page = pdf.add_blank_page(page_size=(20, 20))
    page.Contents = pdf.make_stream(b"0 0 20 20 re f")  # the fake pipeline finds no words in a black page
    for name, data in attachments.items():
        pdf.attachments[name] = pikepdf.AttachedFileSpec(pdf, data, filename=name)
    page.Annots = [
        pikepdf.Dictionary(
            Subtype=pikepdf.Name.FileAttachment, FS=pikepdf.AttachedFileSpec(pdf, data, filename=name).obj
        )
        for name, data in annotations
    ]
    pdf.save(buffer := io.BytesIO(), object_stream_mode=pikepdf.ObjectStreamMode.generate)
    return buffer.getvalue()


ENCODERS = {
    ".zip": encode_zip,
    ".cbz": lambda files: encode_zip(files, zipfile.ZIP_STORED),
    ".tar": encode_tar,
    ".tgz": lambda files: encode_tar(files, "w:gz"),
    "": encode_zip,
}
TREES = st.recursive(
    st.sampled_from([".jpg", ".txt"]),
    lambda children: st.tuples(st.sampled_from(list(ENCODERS)), st.lists(children, min_size=1, max_size=3)),
    max_leaves=8,
)


def encode_tree(tree, prefix, expected):
    """Return (suffix, content) of a file or archive, and add the content of each leaf to `expected` by name."""
    if isinstance(tree, str):
        expected[prefix + tree] = prefix.encode()
        return tree, prefix.encode()
    suffix, children = tree
    files = (encode_tree(child, f"{prefix}{suffix}/{index}", expected) for index, child in enumerate(children))
    return suffix, ENCODERS[suffix]({f"{index}{name}": data for index, (name, data) in enumerate(files)})


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(list(ENCODERS)), st.lists(TREES, min_size=1, max_size=3))
def test_nested_archives_list_read_and_resume(tmp_path_factory, suffix, children):
    _, data = encode_tree((suffix, children), "a", expected := {})
    directory = write_directory(tmp_path_factory.mktemp("nested"), {f"a{suffix}": data})
    assert read_contents(directory) == {name: data for name, data in expected.items() if name.endswith(".jpg")}
    _, records = list_items(Source.from_location(directory))
    assert [record.path for record in records] == [name for name in expected if name.endswith(".txt")]
    assert_resumable(directory / f"a{suffix}")


def assert_resumable(path):
    with closing(open_archive(StoragePath.from_location(path))) as archive:
        items = list(archive.list_members())
        for index, item in enumerate(items):
            if isinstance(item, ArchiveMember):
                assert list(archive.list_members(item.position)) == items[index:]


@pytest.mark.parametrize(
    ("name", "marker"), [("a.docx", "[Content_Types].xml"), ("a.ODP", "mimetype"), ("a.epub", "mimetype")]
)
def test_document_images_are_read_and_text_is_skipped(tmp_path, name, marker):
    parts = make_named_files(marker, "_rels/.rels", "text.xhtml", "media/1.png", "media/2.emf")
    write_directory(
        tmp_path, {name: (data := encode_zip(parts)), f"~${name}": b"lock", "z.zip": encode_zip({name: data})}
    )
    assert list(read_contents(tmp_path)) == [f"{name}/media/1.png", f"z.zip/{name}/media/1.png"]
    _, records = list_items(Source.from_location(tmp_path))
    expected = [(name, archives.DOCUMENT_TEXT, len(data)), (f"{name}/media/2.emf", ".emf", 11)]
    assert records == [*expected, *((f"z.zip/{path}", *rest) for path, *rest in expected), (f"~${name}", "hidden", 4)]


@pytest.mark.parametrize("storage", ["directory", "no suffix", "zip", "parquet", "url", "signed url"])
def test_pdf_attachments_resolve_to_their_bytes(tmp_path, server, storage):
    inner_pdf = encode_pdf({"c.png": b"c"})
    attachments = {"a.png": b"a" * 999, "b.pdf": inner_pdf, "d.zip": encode_zip({"e.jpg": b"e"}), "f.txt": b"f"}
    pdf = encode_pdf(attachments, annotations=[("a.png", b"second")])
    location = tmp_path
    if storage == "parquet":
        pq.write_table(pa.table({"image": [pdf]}), tmp_path / "s.parquet")
    elif "url" in storage:
        server.files[target := "/papers/17" + "?key=secret" * (storage != "url")] = pdf
        location = write_directory(tmp_path, {"list.txt": (server.url + target).encode()}) / "list.txt"
    else:
        files = {"directory": {"p.pdf": pdf}, "no suffix": {"p": pdf}, "zip": {"s.zip": encode_zip({"p.pdf": pdf})}}
        write_directory(tmp_path, files[storage])
    contents = read_contents(location)
    assert {name.removeprefix(next(iter(contents))): data for name, data in contents.items()} == {
        "": pdf,
        "/a.png": b"a" * 999,
        "/b.pdf": inner_pdf,
        "/b.pdf/c.png": b"c",
        "/d.zip/e.jpg": b"e",
        "/a.png#4": b"second",
    }


@pytest.mark.parametrize("storage", ["directory", "s.tgz", "memory"])
def test_files_without_extension_are_classified_by_signature(tmp_path, storage):
    files = {
        "IMG_1": IMAGE,
        "scan.001": IMAGE,
        "README": b"text",
        "empty": b"",
        "backup": encode_tar({"a": IMAGE}, "w:gz"),
    }
    location, prefix = (f"memory://{tmp_path.name}" if storage == "memory" else tmp_path), "s.tgz/" * ("." in storage)
    for name, data in ({"s.tgz": encode_tar(files, "w:gz")} if prefix else files).items():
        (StoragePath.from_location(location) / name).write_bytes(data)
    assert read_contents(location) == {prefix + name: IMAGE for name in ("IMG_1", "scan.001", "backup/a")}


@pytest.mark.parametrize("suffix", ["gif", "webp", "png"])
def test_animation_frames_are_skipped_without_video(tmp_path, suffix):
    first, second = (Image.new("RGB", (8, 8), color) for color in ("red", "blue"))
    first.save(tmp_path / f"animated.{suffix}", save_all=True, append_images=[second])
    first.save(tmp_path / f"still.{suffix}")
    animated, still = ((entry, entry.file.read_bytes()) for entry in Source.from_location(tmp_path).list_entries())
    assert list_embedded(*animated, video=False) == [(f"animated.{suffix}", ANIMATION_FRAMES, len(animated[1]))]
    assert list_embedded(*animated, video=True) == list_embedded(*still, video=False) == []


def test_corrupt_nested_archive_is_a_separate_error(tmp_path):
    truncated = encode_tar({"a.jpg": b"a", "b.jpg": b"b"})[:1100]
    write_directory(tmp_path, {"s.zip": encode_zip({"cut.tar": truncated, "bad.zip": b"x", "c.jpg": b"c"})})
    entries, _ = list_items(Source.from_location(tmp_path))
    expected = [("cut.tar/a.jpg", False), ("cut.tar", True), ("bad.zip", True), ("c.jpg", False)]
    assert [(entry.name.removeprefix("s.zip/"), bool(entry.error)) for entry in entries] == expected
    assert_resumable(tmp_path / "s.zip")


def test_nested_shard_keeps_its_sidecar_values(tmp_path):
    shard = encode_tar({"a.jpg": b"a", "a.json": b'{"id": 2}'})
    write_directory(tmp_path, {"s.tar": encode_tar({"b.jpg": b"b", "in.tar": shard, "b.json": b'{"id": 1}'})})
    entries, _ = list_items(Source.from_location(tmp_path, ["id"]))
    assert [entry.passthrough_values for entry in entries] == [(1,), (2,)]


def test_nesting_depth_is_limited(tmp_path):
    data = b""
    for _ in range(archives.MAX_NESTING_DEPTH + 1):
        data = encode_zip({"a.jpg": b"a", "z.zip": data})
    entries, (record,) = list_items(Source.from_location(write_directory(tmp_path, {"z.zip": data})))
    assert len(entries) == archives.MAX_NESTING_DEPTH and record.reason == archives.TOO_DEEP


@pytest.mark.skipif(sys.platform != "linux", reason="the resource limits are those of Linux")
@pytest.mark.parametrize("leaf_size", [1, 4 << 20])
def test_decompression_bomb_is_skipped_within_resource_limits(tmp_path, leaf_size):
    data = encode_zip({f"{index}.jpg": bytes(leaf_size) for index in range(8)})
    for _ in range(7):
        data = encode_zip({f"{index}.zip": data for index in range(8)})
    write_directory(tmp_path, {"s.zip": encode_zip({"bomb.zip": data, "a.jpg": b"a"})})

    def limit_resources():
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))

    script = """
        import sys
        from textloc.io.sources.archives import StoragePath, open_archive
        print([item[:2] for item in open_archive(StoragePath.from_location(sys.argv[1])).list_members()])
    """
    command = [sys.executable, "-c", script, tmp_path / "s.zip"]
    output = subprocess.check_output(command, text=True, preexec_fn=limit_resources)
    assert output.strip() == str([("bomb.zip", archives.TOO_LARGE), ("a.jpg", 1)])


class CountingStream(io.BytesIO):
    bytes_read = 0

    def read(self, size=-1):
        self.bytes_read += len(data := super().read(size))
        return data


@pytest.mark.parametrize("name", ["links.tar", "links.tgz", "nested.zip"])
def test_reading_all_members_takes_a_bounded_number_of_passes(name):
    files = {f"{index}.jpg": str(index).encode() * 500 for index in range(300)}
    if name == "nested.zip":
        data, expected = encode_zip({"inner.zip": encode_zip(files)}), list(files.values())
    else:
        links = {f"link/{path}": path for path in reversed(files)}
        data, expected = ENCODERS[name[-4:]](files | links), [*files.values(), *reversed(files.values())]
    archive = Archive(stream := CountingStream(data), name, StoragePath.from_location("."))
    assert [archive.read_member(member.position) for member in list(archive.list_members())] == expected
    assert stream.bytes_read < 8 * len(data)


def test_job_reads_a_mixed_dump_and_follows_it_when_it_moves(tmp_path):
    image = [encode_image(index) for index in range(5)]
    portfolio = encode_pdf({"d.png": image[3], "notes.txt": b"text"})
    files = {
        "a.zip": encode_zip({"b.zip": encode_zip({"c.png": image[0]}), "p.pdf": portfolio, "bad.zip": b"x"}),
        "r.docx": encode_zip({"[Content_Types].xml": b"", "word/media/1.png": image[1]}),
        "IMG_2": image[2],
        "backup": encode_tar({"e.png": image[4], "f.png": "e.png"}),
    }
    source, output_directory = write_directory(tmp_path / "dump", files), tmp_path / "out"
    expected = {"a.zip/b.zip/c.png": 0, "r.docx/word/media/1.png": 1, "IMG_2": 2, "a.zip/p.pdf/d.png": 3}
    expected |= {"backup/e.png": 4, "backup/f.png": 4}

    def check_result():
        result, texts = Result(output_directory), read_texts(output_directory)
        assert texts.keys() - expected.keys() == {"a.zip/p.pdf", "a.zip/bad.zip"}
        assert all(texts[name] == [f"w{index}"] * 2 for name, index in expected.items())
        assert all(result.read_image(name) == image[index] for name, index in expected.items())
        assert list(read_errors(output_directory)) == ["a.zip/bad.zip"]
        assert sorted(result.skipped()["path"].to_pylist()) == ["a.zip/p.pdf/notes.txt", "r.docx"]

    for _ in range(2):
        run_job_in_process(source, output_directory)
        check_result()
    source = source.rename(tmp_path / "moved")
    with pytest.raises(TextlocError, match="textloc annotate NEW_SOURCE -o OUT"):
        Result(output_directory).read_image("a.zip/b.zip/c.png")
    assert run_job_in_process(source, output_directory).annotated == 0
    check_result()
