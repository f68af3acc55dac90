"""Reads and writes fitted parameters as versioned NumPy archives, without pickle."""

import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data_contracts.errors import RehearError, check_format_version

FORMAT_VERSION = 1

type Arrays = Mapping[str, NDArray[Any]]


def load_arrays(path: Path) -> Arrays:
    """Return the arrays that `save_arrays` wrote to `path`."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
        format_version = int(arrays.pop("format_version"))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise RehearError(f"{path}: the weights file is missing or corrupt: {error}") from error
    check_format_version(path, format_version, FORMAT_VERSION)
    return arrays


def save_arrays(path: Path, arrays: Arrays) -> None:
    """Write `arrays` to `path`. Equal arrays give equal bytes, because the archive has no timestamps."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in {"format_version": np.array(FORMAT_VERSION), **arrays}.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            entry.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(entry, "w") as file:
                np.save(file, array, allow_pickle=False)


def encode_strings(strings: Iterable[str]) -> NDArray[np.uint8]:
    """Return `strings` as UTF-8 lines, which is smaller than a padded string array."""
    return np.frombuffer("\n".join(strings).encode(), np.uint8)


def decode_strings(array: NDArray[np.uint8]) -> list[str]:
    """Return the strings that `encode_strings` encoded."""
    return array.tobytes().decode().split("\n")
