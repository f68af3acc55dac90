"""Decides whether an output path may be written. Every command and flow calls `prepare_output_path` before it works."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from .errors import RehearError


@dataclass(frozen=True)
class DirectoryFormat:
    """A directory that rehear writes. The user's own files may be stored beside its entries."""

    name: str
    entry_patterns: tuple[str, ...]
    """Lower-case glob patterns of the top-level files and subdirectories that a write replaces."""
    is_instance: Callable[[Path], bool]
    """Returns whether rehear wrote the directory."""
    is_exclusive: bool = True
    """Whether a non-empty directory is rejected even if none of its files would be replaced."""
    subdirectory_marker: str = "."
    """A path that exists in each subdirectory that rehear wrote."""

    def is_entry_name(self, name: str) -> bool:
        # Case is ignored, because some file systems ignore it.
        return any(fnmatchcase(name.lower(), pattern) for pattern in self.entry_patterns)

    def list_entries(self, directory: Path) -> list[Path]:
        return sorted(path for path in directory.iterdir() if self.is_entry_name(path.name))


def has_json_keys(path: Path, *keys: str) -> bool:
    """Return whether `path` holds a JSON object with all `keys`."""
    try:
        fields: Any = json.loads(path.read_bytes()) if path.is_file() else None
    except OSError, ValueError, RecursionError:
        return False
    return isinstance(fields, dict) and all(key in fields for key in keys)


def _has_text(path: Path, text: str) -> bool:
    return path.is_file() and os.access(path, os.R_OK) and text.encode() in path.read_bytes()


def _is_model_directory(directory: Path) -> bool:
    # The model card identifies a model whose pipeline.json is corrupt, so that it can be retrained in place.
    return has_json_keys(directory / "pipeline.json", "format_version", "networks", "names_in_text") or (
        (directory / "names.json").is_file() and _has_text(directory / "README.md", "\n- A rehear model ")
    )


def _is_report_directory(directory: Path) -> bool:
    return has_json_keys(directory / "metrics.json", "format_version", "title", "notes")


MODEL_DIRECTORY = DirectoryFormat(
    "model",
    ("pipeline.json", "names.json", "readme.md", "corrector", "tracker"),
    _is_model_directory,
    subdirectory_marker="rehear.json",
)
REPORT_DIRECTORY = DirectoryFormat(
    "report",
    ("report.html", "metrics.json", "config.toml", "tables", "predictions", "best*.jsonl.gz", "paper-method*.jsonl.gz"),
    _is_report_directory,
    is_exclusive=False,
)


def prepare_output_path(
    output_path: Path, input_paths: Iterable[Path | str | None] = (), directory_format: DirectoryFormat | None = None
) -> None:
    """Raise unless `output_path` may be written, and create its parent directory.

    Files are compared by inode, so a symbolic or hard link to an input counts as that input.

    Args:
        output_path: The file or directory to write.
        input_paths: Every file and directory that the command reads. `None` and missing paths are ignored.
        directory_format: The format of an output directory, or `None` for an output file.

    Raises:
        RehearError: Writing would replace an input, a file in an input directory, a part of a model, or the contents
            of a directory that rehear did not write; or `output_path` is not writable.
    """
    _check_outside_model(output_path)
    # The parent comes first, because `new/../calls.csv` names an existing file only once `new` exists.
    parent = output_path.absolute().parent
    parent.mkdir(parents=True, exist_ok=True)
    if directory_format:
        replaced_paths = _list_replaced_entries(output_path, directory_format)
    elif output_path.exists() and not output_path.is_file():
        raise RehearError(f"{output_path}: the output path exists and is not a regular file; choose another path")
    else:
        replaced_paths = [output_path]
    replaced_files = {file_id: file for path in replaced_paths for file_id, file in _iterate_files(path)}
    for input_path in (Path(path) for path in input_paths if path and replaced_files):
        # Predictions that the user stores beside a model's entries are not part of the model.
        is_model = _is_model_directory(input_path)
        for path in MODEL_DIRECTORY.list_entries(input_path) if is_model else [input_path]:
            if file := next((replaced_files[key] for key, _ in _iterate_files(path) if key in replaced_files), None):
                raise RehearError(f"{file}: the output is also an input ({input_path}); choose another path")
    # A file is renamed into place, which needs a writable parent and would bypass the file's own write protection.
    for path in [output_path] if output_path.is_dir() else [output_path, parent]:
        if path.exists() and not os.access(path, os.W_OK):
            raise RehearError(f"{path}: no write permission; choose another output path")


def _check_outside_model(output_path: Path) -> None:
    """Raise if `output_path` or its link target is part of any model, whether or not the command reads that model."""
    for target in (output_path.absolute().parent.resolve() / output_path.name, output_path.resolve()):
        for path in (target, *target.parents):
            if MODEL_DIRECTORY.is_entry_name(path.name) and _is_model_directory(path.parent):
                raise RehearError(f"{output_path}: the path is part of the model {path.parent}; choose another path")


def _list_replaced_entries(directory: Path, directory_format: DirectoryFormat) -> list[Path]:
    if not directory.exists():
        return []
    message = f"{directory}: the path exists and is not a {directory_format.name} directory"
    if not directory.is_dir():
        raise RehearError(f"{message}; choose another path")
    entries = directory_format.list_entries(directory)
    if not directory_format.is_instance(directory):
        if entries:
            raise RehearError(f"{message}, so its {entries[0].name} must not be replaced; choose another path")
        if directory_format.is_exclusive and any(directory.iterdir()):
            raise RehearError(f"{message} or empty; choose another path")
    for entry in filter(Path.is_dir, entries):
        if not (entry / directory_format.subdirectory_marker).exists() and any(entry.iterdir()):
            raise RehearError(f"{entry}: rehear did not write this directory; move it or choose another path")
    return entries


def _iterate_files(path: Path) -> Iterator[tuple[tuple[int, int], Path]]:
    """Yield the (device, inode) pair and the path of `path`, or of each file below it."""
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            status = file.stat()
            yield (status.st_dev, status.st_ino), file
