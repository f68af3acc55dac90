"""The options of one read, and the log of the input that it skips."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

logger = logging.getLogger(__name__)

ColumnMapping = Mapping[str, str]
"""Maps a canonical column name to its header in the user's file. See `parse_columns` for the other keys."""
IGNORE_PREFIX = "ignore:"
ASSISTANT_PREFIX = "assistant:"
_MAX_DESCRIPTIONS = 100
_MAX_LOCATIONS = 10


class SkipLog:
    """Counts skipped input by description, so that a thousand similar files produce one warning."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[list[str], int]] = {}

    def record(self, location: object, description: str, *, list_all: bool = False) -> None:
        """Count one occurrence. The warning names the first location, or up to `_MAX_LOCATIONS` if `list_all`."""
        if description not in self._entries and len(self._entries) >= _MAX_DESCRIPTIONS:
            description = "skipped further input"
        locations, count = self._entries.get(description, ([], 0))
        if len(locations) < (_MAX_LOCATIONS if list_all else 1):
            locations.append(str(location))
        self._entries[description] = locations, count + 1

    def emit_warnings(self) -> None:
        for description, (locations, count) in self._entries.items():
            remainder = f" and {count - len(locations):,} more" if count > len(locations) else ""
            logger.warning("%s%s: %s.", ", ".join(locations), remainder, description)
        self._entries.clear()


@dataclass(frozen=True)
class ReadContext:
    columns: ColumnMapping = field(default_factory=dict)
    encoding: str | None = None
    check_labels: bool = True
    """Whether the input holds references, whose acts must be valid and whose transcripts must not be dropped."""
    skipped: SkipLog = field(default_factory=SkipLog)
