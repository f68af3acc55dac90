"""Atomic replacement of files and directories, and owner-only permissions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

TEMPORARY_DIRECTORY_PREFIX = ".partial-"


@contextmanager
def atomic_write(path: Path, *, fsync: bool = False, private: bool = False) -> Iterator[Path]:
    """Yield a temporary path to create, then rename it to `path`. An exception leaves `path` unchanged.

    The temporary path has the name of `path`, because readers and writers select a format by suffix. With
    `private`, only the owner can access the result, which is required for anything that holds dialogue text.
    """
    with TemporaryDirectory(dir=path.parent, prefix=TEMPORARY_DIRECTORY_PREFIX) as temporary_directory:
        temporary_path = Path(temporary_directory, path.name)
        yield temporary_path
        if fsync:
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
        if private:
            restrict_to_owner(temporary_path)
        temporary_path.replace(path)


def restrict_to_owner(path: Path) -> None:
    """Make `path` and everything below it accessible to the owner only. Symbolic links are skipped."""
    for entry in (path, *path.rglob("*")):
        if not entry.is_symlink():
            entry.chmod(0o700 if entry.is_dir() else 0o600)
