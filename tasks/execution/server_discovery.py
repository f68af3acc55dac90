"""Lets other commands discover the Prefect server that `rehear serve` runs."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ...data_contracts.errors import RehearError
from ...data_contracts.paths import get_home_directory

REPORTS_PATH = "/reports"
"""The server serves REHEAR_HOME/reports at this URL path."""


@contextmanager
def acquire_server_lock() -> Iterator[None]:
    """Hold the server lock while the server runs. Unlike a marker file, a lock is released if the server is killed."""
    lock = FileLock(get_home_directory() / "serve.lock")
    try:
        lock.acquire(timeout=1)  # `read_server_settings` holds the lock briefly
    except Timeout as error:
        url = read_server_settings().get("PREFECT_API_URL", "").removesuffix("/api")
        suffix = f", at {url}" if url else ""
        raise RehearError(f"rehear serve is already running for {get_home_directory()}{suffix}") from error
    try:
        _get_settings_path().unlink(missing_ok=True)
        yield
    finally:
        _get_settings_path().unlink(missing_ok=True)
        lock.release()


def write_server_settings(settings: Mapping[str, str]) -> None:
    """Write `settings` with mode 0o600, because they may contain the password."""
    with open(os.open(_get_settings_path(), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:  # noqa: PTH123
        json.dump(dict(settings), file)


def read_server_settings() -> dict[str, str]:
    """Return the Prefect client settings of the running server, or an empty dict if none is running."""
    with suppress(OSError, ValueError):
        if _get_settings_path().exists():
            try:
                with FileLock(get_home_directory() / "serve.lock").acquire(blocking=False):
                    return {}
            except Timeout:
                return dict(json.loads(_get_settings_path().read_text()))
    return {}


def _get_settings_path() -> Path:
    return get_home_directory() / "serve.json"
