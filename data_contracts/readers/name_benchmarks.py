"""Reads the rows of name repair benchmarks. See docs/name-scorer.md for the format."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from ..errors import RehearError
from ..utterances import Utterance
from ..validation import format_validation_error
from .name_lists import read_name_list
from .text_files import get_format_suffix, read_json_lines


class _NameRecord(BaseModel):
    name: str


class _Row(BaseModel):
    call: str
    asr: dict[str, list[str]]
    user: str | None = None
    names: tuple[str, ...] | None = None
    item: str = "name"
    attempt: int = 0
    value: str | None = None


def read_sentence_rows(path: Path) -> list[Utterance]:
    """Return the rows that have a transcript in `user`, each with every recogniser's 1-best."""
    utterances = [
        Utterance(row.call, row.user, tuple(nbest[0] if nbest else "" for nbest in row.asr.values()), row.names)
        for row in _read_records(path, _Row)
        if row.user is not None and row.asr
    ]
    if not utterances:
        raise RehearError(f"{path}: no row has both 'user' and 'asr'")
    return utterances


def read_lookup_rows(path: Path, *, first_attempts_only: bool) -> list[Utterance]:
    """Return the rows whose `value` is a name, each with the first recogniser's N-best list."""
    utterances = [
        Utterance(row.call, row.value, tuple(next(iter(row.asr.values()), ())))
        for row in _read_records(path, _Row)
        if row.value is not None and row.item == "name" and not (first_attempts_only and row.attempt)
    ]
    if not utterances:
        raise RehearError(f"{path}: no row has a name in 'value'")
    return utterances


def read_benchmark_names(path: Path) -> list[str]:
    """Return the sorted, distinct names of a name list, or of JSON Lines records with a `name`."""
    if get_format_suffix(path) != ".jsonl":
        return sorted(set(read_name_list(path)))
    return sorted({record.name for record in _read_records(path, _NameRecord)})


def _read_records[T: BaseModel](path: Path, record_type: type[T]) -> list[T]:
    rows = []
    for location, record in read_json_lines(path):
        try:
            rows.append(record_type.model_validate(record))
        except ValidationError as error:
            raise RehearError(f"{location}: {format_validation_error(error)}") from error
    return rows
