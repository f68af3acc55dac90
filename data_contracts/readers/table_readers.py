"""Readers of the rows of a table of turns: CSV, TSV, Excel, Parquet and JSON objects."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..errors import RehearError
from .chat_logs import describe_unspoken_message, has_content_key
from .csv_dialect import (
    TableHeader,
    TextTable,
    check_cell,
    find_header,
    is_number,
    is_total_row,
    iterate_data_rows,
    open_delimited_table,
)
from .literal_cells import parse_literal_cell
from .read_context import ReadContext
from .table_rows import (
    TableRow,
    check_headers,
    is_ignored,
    is_text_column,
    is_transcript_header,
    is_user_turn_column,
    resolve_column,
)
from .text_files import read_lines
from .turn_ids import is_blank

_MESSAGE_COLUMNS = ("dialogue_id", "turn", "split", "role", "content")


def find_turns_header(path: Path, context: ReadContext) -> TableHeader:
    return find_header(read_lines(path, context.encoding), lambda cell: bool(resolve_column(cell, context.columns)))


def is_turns_header(headers: Sequence[str], context: ReadContext) -> bool:
    """Return whether a `.txt` file or a worksheet with `headers` is a table of turns, and not prose or notes."""
    names = [resolve_column(header, context.columns) for header in headers]
    return any(map(is_user_turn_column, names)) and (len(set(names) - {None}) > 1 or names == ["asr"])


def read_delimited_rows(path: Path, context: ReadContext) -> Iterator[TableRow]:
    yield from read_table_rows(open_delimited_table(path, find_turns_header(path, context), context), context)


def read_table_rows(table: TextTable, context: ReadContext) -> Iterator[TableRow]:
    selector = _ColumnSelector(table.headers, table.header_location, context)
    previous_id, last_row, row_count = "", None, 0
    for location, cells in iterate_data_rows(table, len(table.headers)):
        if is_total_row(cells) and _is_summary(selector.select_cells(cells, location)):
            context.skipped.record(location, "skipped a total row", list_all=True)
            continue
        row = {name: check_cell(cell, location, name) for name, cell in selector.select_cells(cells, location).items()}
        _check_data_row(row, previous_id, location, context)
        if "role" in row:
            row["content"] = parse_literal_cell(row["content"], location)
        yield location, row
        previous_id, last_row, row_count = row.get("dialogue_id") or previous_id, (location, row), row_count + 1
    if last_row and row_count > 2:
        texts = [cell.strip() for name, cell in last_row[1].items() if is_text_column(name)]
        if len(texts) > 1 and set(texts) == {str(row_count - 1)} and not last_row[1].get("turn"):
            context.skipped.record(last_row[0], "read the last row as a turn, although it holds the row count")


def _is_summary(row: dict[str, str]) -> bool:
    """Return whether a row that matches `is_total_row` is not a caller who says "total"."""
    texts = [cell for name, cell in row.items() if (is_text_column(name) or name == "content") and cell.strip()]
    return not texts or any(map(is_number, texts)) or any(type(cell) is not str for cell in texts)


def _check_data_row(row: dict[str, str], previous_id: str, location: str, context: ReadContext) -> None:
    """Reject a footer, or the header of a concatenated file with other columns."""
    dialogue_id = row.get("dialogue_id", "").strip()
    if dialogue_id == previous_id:
        return
    if (
        " " in dialogue_id
        and " " not in previous_id
        and previous_id
        and sum(not is_blank(c) for c in row.values()) == 1
    ):
        raise RehearError(f"{location}: the row has only the dialogue_id {dialogue_id!r}; delete it if it is a footer")
    if not is_number(dialogue_id) and all(resolve_column(cell, context.columns) for cell in row.values()):
        raise RehearError(f"{location}: a second header with different columns; pass the tables as separate files")


def read_parquet_rows(path: Path, context: ReadContext) -> Iterator[TableRow]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            selector = _ColumnSelector(file.schema_arrow.names, str(path), context)
            selector.record_unread_columns(str(path))
            names = {header: name for header, name in zip(selector.headers, selector.names, strict=True) if name}
            batches = file.iter_batches(1024, columns=list(names), use_threads=False)
            for row_number, record in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                if any(cell is not None for cell in record.values()):
                    yield f"{path}, row {row_number}", {names[header]: cell for header, cell in record.items()}
    except (pa.ArrowException, OSError) as error:
        raise RehearError(f"{path}: not readable as Parquet: {error}") from error


def parse_json_rows(records: Iterable[tuple[str, Any]], context: ReadContext) -> Iterator[TableRow]:
    """Convert (location, JSON object) pairs to rows. Only the first turn must have all required columns."""

    @lru_cache(maxsize=64)
    def create_selector(keys: tuple[str, ...]) -> _ColumnSelector:
        is_first_turn = not has_rows and not any(resolve_column(key, context.columns) == "role" for key in keys)
        return _ColumnSelector(keys, location, context, check_required=is_first_turn)

    has_rows = False
    for location, record in records:
        if not isinstance(record, dict):
            raise RehearError(f'{location}: expected an object, such as {{"dialogue_id": ..., "asr": ...}}')
        # The `call_id` of a tool call is not a dialogue id, so such items are removed before grouping.
        if description := describe_unspoken_message(record):
            context.skipped.record(location, f"skipped {description}")
            continue
        selector = create_selector(tuple(record))
        if "role" in selector.names and has_content_key(record):
            yield (
                location,
                record | {name: record[key] for key, name in zip(record, selector.names, strict=True) if name},
            )
        else:
            yield location, selector.select_cells(list(record.values()), location)
        has_rows = True


class _ColumnSelector:
    """Selects the cells of a row by canonical column name, and records each other column that has a value."""

    def __init__(
        self, headers: Sequence[str], location: str, context: ReadContext, *, check_required: bool = True
    ) -> None:
        names = check_headers(headers, context.columns, location, check_required=check_required)
        if "role" in names:
            names = [name if name in _MESSAGE_COLUMNS else None for name in names]
        else:
            names = [None if name == "content" else name for name in names]
        self.headers, self.names, self._context = headers, names, context
        self._unreported_indices = [
            index
            for index, header in enumerate(headers)
            if not names[index] and not is_ignored(header, context.columns)
        ]

    def select_cells[T](self, cells: Sequence[T], location: str) -> dict[str, T]:
        for index in [index for index in self._unreported_indices if not is_blank(cells[index])]:
            self._record_unread_column(index, location)
        return {name: cell for name, cell in zip(self.names, cells, strict=True) if name}

    def record_unread_columns(self, location: str) -> None:
        for index in list(self._unreported_indices):
            self._record_unread_column(index, location)

    def _record_unread_column(self, index: int, location: str) -> None:
        header = self.headers[index].strip()
        if self._context.check_labels and is_transcript_header(header) and {"user", "role"}.isdisjoint(self.names):
            raise RehearError(
                f"{location}: the column {header!r} is not mapped; pass --column 'user={header}' if it holds the "
                f"reference transcripts, or --column 'ignore={header}'"
            )
        self._unreported_indices.remove(index)
        label = repr(header[:80]) if header else f"{index + 1}, which has no header"
        self._context.skipped.record(location, f"skipped the column {label}; --column maps or ignores it")
