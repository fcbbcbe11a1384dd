"""A pipeline that finds no words and decodes no pixels, so that only the job's own costs remain."""

import sys
from dataclasses import dataclass

import textloc
from textloc.core.words import Words


@dataclass(frozen=True)
class StubMethod:
    def weights(self, settings: object) -> dict:
        return {}

    def load(self, settings: object) -> object:
        create_empty = getattr(Words, "create_empty", None) or Words.none  # the latter in a 0.3.0 baseline
        return lambda image: create_empty()


def create_pipeline() -> textloc.Pipeline:
    return textloc.Pipeline().with_parts(method=StubMethod(), readers=None, scorer=None)


def main() -> None:
    """Annotate the source `sys.argv[1]` into `sys.argv[2]`."""
    textloc.annotate(*sys.argv[1:], pipeline=create_pipeline(), workers=2, progress=False)
