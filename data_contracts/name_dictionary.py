"""The name dictionary: a Parquet table with one row per name and source."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from .errors import RehearError
from .parquet import TableFormat, make_required_field

_REQUIRED_COLUMNS = ("name", "kind", "source")
_COLUMNS = [
    *(make_required_field(column, pa.string()) for column in _REQUIRED_COLUMNS),
    pa.field("licence", pa.string()),
    pa.field("first_seen", pa.date32()),
    pa.field("last_seen", pa.date32()),
]
DICTIONARY_TABLE = TableFormat("dictionary", 1, pa.schema(_COLUMNS))


class DictionaryEntry(NamedTuple):
    name: str
    kind: str
    source: str
    licence: str | None = None
    first_seen: date | None = None
    last_seen: date | None = None


def write_dictionary(entries: Iterable[DictionaryEntry], path: Path) -> None:
    DICTIONARY_TABLE.write((entry._asdict() for entry in entries), path)


def read_dictionary(path: Path) -> list[DictionaryEntry]:
    """Read a rehear dictionary, or any Parquet file with the columns `name`, `kind` and `source`."""
    try:
        table = pq.read_table(path)
        if b"rehear.format" in (table.schema.metadata or {}):
            DICTIONARY_TABLE.validate_file(path)
        for column in _REQUIRED_COLUMNS:
            if column not in table.column_names or table[column].null_count:
                raise RehearError(f"{path}: not a dictionary: the column '{column}' is missing or contains nulls")
        columns = [
            table[field.name].cast(field.type) if field.name in table.column_names else pa.nulls(len(table))
            for field in DICTIONARY_TABLE.schema
        ]
    except (pa.ArrowException, OSError) as error:
        raise RehearError(f"{path}: not readable as a dictionary: {error}") from error
    return list(map(DictionaryEntry, *(column.to_pylist() for column in columns), strict=True))
