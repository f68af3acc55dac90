"""Mapping of a table's headers to the canonical column names. See docs/formats.md."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from ..errors import RehearError
from .csv_dialect import normalize_header
from .read_context import ASSISTANT_PREFIX, IGNORE_PREFIX, ColumnMapping

TableRow = tuple[str, dict[str, Any]]
"""The row's location for error messages, and its cells keyed by canonical column name."""

_COLUMN_NAMES = ("dialogue_id", "turn", "split", "system", "user", "asr", "acts", "state", "role", "content")
_COLUMNS_BY_HEADER = {normalize_header(name): name for name in _COLUMN_NAMES}
_COLUMNS_BY_HEADER |= dict.fromkeys(("dialogid", "conversationid", "sessionid", "callid"), "dialogue_id")
_COLUMNS_BY_HEADER |= dict.fromkeys(("turnid", "turnindex", "turnidx", "turnnumber", "turnnum", "turnno"), "turn")
_RECOGNISER_HEADER = re.compile(r"(?i)asr(?:[\s_:.(-]+|(?=\d))(.+?)\)?")
# Names such as `confidence (%)` denote metadata of a hypothesis and not a recogniser.
_METADATA_NAME = re.compile(
    r"(?i)(?:^|[\W_])(?:conf[a-z]*|scores?|prob[a-z]*|logprobs?|latency|ms|time|timestamp|duration|lang[a-z]*|locale"
    r"|model|engine|provider|vendor|version|wer|cer|status|errors?|code|id|url|count|is_final)"
    r"(?:[\W_]+(?:name|pct|percent|s|secs?|seconds|avg|mean|min|max))?\W*$"
)
_TRANSCRIPT_HEADER = re.compile(
    r"(?:human|manual|true|correct(?:ed)?|ref(?:erence)?|gold|user|caller)?transcript(?:ion)?s?(?:text)?"
    r"|(?:groundtruth|gold|reference|user)text|groundtruth"
)


def split_column_options(assignments: Iterable[str]) -> tuple[list[str], list[str]]:
    """Split `--column` values into the assignments for turn tables and the `name=` headers for name lists."""
    parsed = [(assignment, *assignment.partition("=")[::2]) for assignment in assignments]
    return (
        [assignment for assignment, column_name, _ in parsed if normalize_header(column_name) != "name"],
        [header for _, column_name, header in parsed if normalize_header(column_name) == "name"],
    )


def parse_columns(assignments: Iterable[str]) -> dict[str, str]:
    """Parse `--column` values. The repeatable `ignore=HEADER` and `assistant=ROLE` get one prefixed key per value."""
    columns = {}
    for assignment in assignments:
        key, separator, header = map(str.strip, assignment.partition("="))
        column_name = resolve_column(key, {}) or (key.lower() if re.fullmatch("(?i)asr_.+", key) else None)
        if (prefix := f"{key.lower()}:") in (IGNORE_PREFIX, ASSISTANT_PREFIX):
            column_name = prefix + normalize_header(header)
        if not (separator and header and column_name):
            raise RehearError(
                f"--column {assignment}: expected COLUMN=HEADER, with one of {', '.join(_COLUMN_NAMES)}, asr_NAME, "
                "ignore; or assistant=ROLE"
            )
        columns[column_name] = header
    return columns


def is_ignored(header: str, columns: ColumnMapping) -> bool:
    return IGNORE_PREFIX + normalize_header(header) in columns


def is_metadata_name(name: str) -> bool:
    return bool(_METADATA_NAME.search(name))


def is_transcript_header(header: str) -> bool:
    return bool(_TRANSCRIPT_HEADER.fullmatch(normalize_header(header)))


def is_text_column(column_name: str | None) -> bool:
    return column_name == "user" or (column_name or "").startswith("asr")


def is_user_turn_column(column_name: str | None) -> bool:
    return is_text_column(column_name) or column_name in ("acts", "state", "content")


def get_mapped_headers(columns: ColumnMapping) -> dict[str, str]:
    return {name: header for name, header in columns.items() if not name.startswith((IGNORE_PREFIX, ASSISTANT_PREFIX))}


def resolve_column(header: str, columns: ColumnMapping) -> str | None:
    """Return the canonical column name for `header`, or `None` if the column is not read."""
    key = normalize_header(header)
    if names := [name for name, mapped in get_mapped_headers(columns).items() if normalize_header(mapped) == key]:
        return names[0]
    match = _RECOGNISER_HEADER.fullmatch(header.strip())
    asr_column = match and not is_metadata_name(match[1]) and f"asr_{match[1].lower()}"
    name = _COLUMNS_BY_HEADER.get(key) or asr_column or None
    return None if name in columns or is_ignored(header, columns) else name


def check_headers(
    headers: Sequence[str], columns: ColumnMapping, location: str, *, check_required: bool = True
) -> list[str | None]:
    """Return the canonical name of each header. Reject duplicates and, if `check_required`, missing columns."""
    names = [resolve_column(header, columns) for header in headers]
    available = ", ".join(map(repr, headers[:20])) or "none"
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise RehearError(f"{location}: {count} columns map to '{name}'; select one with --column {name}=HEADER")
    if not check_required:
        return names
    if missing_headers := [header for name, header in get_mapped_headers(columns).items() if name not in names]:
        raise RehearError(f"{location}: no column '{missing_headers[0]}' among {available}")
    if "role" in names and "content" not in names:
        raise RehearError(
            f"{location}: 'role' needs a column 'content', which is not among {available}; "
            "set --column content=HEADER or --column ignore=role"
        )
    if not any(is_user_turn_column(name) for name in names if name != "content" or "role" in names):
        hint = "asr=HEADER" + " or --column role=HEADER" * ("content" in names)
        raise RehearError(f"{location}: no column 'asr' or 'user' among {available}; set --column {hint}")
    # A table with only `asr`, `user` and `acts` columns needs no `dialogue_id`: each row is a dialogue.
    is_single_turn = all(
        is_text_column(name) or name == "acts" or is_ignored(header, columns) or _RECOGNISER_HEADER.fullmatch(header)
        for header, name in zip(headers, names, strict=True)
    )
    if "dialogue_id" not in names and "role" not in names and not is_single_turn:
        raise RehearError(f"{location}: no column 'dialogue_id' among {available}; set --column dialogue_id=HEADER")
    return names
