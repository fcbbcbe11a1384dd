"""The counts that a job returns and prints."""

from dataclasses import dataclass, field
from datetime import timedelta

MAX_LISTED_REASONS = 8


@dataclass
class Summary:
    """The counts of one run. A file with several pages counts as one image.

    Attributes:
        annotated: Images that this run annotated without an error.
        failed: Images for which this run wrote an `error` row.
        unchanged: Images whose content already had rows.
        moved: Names that are no longer in the source, and whose content has rows under another name.
        gone: Images that were deleted from the source, and retain their rows.
        pruned: Images that were deleted from the source, and whose rows were removed.
        out_of_reach: Images that could not be listed or read in this run, and retain their rows.
        older: Images whose rows were made with other weights, or by another release.
        passed_over: Files, members and directories that were skipped.
        reasons: The number skipped for each reason.
        pages, words: The numbers that this run annotated.
        seconds: The duration of the run.
        workers: The maximum number of worker threads.
        first_error, first_out_of_reach: The name of one such image, and the cause.
    """

    annotated: int = 0
    failed: int = 0
    unchanged: int = 0
    moved: int = 0
    gone: int = 0
    pruned: int = 0
    out_of_reach: int = 0
    older: int = 0
    passed_over: int = 0
    reasons: dict[str, int] = field(default_factory=dict)
    pages: int = 0
    words: int = 0
    seconds: float = 0.0
    workers: int = 0
    first_error: str | None = None
    first_out_of_reach: str | None = None

    @property
    def readable(self) -> int:
        """The number of listed images that have rows without an error."""
        return self.annotated + self.unchanged

    @property
    def reached_source(self) -> bool:
        """Whether at least one page of the source was readable."""
        return bool(self.readable or self.pages)

    def add_counts(self, other: "Summary") -> None:
        """Add the counts that a worker returns for a batch."""
        for name in ("annotated", "failed", "unchanged", "pages", "words"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.first_error = self.first_error or other.first_error

    def __str__(self) -> str:
        rate = f" ({self.annotated / self.seconds:,.1f} images/s)" if self.annotated > 1 and self.seconds else ""
        reasons = sorted(self.reasons.items(), key=lambda reason: -reason[1])
        reason_counts = [f"{count:,} {reason}" for reason, count in reasons[:MAX_LISTED_REASONS]]
        reason_counts += ["and others"] * (len(reasons) > MAX_LISTED_REASONS)
        notes = (
            (self.unchanged, "unchanged"),
            (self.moved, "moved; their rows are under their new names"),
            (self.older, "made with older weights or by an older release (--refresh annotates them again)"),
            (self.failed, f"failed, such as {self.first_error}"),
            (self.out_of_reach, f"out of reach or unreadable; their rows are kept ({self.first_out_of_reach})"),
            (self.gone, "gone from the source; their rows are kept (--prune drops them)"),
            (self.pruned, "gone from the source; their rows were pruned"),
            (self.passed_over, f"skipped (see the table `skipped`): {', '.join(reason_counts)}"),
        )
        pages = f" ({_format_count(self.pages, 'page')})" * (self.pages > self.annotated)
        headline = (
            f"Annotated {_format_count(self.annotated, 'image')}{pages} and found {_format_count(self.words, 'word')}"
        )
        duration = f"{self.seconds:.1f} s" if self.seconds < 100 else timedelta(seconds=round(self.seconds))
        return "\n".join(
            [
                f"{headline} in {duration}{rate}",
                *(f"  {n:,} {escape_control_characters(note)}" for n, note in notes if n),
            ]
        )


def escape_control_characters(text: str) -> str:
    """Escape the characters of `text` with which a file name could control a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
