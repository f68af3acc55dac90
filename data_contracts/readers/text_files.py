"""Text, JSON and TOML input, with gzip support, size limits, and file locations in error messages."""

import gzip
import io
import json
import tomllib
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from ..errors import RehearError

MAX_LINE_CHARACTERS = 16_000_000
MAX_JSON_BYTES = 1_000_000_000
MAX_JSON_DEPTH = 100


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def get_format_suffix(path: Path) -> str:
    """Return the lower-case suffix of `path`, ignoring a trailing `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    """Open a text file in `encoding` (default: UTF-8). A byte-order mark takes precedence."""
    try:
        with gzip.GzipFile(path) if is_gzip(path) else path.open("rb") as file:
            marked_encoding = json.detect_encoding(file.peek(4)[:4])
            encoding = encoding if encoding and marked_encoding == "utf-8" else marked_encoding
            try:
                text_file = io.TextIOWrapper(file, encoding)
            except LookupError as error:
                raise RehearError(f"--encoding {encoding}: unknown text encoding; use a name like cp1252") from error
            yield text_file
    except UnicodeDecodeError as error:
        raise RehearError(
            f"{path}: not {str(encoding).upper().removesuffix('-SIG')} text ({error.reason}); save it as UTF-8, or "
            "pass its encoding, such as --encoding cp1252 (Windows-1252, which Excel writes)"
        ) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise RehearError(f"{path}: corrupt gzip data: {error}") from error


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    with open_text(path, encoding) as file:
        for line_number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise RehearError(
                    f"{path}, line {line_number}: over {MAX_LINE_CHARACTERS:,} characters; use one record per line"
                )
            yield line


def read_json_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[str, Any]]:
    """Yield (location, record) for each non-blank line."""
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip():
            yield f"{path}, line {line_number}", parse_json(line.rstrip(), f"{path}, line {line_number}")


def read_json_text(path: Path, encoding: str | None = None) -> str:
    with open_text(path, encoding) as file:
        content = file.read(MAX_JSON_BYTES + 1)
    if len(content) > MAX_JSON_BYTES:
        raise RehearError(f"{path}: over the limit of {MAX_JSON_BYTES:,} characters; use JSON Lines (.jsonl)")
    return content


def read_json_bytes(path: Path) -> bytes:
    try:
        with (gzip.open if is_gzip(path) else open)(path, "rb") as file:
            content: bytes = file.read(MAX_JSON_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise RehearError(f"{path}: corrupt gzip data: {error}") from error
    if len(content) > MAX_JSON_BYTES:
        raise RehearError(f"{path}: over the limit of {MAX_JSON_BYTES:,} bytes; use JSON Lines (.jsonl)")
    return content


def parse_json(content: str | bytes, location: str, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return decode_json(content, object_hook)
    except UnicodeDecodeError as error:
        raise RehearError(f"{location}: not UTF-8 text ({error.reason}); save it as UTF-8") from error
    except ValueError as error:
        raise RehearError(f"{location}: not valid JSON: {error}") from error


def decode_json(content: str | bytes, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """Parse `content`, and raise `ValueError` if it is invalid or nested deeper than `MAX_JSON_DEPTH`.

    `json` is limited only by the stack size, so it can return a value on which `str` overflows the stack.
    """
    with suppress(RecursionError):
        level = [value := json.loads(content, object_hook=object_hook)]
        for _ in range(MAX_JSON_DEPTH + 1):
            containers = [item for item in level if isinstance(item, list | dict)]
            if not containers:
                return value
            level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise ValueError(f"nested deeper than the limit of {MAX_JSON_DEPTH} levels")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RehearError(f"{path}: not valid TOML: {error}") from error
