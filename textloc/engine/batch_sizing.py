"""Chooses batch sizes from the measured time per image."""

import math
import time

# A kill loses the batches in flight, and each batch costs the driver a few milliseconds. Batches start short, so that
# the first rows appear at once, and grow to a fraction of the job's elapsed time.
MIN_BATCH_SECONDS = 0.5
MAX_BATCH_SECONDS = 10.0
ELAPSED_TIME_FRACTION = 0.1
# The final batches shrink, down to this duration, so that the workers finish together.
MIN_FINAL_BATCH_SECONDS = 0.1
INITIAL_BATCH_SIZE = 8
INITIAL_URL_BATCH_SIZE = 32  # a worker's number of concurrent requests
# A batch pays a store's latency once and then prefetches. It lasts at least this multiple of the latency.
LATENCY_FACTOR, FINAL_LATENCY_FACTOR = 20, 10
MAX_BATCH_SIZE = 5_000
# One running and one queued, so that a thread never waits for the driver.
TASKS_PER_THREAD = 2
# The decay of the moving averages, applied for each finished batch.
DECAY = 0.8


class BatchSizer:
    """Estimates the time per image, and the latency per batch, as exponential moving averages."""

    def __init__(self, initial_size: int | None = None) -> None:
        self._initial_size = initial_size or INITIAL_BATCH_SIZE
        self._start_time = time.monotonic()
        self._image_count = self._seconds = self._latency = 0.0

    def record_batch(self, image_count: int, seconds: float, latency: float = 0.0) -> None:
        """Update the estimates. `latency` is the part of `seconds` that does not depend on `image_count`."""
        if image_count:
            self._latency = DECAY * self._latency + (1 - DECAY) * latency if self._image_count else latency
            self._image_count = DECAY * self._image_count + image_count
            self._seconds = DECAY * self._seconds + max(seconds - latency, 1e-6)

    @property
    def target_seconds(self) -> float:
        """The intended duration of a batch."""
        elapsed = time.monotonic() - self._start_time
        min_seconds = max(elapsed * ELAPSED_TIME_FRACTION, LATENCY_FACTOR * self._latency, MIN_BATCH_SECONDS)
        return min(min_seconds, MAX_BATCH_SECONDS)

    def get_full_size(self) -> int:
        """Return the number of images that take `target_seconds`."""
        return self._count_images(self.target_seconds) if self._seconds else self._initial_size

    def get_next_size(self, remaining_count: int, thread_count: int) -> int:
        """Return the size of the next batch, when `remaining_count` images have not been submitted."""
        even_size = math.ceil(remaining_count / (TASKS_PER_THREAD * thread_count))
        min_seconds = max(MIN_FINAL_BATCH_SECONDS, FINAL_LATENCY_FACTOR * self._latency)
        return min(self.get_full_size(), max(even_size, self._count_images(min_seconds) if self._seconds else 1))

    def _count_images(self, seconds: float) -> int:
        return min(math.ceil(seconds * self._image_count / self._seconds), MAX_BATCH_SIZE)
