"""The home, store and data directories."""

import os
from pathlib import Path


def get_home_directory() -> Path:
    return Path(os.environ.get("REHEAR_HOME") or "~/.rehear").expanduser().absolute()


def get_data_directory(requested: Path | None) -> Path:
    """Return the `--data` directory, or else the directory that corpora are downloaded to."""
    return requested or get_home_directory() / "data"


def get_store_directory() -> Path:
    return Path(os.environ.get("REHEAR_STORE") or get_home_directory() / "store").expanduser().absolute()
