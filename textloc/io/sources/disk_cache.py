"""A mapping that keeps memory use constant by storing its items in a temporary SQLite database."""

import pickle
import sqlite3
import threading
import weakref
from typing import Any


class DiskCache:
    """A thread-safe mapping from strings or bytes to picklable values."""

    def __init__(self) -> None:
        self._lock, self._db = threading.Lock(), sqlite3.connect("", check_same_thread=False)
        self._db.executescript("PRAGMA cache_size = -24000; CREATE TABLE items (key PRIMARY KEY, value) WITHOUT ROWID")
        self.close = weakref.finalize(self, self._db.close)

    def get_value(self, key: str | bytes) -> Any:
        """Return the value of `key`; None if it is absent."""
        with self._lock:
            row = self._db.execute("SELECT value FROM items WHERE key = ?", (key,)).fetchone()
        return row and pickle.loads(row[0])

    def set_value(self, key: str | bytes, value: Any) -> None:
        """Store `value`, replacing any previous value of `key`."""
        with self._lock:
            self._db.execute("REPLACE INTO items VALUES (?, ?)", (key, pickle.dumps(value)))

    def add_key(self, key: str | bytes) -> bool:
        """Use the cache as a set: insert `key` without a value, and return whether it was absent."""
        with self._lock:
            return self._db.execute("INSERT OR IGNORE INTO items (key) VALUES (?)", (key,)).rowcount > 0
