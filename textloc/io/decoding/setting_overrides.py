"""Temporary overrides of process-wide decoder settings. The host program's values are restored afterwards."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_overrides: dict[tuple[object, str], tuple[int, object]] = {}  # (thread count, original value)


@contextmanager
def override_setting(owner: object, name: str, value: object) -> Iterator[None]:
    """Set `owner.name` to `value` while any thread is in this context; restore it when the last one exits."""
    with _lock:
        thread_count, original_value = _overrides.get((owner, name), (0, getattr(owner, name)))
        _overrides[owner, name] = thread_count + 1, original_value
        setattr(owner, name, value)
    try:
        yield
    finally:
        with _lock:
            thread_count, original_value = _overrides.pop((owner, name))
            if thread_count > 1:
                _overrides[owner, name] = thread_count - 1, original_value
            else:
                setattr(owner, name, original_value)
