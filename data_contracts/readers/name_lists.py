"""User-provided name lists in text, CSV, TSV, Excel, JSON and Parquet files."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ..config.sources import NameSource
from ..errors import RehearError
from ..name_entries import NameInput, split_aliases
from .csv_dialect import (
    MAX_HEADER_LINES,
    TableHeader,
    TextTable,
    check_cell,
    find_header,
    is_total_row,
    iterate_data_rows,
    normalize_header,
    open_delimited_table,
)
from .read_context import ReadContext
from .text_files import get_format_suffix, parse_json, read_json_text, read_lines

MAX_CHARACTERS = 500_000_000

_ALIASES_COLUMN = "aliases"
_ALIAS_SEPARATOR = re.compile(r"[;|,\n]")

type _NameRow = tuple[str | None, str]
"""A name, and the text of its aliases."""


def read_name_list(path: Path, columns: Sequence[str] = (), encoding: str | None = None) -> list[str]:
    """Return the names of `read_name_entries` without their aliases."""
    return split_aliases(read_name_entries(path, columns, encoding))[0]


def read_name_entries(path: Path, columns: Sequence[str] = (), encoding: str | None = None) -> list[NameInput]:
    """Read the first of `columns` (default: `name`) that the file has, and any `aliases` column.

    A text file has one name per line.
    """
    context, entries, character_count = ReadContext(encoding=encoding), list[NameInput](), 0
    try:
        for value, alias_text in _read_values(path, columns or ["name"], context):
            if (character_count := character_count + len(value or "") + len(alias_text) + 1) > MAX_CHARACTERS:
                raise ValueError(f"over the limit of {MAX_CHARACTERS:,} characters")
            if name := _collapse_spaces(value or ""):
                aliases = (
                    [*filter(None, map(_collapse_spaces, _ALIAS_SEPARATOR.split(alias_text)))] if alias_text else []
                )
                entries.append({"name": name, "aliases": aliases} if aliases else name)
        split_aliases(entries)  # rejects the lone surrogates that JSON escapes can produce
    except ValueError as error:
        raise RehearError(f"{path}: {error}") from error
    if not entries:
        raise RehearError(f"{path}: no names found")
    context.skipped.emit_warnings()
    return entries


def detect_name_source(path: Path, columns: Sequence[str] = (), encoding: str | None = None) -> NameSource:
    """Return a `dictionary` source if `path` has that schema, or else a `list` whose `kind` is from the file name."""
    if not path.is_file():
        raise RehearError(f"{path}: no such file")
    if path.suffix.lower() == ".parquet":
        import pyarrow as pa
        import pyarrow.parquet as pq

        with suppress(pa.ArrowException):
            if {"name", "kind", "source"} <= set(pq.read_schema(path).names):
                return NameSource(type="dictionary", path=str(path))
    entity_type = f"list {path.name.partition('.')[0]}"[:100]
    column_names = [*columns, "name"] if columns else []
    return NameSource(type="list", kind=entity_type, path=str(path), column=column_names, encoding=encoding)


def _collapse_spaces(text: str) -> str:
    return " ".join(text.replace("\0", " ").split())


def _read_values(path: Path, column_names: Sequence[str], context: ReadContext) -> Iterable[_NameRow]:
    suffix = get_format_suffix(path)
    if suffix == ".parquet":
        return _read_parquet_names(path, column_names, context)
    if suffix == ".json":
        content = parse_json(read_json_text(path, context.encoding), str(path))
        return _parse_json_names(content, column_names, str(path), context)
    if suffix == ".xlsx":
        return _read_workbook_names(path, column_names, context)
    if suffix not in (".csv", ".tsv", ".txt"):
        raise ValueError("unknown format; expected a .txt, .csv, .tsv, .xlsx, .json or .parquet file")
    lines = list(islice(read_lines(path, context.encoding), MAX_HEADER_LINES))
    header = _find_name_header(lines, column_names)
    if suffix == ".txt" and "name" in column_names:
        has_header = _has_name_column(header.cells, column_names)
        # A later line that reads "Name" is a name, and not a header below a title.
        if not has_header or (len(header.cells) == 1 and any(map(str.strip, lines[: header.line_number - 1]))):
            return ((name, "") for name in _read_text_names(path, context))
    return _parse_table_names(open_delimited_table(path, header, context), column_names, context)


def _read_text_names(path: Path, context: ReadContext) -> Iterator[str]:
    for line_number, line in enumerate(read_lines(path, context.encoding), 1):
        _check_tabs(line, f"{path}, line {line_number}")
        yield from line.splitlines()


def _check_tabs(name: str, location: str) -> None:
    if "\t" in name.strip():
        raise RehearError(
            f"{location}: tabs separate several columns in {name.strip()[:80]!r}; add a tab-separated header line with "
            "a column 'name', or pass --column name=HEADER"
        )


def _read_parquet_names(path: Path, column_names: Sequence[str], context: ReadContext) -> list[_NameRow]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        headers = pq.read_schema(path).names
        column, alias_column = _select_column(column_names, headers, str(path), context), _find_alias_column(headers)
        table = pq.read_table(path, columns=list({column, alias_column or column}))
        aliases = table[alias_column].to_pylist() if alias_column else [None] * len(table)
        return list(zip(table[column].cast(pa.string()).to_pylist(), map(_format_aliases, aliases), strict=True))
    except pa.ArrowException as error:
        raise ValueError(error) from error


def _read_workbook_names(path: Path, column_names: Sequence[str], context: ReadContext) -> Iterator[_NameRow]:
    from .spreadsheets import read_worksheets

    tables = read_worksheets(
        path,
        lambda header: _has_name_column([header], column_names),
        lambda headers: _has_name_column(headers, column_names),
        context,
    )
    for table in tables:
        yield from _parse_table_names(table, column_names, context)


def _has_name_column(headers: Sequence[str], column_names: Sequence[str]) -> bool:
    return not set(map(normalize_header, column_names)).isdisjoint(map(normalize_header, headers))


def _find_name_header(lines: Sequence[str], column_names: Sequence[str]) -> TableHeader:
    for column_name in column_names:
        header = find_header(lines, lambda cell: _has_name_column([cell], [column_name]))  # noqa: B023
        if _has_name_column(header.cells, [column_name]):
            return header
    return find_header(lines, lambda _: False)


def _select_column(column_names: Sequence[str], headers: Sequence[str], location: str, context: ReadContext) -> str:
    """Return the header of the first of `column_names` that exists, and record the other headers as skipped."""
    for column_name in column_names:
        if matches := [header for header in headers if _has_name_column([header], [column_name])]:
            if len(matches) > 1:
                raise ValueError(f"{len(matches)} columns are named '{column_name}'; rename all but one")
            read_headers = (matches[0], _find_alias_column(headers))
            if skipped_headers := [
                header.strip() for header in headers if header not in read_headers and header.strip()
            ]:
                context.skipped.record(location, f"read {matches[0]!r}, and skipped {_format_headers(skipped_headers)}")
            return matches[0]
    available = _format_headers(headers) or "none"
    raise ValueError(f"no column '{column_names[0]}' among {available}; set column, or --column name=HEADER")


def _find_alias_column(headers: Sequence[str]) -> str | None:
    return next((header for header in headers if _has_name_column([header], [_ALIASES_COLUMN])), None)


def _format_aliases(value: Any) -> str:
    """Return a JSON or Parquet value as the text of a table cell."""
    aliases = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(alias, str) for alias in aliases):
        raise ValueError(f"'{_ALIASES_COLUMN}' must be a string or a list of strings, got {value!r:.80}")
    return ";".join(aliases)


def _format_headers(headers: Sequence[str]) -> str:
    return ", ".join(map(repr, headers[:20]))


def _parse_json_names(content: Any, column_names: Sequence[str], location: str, context: ReadContext) -> list[_NameRow]:
    """Extract the names from a list of strings, a list of objects or an object of lists."""
    is_object = isinstance(content, dict)
    items = content[_select_column(column_names, list(content), location, context)] if is_object else content
    if not isinstance(items, list):
        raise ValueError("expected a list of names")
    keys = list(dict.fromkeys(key for item in items if isinstance(item, dict) for key in item))
    key = (
        _select_column([*column_names, "name"] if is_object else column_names, keys, location, context) if keys else ""
    )
    values = [item.get(key) if isinstance(item, dict) else item for item in items]
    for index, value in enumerate(values):
        if isinstance(value, list | dict):
            raise ValueError(f"item {index} is not a name: expected a string, got a {type(value).__name__}")
        if value is None:
            context.skipped.record(f"{location}, item {index}", "skipped an item without a name")
    alias_key = _find_alias_column(keys)
    alias_texts = (_format_aliases(item.get(alias_key)) if isinstance(item, dict) else "" for item in items)
    return [(None if value is None else str(value), text) for value, text in zip(values, alias_texts, strict=True)]


def _parse_table_names(table: TextTable, column_names: Sequence[str], context: ReadContext) -> Iterator[_NameRow]:
    header = _select_column(column_names, table.headers, table.header_location, context)
    column_index, column_count = table.headers.index(header), len(table.headers)
    alias_header = _find_alias_column(table.headers)
    alias_index = table.headers.index(alias_header) if alias_header else column_count
    if column_count == 1 and table.delimiter:
        table = table._replace(rows=_join_cells(table))
    # A short row may have lost any of its cells, which shifts every column except the first.
    rows = iterate_data_rows(table, column_count if column_index else 1)
    next_row = next(rows, None)
    while next_row:
        (location, cells), next_row = next_row, next(rows, None)
        # Only the last row is a total, and only with a number: "Total" is also a company.
        if not next_row and sum(bool(cell.strip()) for cell in cells) > 1 and is_total_row(cells):
            context.skipped.record(location, "skipped a total row")
        elif not cells[column_index].strip():
            context.skipped.record(location, "skipped a row without a name")
        else:
            has_aliases = alias_header and alias_index < len(cells)
            alias_text = cells[alias_index] if has_aliases else ""
            yield check_cell(cells[column_index], location, header), alias_text


def _join_cells(table: TextTable) -> Iterator[tuple[str, list[str]]]:
    """Rejoin the rows of a single-column file, whose names may contain unquoted delimiters."""
    for location, cells in table.rows:
        name = (", " if table.delimiter == "," else table.delimiter).join(filter(None, cells))
        _check_tabs(name, location)
        yield location, [name]
