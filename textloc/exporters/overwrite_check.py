"""The check that prevents an export from overwriting a source file."""

import os
from collections.abc import Hashable
from functools import cached_property

from textloc.errors import TextlocError
from textloc.io.storage_path import StoragePath, is_url
from textloc.results import Result


class OverwriteChecker:
    """Protects the manifest or archive of `result`, and the files of its images, failed ones too.

    `suffix` is that of the exported files.
    """

    def __init__(self, result: Result, suffix: str) -> None:
        self._result, self._suffix = result, suffix.casefold()

    def check_target(self, target: StoragePath) -> None:
        if (identity := _get_file_identity(target)) is not None and identity in self._identities:
            raise TextlocError(
                f"{target} is one of the originals, which are never overwritten: choose another output path"
            )

    @cached_property
    def _identities(self) -> set[Hashable]:
        resolver, is_remote = self._result.get_image_resolver(), is_url(self._result.run["root"])
        files = (
            resolver.resolve_file(image)
            for partition in self._result.list_partitions()
            for image in partition.images(["image"])["image"].unique().to_pylist()
            # Resolving a remote name costs a request, and only a local name can be a link to a file of another type.
            if not (is_remote or is_url(image)) or self._suffix in image.casefold()
        )
        source = StoragePath.from_location(self._result.run["source"])
        return {_get_file_identity(source), *map(_get_file_identity, files)}


def _get_file_identity(file: StoragePath) -> Hashable:
    """Return a key that is equal for all paths to a file (links, letter case); None if it does not exist."""
    if file.store:
        return str(file)
    try:
        status = os.stat(file.path)  # noqa: PTH116 (this runs for every file of an export)
    except OSError:
        return None
    return status.st_dev, status.st_ino
