"""The schemas of a result, and the reading, writing and migration of a result directory."""

from textloc.results.partitions import Partition
from textloc.results.result_reader import Result
from textloc.results.schemas import IMAGES_SCHEMA, LINES_SCHEMA, SKIPPED_SCHEMA, WORDS_SCHEMA

__all__ = ["IMAGES_SCHEMA", "LINES_SCHEMA", "SKIPPED_SCHEMA", "WORDS_SCHEMA", "Partition", "Result"]
