"""Computes SHA-256 digests of values and files."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def hash_value(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(root: Path, files: Iterable[Path]) -> str:
    """Hash the contents of `files` and their paths relative to `root`, so that moving `root` preserves the digest."""
    return hash_value({file.relative_to(root).as_posix(): hash_file(file) for file in files})
