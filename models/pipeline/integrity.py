"""Detects truncated and corrupt files of a corrector or tracker, some of which would load and decode garbage."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...data_contracts.errors import RehearError
from ...data_contracts.model_directory import CTRANSLATE2_DIRECTORY

CHECKSUMS_FILE = "checksums.json"
_CHUNK_BYTES = 1 << 20


def write_checksums(network_directory: Path) -> None:
    """Record the size and the CRC-32 of each file. They detect accidental damage, not tampering."""
    checksums = {
        path.relative_to(network_directory).as_posix(): {"size": path.stat().st_size, "crc32": _compute_crc32(path)}
        for path in sorted(network_directory.rglob("*"))
        if path.is_file() and path.name != CHECKSUMS_FILE
    }
    (network_directory / CHECKSUMS_FILE).write_text(json.dumps(checksums, indent=1) + "\n")


def verify_network_files(network_directory: Path) -> None:
    """Raise `RehearError` with the first damaged file. Without checksums, as in format 1, check their structure."""
    if (network_directory / CHECKSUMS_FILE).exists():
        _verify_checksums(network_directory)
        return
    for path in sorted(network_directory.rglob("[!.]*.json")):
        with report_corrupt_file(path):
            json.loads(path.read_bytes())
    for path in sorted(network_directory.glob("[!.]*.safetensors")):
        with report_corrupt_file(path):
            _check_safetensors_size(path)
    if (path := network_directory / CTRANSLATE2_DIRECTORY / "vmap.txt").exists():
        with report_corrupt_file(network_directory / "rehear.json"):
            vocabulary_size = json.loads((network_directory / "rehear.json").read_bytes())["vocabulary"]
        with report_corrupt_file(path):
            _check_vocabulary_map(path.read_text(), vocabulary_size)


@contextmanager
def report_corrupt_file(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        if isinstance(error, PermissionError):
            raise RehearError(f"{path}: permission denied; a model is readable only by its owner") from error
        raise RehearError(f"{path}: the file is missing or corrupt ({error}); restore it or retrain") from error


def _verify_checksums(network_directory: Path) -> None:
    with report_corrupt_file(network_directory / CHECKSUMS_FILE):
        records = json.loads((network_directory / CHECKSUMS_FILE).read_bytes())
        checksums = {network_directory / name: (record["size"], record["crc32"]) for name, record in records.items()}
    export_directory = network_directory / CTRANSLATE2_DIRECTORY
    has_export = (export_directory / "model.bin").exists()
    for path, (size, crc32) in checksums.items():
        # A deployment may omit the files of the engine that it does not use. The loaders report other missing files.
        if not path.exists() and not (path.parent == export_directory and export_directory.exists()):
            continue
        with report_corrupt_file(path):
            if path.stat().st_size != size:
                raise ValueError(f"{path.stat().st_size:,} bytes, expected {size:,}")
            is_unused = has_export and path.suffix == ".safetensors"  # reading it would quadruple the cost
            if not is_unused and _compute_crc32(path) != crc32:
                raise ValueError(f"its CRC-32 differs from the one in {CHECKSUMS_FILE}")


def _compute_crc32(path: Path) -> int:
    crc32 = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            crc32 = zlib.crc32(chunk, crc32)
    return crc32


def _check_safetensors_size(path: Path) -> None:
    """The format is an 8-byte header length, a JSON header with each tensor's offsets, and the data."""
    size = path.stat().st_size
    with path.open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(min(header_size, size)))
    data_size = max((tensor["data_offsets"][1] for name, tensor in header.items() if name != "__metadata__"), default=0)
    if size != 8 + header_size + data_size:
        raise ValueError(f"{size:,} bytes, expected {8 + header_size + data_size:,}")


def _check_vocabulary_map(text: str, vocabulary_size: int) -> None:
    """A map lists each token either on its first line or in a copy rule, so any truncation is detectable."""
    allowed_line, *rules = text.split("\n")
    allowed_tokens = set(map(int, allowed_line.split()))
    if rules != [*(f"{token}\t{token}" for token in range(vocabulary_size) if token not in allowed_tokens), ""]:
        raise ValueError(f"it does not list all {vocabulary_size:,} tokens")
