"""Listing each source type, and resolving listed names to their bytes."""

import os
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from job_helpers import write_directory, write_tar, write_zip
from listing_helpers import list_items, list_source, make_named_files, read_contents

from textloc import TextlocError
from textloc.io import byte_buffers
from textloc.io.name_escaping import escape_path, unescape_name
from textloc.io.sources import directory_walker, prefetching
from textloc.io.sources.archives import open_archive
from textloc.io.sources.entries import SkipRecord
from textloc.io.sources.file_types import FileType
from textloc.io.sources.image_resolver import ImageResolver
from textloc.io.sources.listing import Source
from textloc.io.sources.prefetching import Prefetcher
from textloc.io.storage_path import StoragePath, describe_error


def test_unusual_names_round_trip(tmp_path):
    files = make_named_files("a b.jpg", "東京/看板.PNG", "[1]*?.jpeg", "x::y.jpg", "line\nbreak.gif", "back\\slash.bmp")
    non_utf8_files = {os.fsdecode(b"caf\xe9.jpg"): b"latin-1", "caf\\xe9.jpg": b"literal"}
    write_directory(tmp_path / "[photos]", files | non_utf8_files)
    assert read_contents(tmp_path / "[photos]") == files | {"caf\\xe9.jpg": b"latin-1", "caf\\x5cxe9.jpg": b"literal"}


@given(st.lists(st.sampled_from([b"\\", b"x", b"e9", b"5c", b"41", b"\xe9", b"\xc3", b"\xa9", b"/"])))
def test_escape_path_round_trip(fragments):
    path = b"".join(fragments).decode(errors="surrogateescape")
    assert unescape_name(escape_path(path).encode().decode()) == path


def test_listing_skips_hidden_files_cycles_and_output(tmp_path):
    root, external_directory = (
        tmp_path / ".library",
        write_directory(tmp_path / "external_directory", make_named_files("far.jpg")),
    )
    non_images = make_named_files(
        ".a.jpg", "._a.jpg", ".git/a.jpg", "Thumbs.db", "a.xmp", "a.json", "@eaDir/a.jpg", "out/a.jpg"
    )
    write_directory(root, make_named_files("a.jpg", "sub/b.jpg") | non_images)
    pq.write_table(pa.table({"image": ["a.jpg"], "hash": [b"1"]}), root / "metadata.parquet")
    links = {"sub/up": "..", "top": tmp_path, "again": "sub", "self.jpg": "self.jpg", "linked": external_directory}
    for name, target in links.items():
        (root / name).symlink_to(target)
    (external_directory / "round").symlink_to(external_directory)
    assert list(read_contents(root, excluded_directories=[StoragePath.from_location(root / "out")])) == [
        "a.jpg",
        "linked/far.jpg",
        "sub/b.jpg",
    ]


def test_permission_error_affects_only_its_path():
    with tempfile.TemporaryDirectory() as name:
        root = write_directory(Path(name), make_named_files("a.jpg", "private.jpg", "shut/b.jpg"))
        for path, mode in ((root, 0o755), (root / "a.jpg", 0o644), (root / "private.jpg", 0), (root / "shut", 0)):
            path.chmod(mode)
        source, user = Source.from_location(root), os.geteuid()
        os.seteuid(user or 65534)  # root may read anything
        try:
            entries = list(source.list_entries())
            read_public, read_private, _ = Prefetcher().prefetch_entries(entries)
            assert read_public() == b"a.jpg"
            with pytest.raises(PermissionError) as denied:
                read_private()
        finally:
            os.seteuid(user)
    assert describe_error(denied.value) == "permission denied"
    assert (entries[2].name, entries[2].error) == ("shut/", "cannot list the directory: permission denied")


def test_listing_is_lazy(tmp_path, monkeypatch):
    monkeypatch.setattr(directory_walker, "LOCAL_BATCH_SIZE", 2)
    write_directory(tmp_path, make_named_files(*(f"{number}.jpg" for number in range(9))))
    visited_paths = []
    monkeypatch.setattr(directory_walker, "classify_path", lambda path: visited_paths.append(path) or FileType.IMAGE)
    entries = Source.from_location(tmp_path).list_entries()
    assert [next(entries).name] == visited_paths
    assert len(list(entries)) == 8


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("*.jpg", ["a.jpg"]),
        ("**/*.jpg", ["a.jpg", "2020/c.jpg", "2020/may/d.jpg", "2021/e.jpg"]),
        ("202?/*.jpg", ["2020/c.jpg", "2021/e.jpg"]),
        ("2020/*", ["c.jpg", "may/d.jpg"]),
        ("*0", ["2020/c.jpg", "2020/may/d.jpg"]),
        ("2020/may/d.jpg", ["d.jpg"]),
        ("{2020..2021}", ["2020/c.jpg", "2020/may/d.jpg", "2021/e.jpg"]),
        ("**/[abc].{png,jpg}", ["a.jpg", "b.png", "2020/c.jpg"]),
        ("{b.png,2021/e.jpg}", ["b.png", "2021/e.jpg"]),
    ],
)
def test_globs_and_single_files(tmp_path, pattern, names):
    write_directory(tmp_path, make_named_files("a.jpg", "b.png", "2020/c.jpg", "2020/may/d.jpg", "2021/e.jpg"))
    assert list(read_contents(tmp_path / pattern)) == names


@pytest.mark.parametrize("name", ["s.tar", "s.TAR.GZ", "s.tar.bz2", "s.tar.xz", "s.zip"])
def test_archive_members_are_listed_in_order(tmp_path, name):
    long = "deep/" * 40 + "é.png"
    files = make_named_files("./b.jpg", "b.json", "__MACOSX/._b.jpg", "a.jpg", long)
    mode = {"GZ": "w:gz", "bz2": "w:bz2", "xz": "w:xz"}.get(name.split(".")[-1], "w")
    path = write_zip(tmp_path / name, files) if name.endswith("zip") else write_tar(tmp_path / name, files, mode)
    expected = [(f"{name}/b.jpg", b"./b.jpg"), (f"{name}/a.jpg", b"a.jpg"), (f"{name}/{long}", long.encode())]
    assert list(read_contents(path).items()) == list(read_contents(tmp_path).items()) == expected
    with closing(open_archive(StoragePath.from_location(path))) as archive:
        members = list(archive.list_members())
        indices = [index for index, member in enumerate(members) if not isinstance(member, SkipRecord)]
        assert len(indices) == 3
        assert all(list(archive.list_members(members[index].position)) == members[index:] for index in indices)


def test_undated_member_inherits_archive_date(tmp_path):
    (entry,) = Source.from_location(write_tar(tmp_path / "s.tar", make_named_files("a.jpg"), mtime=0)).list_entries()
    with closing(open_archive(entry.file)) as archive:
        assert next(archive.list_members()).to_entry(entry).modified == entry.modified


def test_parquet_with_image_bytes(tmp_path):
    data = [b"%d" % row for row in range(50)]
    cells = [{"bytes": cell, "path": "dir/same.jpg" if row % 2 else None} for row, cell in enumerate(data)]
    pq.write_table(pa.table({"label": range(50), "photo": cells}), tmp_path / "hub.parquet", row_group_size=20)
    pq.write_table(pa.table({"hash": [b"x"] * 50, "jpeg": data}), tmp_path / "plain.parquet")

    assert read_contents(tmp_path / "plain.parquet") == {f"plain.parquet/{row}": data[row] for row in range(50)}
    names = [f"hub.parquet/{row}{'/same.jpg' * (row % 2)}" for row in range(50)]
    assert read_contents(tmp_path / "hub.parquet") == dict(zip(names, data, strict=True))
    with closing(open_archive(StoragePath.from_location(tmp_path / "hub.parquet"))) as archive:
        rows = [45, 3, 3, 19, 20, 2, 49]
        assert [archive.read_member(archive.find_position(str(row))) for row in rows] == [data[row] for row in rows]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", "a.jpg\nsub/b c.jpg"),
        ("list.TXT", '\ufeffHoliday photos\r\n\r\n a.jpg \r\n# the next one is better\r\n"sub/b c.jpg"\r\n\r\n'),
        ("list.csv", "id,image\n1,a.jpg\n2,sub/b c.jpg\n"),
        ("list.csv", "\ufeffExport of May;\r\n;\r\nID;File Name\r\n1;a.jpg\r\n;\r\n2;sub/b c.jpg\r\n"),
        ("list.csv", "a.jpg\nsub/b c.jpg\n"),
        ("list.csv", "Picture\na.jpg\nsub/b c.jpg\n"),
        ("list.tsv", "PATH\tnote\na.jpg\t\nsub/b c.jpg\tgood\n"),
    ],
)
def test_manifest_format_variants(tmp_path, name, text):
    files = make_named_files("a.jpg", "sub/b c.jpg")
    write_directory(tmp_path, files | make_named_files("unlisted.jpg") | {name: text.encode()})
    assert read_contents(tmp_path / name) == files


def test_manifest_entries_are_named_as_written(tmp_path):
    write_directory(tmp_path, make_named_files("sub/a.jpg", "sub/c.jpg", "no-suffix"))
    write_tar(tmp_path / "s.tar", make_named_files("b.jpg"))
    paths = ["sub\\a.jpg", str(tmp_path / "sub/c.jpg"), "./no-suffix", "s.tar"]
    pq.write_table(pa.table({"url": [*paths, None]}), tmp_path / "list.parquet")
    assert list(read_contents(tmp_path / "list.parquet")) == [*paths[:3], "s.tar/b.jpg"]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("list.csv", b"id,title\n1,cat\n", "needs a column named image"),
        ("list.csv", b"a.jpg,b.jpg\nc.jpg,d.jpg\n", "needs a column named image"),
        ("list.csv", b'image,note\na.jpg,"open\nb.jpg,5 inch"\n', "line 2: a quoted cell extends to line 3"),
        ("list.tsv", b'image\tnote\n001\t"open\n\n002\tinch"\n', "line 2: a quoted cell extends to line 4"),
        ("list.txt", "a.jpg".encode("utf-16"), "not UTF-8"),
        ("list.parquet", b"a.jpg", "not a readable Parquet file"),
    ],
)
def test_invalid_manifest_error_names_cause(tmp_path, name, data, cause):
    with pytest.raises(TextlocError, match=cause):
        read_contents(write_directory(tmp_path, {name: data}) / name)


def test_braces_report_missing_shard(tmp_path):
    for name in ("00008.tar", "00010.tar", "00011.tar", "{1,2}.tar"):
        write_tar(tmp_path / name, make_named_files("a.jpg"))
    entries, _ = list_source(Source.from_location(tmp_path / "{00008..00010}.tar"))
    expected = [("00008.tar/a.jpg", None), ("00009.tar", "no such file"), ("00010.tar/a.jpg", None)]
    assert [(entry.name, entry.error) for entry in entries] == expected
    assert list(read_contents(tmp_path / "{1,2}.tar")) == ["{1,2}.tar/a.jpg"]
    with pytest.raises(TextlocError, match="does not exist"):
        Source.from_location(tmp_path / "{1..2}.tar")


def test_every_file_is_listed_or_skipped(tmp_path):
    write_directory(tmp_path, make_named_files("a.jpg", "b.PDF", "c.MP4", "a.xmp", "LICENSE", ".a.jpg", ".git/x"))
    write_zip(tmp_path / "s.zip", make_named_files("f.jpg", "g.mp4", "inner.rar", "__MACOSX/._f.jpg", "directory/"))
    pq.write_table(pa.table({"id": [1]}), table := tmp_path / "metadata.parquet")
    (tmp_path / "loop").symlink_to(".")
    entries, records = list_items(Source.from_location(tmp_path))
    assert [entry.name for entry in entries] == ["a.jpg", "b.PDF", "s.zip/f.jpg"]
    assert records == [
        (".a.jpg", "hidden", 6),
        (".git/", "hidden directories", None),
        ("LICENSE", "of another type", 7),
        ("a.xmp", ".xmp", 5),
        ("c.MP4", ".mp4 video (see --video)", 5),
        ("loop/", "links to what is listed anyway", None),
        ("metadata.parquet", ".parquet without images", table.stat().st_size),
        ("s.zip/g.mp4", ".mp4 video (see --video)", 5),
        ("s.zip/inner.rar", ".rar", 9),
        ("s.zip/__MACOSX/._f.jpg", "hidden", 16),
    ]


@pytest.mark.parametrize("location", [".", "list.txt", "a.mp4", "clip", "s.zip"])
def test_videos_are_listed_only_on_request(tmp_path, location):
    videos = {"a.mp4": b"video", "clip": b"\0\0\0\x18ftypisom"}
    write_zip(write_directory(tmp_path, videos | {"list.txt": b"a.mp4"}) / "s.zip", videos)
    entries, records = list_items(Source.from_location(tmp_path / location))
    skipped_videos = [record.path for record in records if "--video" in record.reason]
    assert not entries and skipped_videos
    assert list(read_contents(tmp_path / location, video=True)) == skipped_videos


def test_local_video_stays_on_disk_and_has_no_size_limit(tmp_path):
    with (tmp_path / "a.mov").open("wb") as file:
        file.write(b"\0\0\0\x14ftypqt  ")
        file.truncate(byte_buffers.MAX_BYTES + 1)
    content = ImageResolver(StoragePath.from_location(tmp_path)).read_image("a.mov")
    assert isinstance(content, byte_buffers.DiskBytes) and len(content) > byte_buffers.MAX_BYTES


def test_stamp_changes_when_size_and_mtime_do_not(tmp_path):
    write_directory(tmp_path, {"1.jpg": b"a", "2.jpg": b"b"})
    for name in ("1.jpg", "2.jpg"):
        os.utime(tmp_path / name, (0, 0))
    before, repeated = (next(Source.from_location(tmp_path).list_entries()) for _ in range(2))
    (tmp_path / "2.jpg").replace(tmp_path / "1.jpg")
    (after,) = Source.from_location(tmp_path).list_entries()
    assert before == repeated != after and before._replace(stamp=after.stamp) == after


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("list.txt", "sub\na.jpg\n", ["sub: not a regular file", "a.jpg"]),
        ("list.txt", "missing\n\na.jpg\n# key=secret\n", ["a.jpg", "list.txt, line 1", "list.txt, line 4"]),
        (
            "list.csv",
            "Title\nimage,id\n,1\na.jpg,2\n./a.jpg,3",
            ["a.jpg", "list.csv, line 1", "list.csv, line 3", "./a.jpg"],
        ),
        ("list.tsv", 'image\tnote\na.jpg\t"open\nb.jpg\tnone\nc.jpg\t5 inch"\n', ["a.jpg", "b.jpg", "c.jpg"]),
        (
            "list.tsv",
            'image\tnote\na.jpg\t"Hi" she said\nb.jpg\t"two\nlines"\nc.jpg\t"end',
            ["a.jpg", "b.jpg", "c.jpg"],
        ),
        ("list.tsv", "path\tnote\na.jpg\t\nb.jpg\tstock, image, free\nc.jpg\t\n", ["a.jpg", "b.jpg", "c.jpg"]),
        ("list.csv", 'image,note\na.jpg,"Hello,\nworld, again"\nb.jpg,\n', ["a.jpg", "b.jpg"]),
    ],
)
def test_every_manifest_row_is_listed_or_skipped(tmp_path, name, text, expected):
    write_directory(tmp_path, make_named_files("a.jpg", "b.jpg", "c.jpg", "sub/d.jpg") | {name: text.encode()})
    entries, records = list_items(Source.from_location(tmp_path / name))
    names = [f"{entry.name}: {entry.error}" if entry.error else entry.name for entry in entries]
    assert names + [record.path for record in records] == expected


def test_resolve_file_follows_the_rules_of_the_listing(tmp_path):
    write_zip(write_directory(tmp_path, make_named_files("scans/a.pdf")) / "s.zip", make_named_files("b.pdf"))
    pq.write_table(pa.table({"image": [{"bytes": None, "path": "scans/a.pdf"}]}), tmp_path / "s.parquet")
    resolver = ImageResolver(root := StoragePath.from_location(tmp_path))
    names = ["scans\\a.pdf", f"file://{tmp_path}/scans/a.pdf", "scans/a.pdf/x.jpg", "s.parquet/0/a.pdf"]
    assert set(map(resolver.resolve_file, names)) == {root / "scans/a.pdf"}
    assert [resolver.resolve_file(name) for name in ("s.zip/b.pdf", "c.pdf")] == [root / "s.zip", root / "c.pdf"]


def test_manifest_deduplicates_equivalent_paths(tmp_path):
    lines = f"./a.jpg\na.jpg\nsub/../a.jpg\n{tmp_path}//a.jpg\nsub/b.jpg\nsub\\b.jpg"
    write_directory(tmp_path, make_named_files("a.jpg", "sub/b.jpg") | {"list.txt": lines.encode()})
    entries, skipped_counts = list_source(Source.from_location(tmp_path / "list.txt"))
    assert ([entry.name for entry in entries], skipped_counts) == (["./a.jpg", "sub/b.jpg"], {"listed twice": 4})


def test_unmounted_paths_are_not_reported_deleted(tmp_path):
    write_directory(tmp_path, make_named_files("sub/a.jpg"))
    (tmp_path / "mount").mkdir()
    write_directory(tmp_path, {"card/.keep": b""})
    for name in ("link", "link.jpg"):
        (tmp_path / name).symlink_to("away")
    directory = Source.from_location(tmp_path)
    (link, photo), _ = list_items(directory)
    assert sorted(directory.unreachable_names) == ["card", "link", "mount"]
    paths = [
        tmp_path / name for name in ("sub/gone.jpg", "mount/a.jpg", "card/a.jpg", "mount/deep/a.jpg", "link/a.jpg")
    ]
    deleted_entry, *unreachable_entries = Source.from_location(paths).list_entries()
    assert deleted_entry.error == "no such file"
    assert all(entry.error not in (None, deleted_entry.error) for entry in (link, *unreachable_entries))
    (tmp_path / "sub/a.jpg").unlink()
    with pytest.raises(TextlocError, match="directory is missing or empty"):
        next(Prefetcher().prefetch_entries([photo]))()


def test_zip_name_encodings(tmp_path):
    with zipfile.ZipFile(tmp_path / "s.zip", "w") as archive:
        archive.writestr("cafXX.jpg", b"1")
        archive.writestr("mYll.jpg", b"2")
    data = (tmp_path / "s.zip").read_bytes().replace(b"cafXX", "café".encode()).replace(b"mYll", b"m\x81ll")
    assert read_contents(write_directory(tmp_path, {"s.zip": data})) == {"s.zip/café.jpg": b"1", "s.zip/müll.jpg": b"2"}


@pytest.mark.parametrize("storage", ["directory", "s.tar", "s.zip", "memory://books"])
def test_large_pdf_is_disk_backed_and_cached(tmp_path, monkeypatch, storage):
    for module in (byte_buffers, prefetching):
        monkeypatch.setattr(module, "LARGE_BYTES", 100)
    book, location = b"%PDF-1.4" + bytes(200), storage if "://" in storage else tmp_path / storage
    if "://" in storage:
        (StoragePath.from_location(storage) / "book.pdf").write_bytes(book)
    else:
        {"directory": write_directory, "s.tar": write_tar, "s.zip": write_zip}[storage](location, {"book.pdf": book})
    entries, prefetcher = list_source(Source.from_location(location))[0], Prefetcher()
    first, again = (next(prefetcher.prefetch_entries(entries))() for _ in range(2))
    assert isinstance(first, byte_buffers.DiskBytes) and first is again and first[:] == book


def test_resolver_is_thread_safe_and_detects_changed_archive(tmp_path):
    files = make_named_files(*(f"{number}.jpg" for number in range(40)))
    write_tar(tmp_path / "s.tar", files | {"./7.jpg": b"again"})
    resolver = ImageResolver(StoragePath.from_location(tmp_path))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(resolver.read_image, (f"s.tar/{name}" for name in files))) == list(files.values())
    assert resolver.read_image(f"s.tar/7.jpg#{40 * 1024}") == b"again"
    write_tar(tmp_path / "s.tar", {"9.jpg": b"new"})
    assert resolver.read_image("s.tar/9.jpg") == b"new"
    assert resolver.resolve_name("s.tar/8.jpg").error == "no such file"


def test_remote_path_formats_as_url():
    assert str(StoragePath.from_location("memory://result") / "words") == "memory:///result/words"
