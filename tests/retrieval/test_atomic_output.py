import errno

import pytest

from textloc.io.storage_path import StoragePath
from textloc.retrieval.atomic_output import open_atomic_directory, open_atomic_file


def read_files(directory):
    return {
        path.removeprefix(f"{directory.path}/"): directory.fs.cat_file(path)
        for path in directory.fs.find(directory.path)
    }


@pytest.fixture(params=["{}/[1]", "memory://{}"])
def directory(request, tmp_path):
    return StoragePath.from_location(request.param.format(tmp_path))


def write_pages(target, content, fail=False):
    with open_atomic_directory(target) as draft:
        (draft / "book").make_directory()
        (draft / "book/1.txt").write_bytes(content)
        if fail:
            raise OSError(errno.ENOSPC, "No space left on device")


def test_directory_write_is_atomic_and_keeps_other_files(directory):
    with pytest.raises(OSError, match="No space"):
        write_pages(directory / "pages", b"half", fail=True)
    assert read_files(directory) == {}

    write_pages(directory / "pages", b"first")
    (directory / "pages/own.txt").write_bytes(b"own")
    with pytest.raises(OSError, match="No space"):
        write_pages(directory / "pages", b"half", fail=True)
    assert read_files(directory) == {"pages/book/1.txt": b"first", "pages/own.txt": b"own"}

    write_pages(directory / "pages", b"second")
    assert read_files(directory) == {"pages/book/1.txt": b"second", "pages/own.txt": b"own"}


def test_file_write_is_atomic(directory):
    with open_atomic_file(directory / "a.csv") as stream:
        stream.write(b"first")
    with pytest.raises(OSError, match="No space"), open_atomic_file(directory / "a.csv") as stream:
        stream.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert read_files(directory) == {"a.csv": b"first"}
