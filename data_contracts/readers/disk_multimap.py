"""A multimap in a temporary SQLite database, for grouping and joining input that does not fit in memory."""

import json
import sqlite3
from collections.abc import Iterator
from types import TracebackType
from typing import Any, Self

from ..errors import RehearError


class DiskMultimap:
    """Maps a string to a list of JSON values. Use it as a context manager.

    SQLite keeps 1 MB of pages in memory, and spills the rest to an unlinked file that only the owner can read.
    """

    def __init__(self) -> None:
        # A generator that holds the map may be resumed by another thread, but never by two at once.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            "PRAGMA cache_size = -1000; PRAGMA journal_mode = OFF;"
            "CREATE TABLE entries (key TEXT, value TEXT); CREATE INDEX keys ON entries (key)"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._database.close()
        if isinstance(error, sqlite3.OperationalError):
            raise RehearError(f"cannot write a temporary file: {error}; free disk space or set TMPDIR") from error

    def append(self, key: str, value: Any) -> None:
        self._database.execute("INSERT INTO entries VALUES (?, ?)", (json.dumps(key), json.dumps(value, default=str)))

    def get_values(self, key: str) -> list[Any]:
        rows = self._database.execute("SELECT value FROM entries WHERE key = ? ORDER BY rowid", (json.dumps(key),))
        return [json.loads(value) for (value,) in rows]

    def pop_values(self, key: str) -> list[Any]:
        values = self.get_values(key)
        self._database.execute("DELETE FROM entries WHERE key = ?", (json.dumps(key),))
        return values

    def iterate_keys(self) -> Iterator[str]:
        """Yield the keys in order of first insertion."""
        for (key,) in self._database.execute("SELECT key FROM entries GROUP BY key ORDER BY min(rowid)"):
            yield json.loads(key)
