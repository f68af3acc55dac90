"""Rebuilds a pipeline when its name lists change."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..pipeline.pipeline import Pipeline

logger = logging.getLogger(__name__)

FileSignature = tuple[int, ...] | None


class ReloadingPipeline:
    """Holds a pipeline with the last valid version of each name list. One thread calls `reload_names` periodically.

    Args:
        create_pipeline: Returns a new pipeline with the names of all lists.
        read_names: Reads one name list.
        paths: The name lists, which must be valid initially.
    """

    def __init__(
        self,
        create_pipeline: Callable[[list[Any]], Pipeline],
        read_names: Callable[[Path], Sequence[Any]],
        paths: Sequence[Path],
    ) -> None:
        self._create_pipeline, self._read_names = create_pipeline, read_names
        self._read_signatures = {path: _get_signature(path) for path in paths}
        self._polled_signatures = dict(self._read_signatures)
        self.invalid_paths: set[Path] = set()
        self._activate_names({path: read_names(path) for path in paths})

    @property
    def name_count(self) -> int:
        return sum(map(len, self._names.values()))

    def reload_names(self) -> None:
        """Reload each changed list that is unmodified since the previous call, and so is no longer being written."""
        for path in self._read_signatures:
            previous_signature, signature = self._polled_signatures[path], _get_signature(path)
            self._polled_signatures[path] = signature
            if signature == previous_signature != self._read_signatures[path]:
                self._read_signatures[path] = signature
                self._reload_file(path)

    def _reload_file(self, path: Path) -> None:
        try:
            names = self._read_names(path)
            if _get_signature(path) == self._read_signatures[path]:
                self._activate_names(self._names | {path: names})
                self.invalid_paths.discard(path)
                logger.info("%s: loaded %d names", path, len(names))
        except Exception as error:  # No failure may terminate the polling thread.
            self.invalid_paths.add(path)
            logger.warning("%s: reload failed, the previous names remain in use: %s", path, error)

    def _activate_names(self, names: dict[Path, Sequence[Any]]) -> None:
        pipeline = self._create_pipeline([name for file_names in names.values() for name in file_names])
        # Name indexes are built on first use, which would otherwise delay a caller's turn.
        pipeline.start().hear("a ticket to zanzibarr")
        self.pipeline, self._names = pipeline, names


def _get_signature(path: Path) -> FileSignature:
    """Return values that change if `path` is modified, replaced or relinked, or None if it is inaccessible."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
