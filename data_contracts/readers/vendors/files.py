"""Files of vendors' responses: one JSON value, JSON Lines, or server-sent events."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import RehearError
from ..text_files import decode_json, parse_json

RESPONSE_SUFFIXES = (".json", ".jsonl", ".ndjson", ".sse")

_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")
_EVENT_FIELD = re.compile(r"\s*(?:data|event|id|retry|):")


class JsonValue(NamedTuple):
    location: str
    content: Any
    start: int
    end: int
    """The offsets delimit the value in the file's text."""

    def list_records(self) -> list[tuple[str, Any]]:
        """Return the (location, record) pairs. A list holds one record per item."""
        if not isinstance(self.content, list):
            return [(self.location, self.content)]
        return [(f"{self.location}, item {number}", record) for number, record in enumerate(self.content, 1)]


def split_json_values(text: str, path: Path) -> list[JsonValue]:
    """Parse the top-level JSON values of `text`, which is the content of `path`."""
    if not (first_line := _LINE.search(text)):
        raise RehearError(f"{path}: the file is empty")
    is_event_stream = bool(_EVENT_FIELD.match(text))
    if not is_event_stream and not _is_json_container(first_line[0]):
        return [JsonValue(str(path), parse_json(text, str(path)), first_line.start(), len(text.rstrip()))]
    values, line_number, previous_start = [], 1, 0
    for line in _LINE.finditer(text):
        line_number += text.count("\n", previous_start, line.start())
        location, source, previous_start = f"{path}, line {line_number}", line[0], line.start()
        if is_event_stream:
            if not _EVENT_FIELD.match(source):
                raise RehearError(f"{location}: expected a server-sent event, such as 'data: {{...}}'")
            source = source.removeprefix("data:").lstrip() if source.startswith("data:") else ""
        if source not in ("", "[DONE]"):
            values.append(JsonValue(location, parse_json(source, location), line.end() - len(source), line.end()))
    return values


def _is_json_container(line: str) -> bool:
    with suppress(ValueError):
        return isinstance(decode_json(line), dict | list)
    return False
