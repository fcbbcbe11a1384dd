"""Reports a job's progress on standard error."""

import sys
import time
from collections import deque
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

# Without a terminal, the interval between lines doubles from the first value up to the second.
MIN_LOG_INTERVAL = 5.0
MAX_LOG_INTERVAL = 60.0
RATE_WINDOW_SECONDS = 60.0


class ProgressReporter:
    """Shows a progress bar on a terminal, and occasional lines in a log or notebook."""

    def __init__(self, *, enabled: bool) -> None:
        self._enabled = enabled
        self._start_time = time.monotonic()
        self._next_log_time = MIN_LOG_INTERVAL
        self._history: deque[tuple[float, int]] = deque()  # (elapsed seconds, done count)
        self._bar = _start_bar() if enabled and sys.stderr.isatty() else None

    def show_progress(
        self, done_count: int, failed_count: int, total_count: int, thread_count: int, *, is_listing: bool
    ) -> None:
        """Update the display. While `is_listing`, `total_count` is a lower bound."""
        elapsed = time.monotonic() - self._start_time
        rate = self._update_rate(elapsed, done_count)
        text = f"{done_count:,} of {total_count:,}{'+' * is_listing} images, {rate:,.1f}/s"
        if not thread_count:
            text += ", waiting for workers"
        elif rate and not is_listing:
            text += f", {timedelta(seconds=round((total_count - done_count) / rate))} left"
        text += f", {failed_count:,} failed" * bool(failed_count)
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], description=text, completed=done_count, total=total_count or None)
        elif elapsed > self._next_log_time and (total_count or not thread_count):
            self._next_log_time = elapsed + min(elapsed, MAX_LOG_INTERVAL)
            self.print_message(text)

    def print_message(self, message: str) -> None:
        """Print one line, unless the reporter is disabled."""
        if self._enabled:
            print(message, file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()

    def _update_rate(self, elapsed: float, done_count: int) -> float:
        history = self._history
        if history and history[-1][1] == done_count == 0:
            history.clear()  # exclude the start-up time
        if not history or elapsed - history[-1][0] > 1:
            history.append((elapsed, done_count))
        while len(history) > 2 and elapsed - history[1][0] > RATE_WINDOW_SECONDS:
            history.popleft()
        window_start, start_count = history[0]
        return (done_count - start_count) / (elapsed - window_start) if elapsed > window_start else 0.0


def _start_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = BarColumn(bar_width=24), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4, redirect_stdout=False)
    bar.add_task("starting", total=None)
    bar.start()
    return bar
