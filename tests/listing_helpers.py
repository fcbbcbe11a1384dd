"""List and read a source as a job does, without running one."""

import os
from collections import Counter
from contextlib import closing

from textloc.io.sources.archives import open_archive
from textloc.io.sources.embedded import list_embedded
from textloc.io.sources.entries import SkipRecord, SourceEntry
from textloc.io.sources.image_resolver import ImageResolver
from textloc.io.sources.listing import Source
from textloc.io.sources.prefetching import Prefetcher


def make_named_files(*names):
    """Return files whose content is their name."""
    return {name: os.fsencode(name) for name in names}


def list_items(source, excluded_directories=()):
    """Return the entries of all images, archive members included, and the skip records."""
    items = []
    for item in source.list_entries(excluded_directories):
        if isinstance(item, SkipRecord) or not item.is_archive:
            items.append(item)
            continue
        with closing(open_archive(item.file, selection=source.selection)) as archive:
            for member in archive.list_members():
                items.append(member.qualify_path(item) if isinstance(member, SkipRecord) else member.to_entry(item))
    return [[item for item in items if isinstance(item, item_type)] for item_type in (SourceEntry, SkipRecord)]


def list_source(source, excluded_directories=()):
    """Return the entries of all images, and the count of skip records by reason."""
    entries, records = list_items(source, excluded_directories)
    return entries, Counter(record.reason for record in records)


def read_contents(location, excluded_directories=(), **options):
    """Return the content of each image by name, and assert that the resolver returns the same bytes."""
    source = Source.from_location(location, **options)
    entries, _ = list_source(source, excluded_directories)
    contents, prefetcher = {}, Prefetcher(selection=source.selection)
    while entries:
        batch, entries = entries, []
        for entry, read in zip(batch, prefetcher.prefetch_entries(batch), strict=True):
            assert entry.name not in contents
            contents[entry.name] = (content := read())[:]
            entries += [
                item for item in list_embedded(entry, content, source.selection.video) if isinstance(item, SourceEntry)
            ]
    resolver = ImageResolver(source.root, source.label, source.selection.image_column)
    assert {name: resolver.read_image(name)[:] for name in contents} == dict(resolver.read_images(contents)) == contents
    return contents
