"""Header, delimiter and quoting detection for CSV and TSV files, and spreadsheet formula escaping."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from ..errors import RehearError
from .read_context import ReadContext
from .text_files import MAX_LINE_CHARACTERS, read_lines

MAX_HEADER_LINES = 30
_DELIMITERS = ",;\t|"
_FORMULA_PREFIXES = ("=", "+", "-", "@")
_TOTAL_LABEL = re.compile(
    r"(?i)(?:\S+ )?(?:(?:sub-?)?totals?|totale|totaal|sum|summe|gesamt|average|mean|count|合计|合計|итого)"
    r"(?: ?\(.*\)| rows| turns| calls)?:?"
)
_NUMBER = re.compile(r"[-+]?[\d.,\s]*\d[\d.,\s]*%?")

csv.field_size_limit(MAX_LINE_CHARACTERS)


class TableHeader(NamedTuple):
    line_number: int
    delimiter: str
    cells: list[str]


class TextTable(NamedTuple):
    """A delimited file or a worksheet. `rows` holds the location and the cells of each row below the header."""

    header_location: str
    headers: list[str]
    rows: Iterable[tuple[str, list[str]]]
    delimiter: str = ""


def normalize_header(header: str) -> str:
    """Return a comparison key under which `Dialogue ID` equals `dialogue_id`."""
    return "".join(filter(str.isalnum, header.casefold()))


def find_header(lines: Iterable[str], is_known_column: Callable[[str], bool]) -> TableHeader:
    """Return the header among the leading `lines`, under the delimiter that fits it best."""
    candidates = [
        TableHeader(
            index, delimiter, next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
        )
        for index, line in enumerate(islice(lines, MAX_HEADER_LINES), 1)
        for delimiter in _DELIMITERS
    ]
    return select_header(candidates, is_known_column)


def select_header(candidates: Sequence[TableHeader], is_known_column: Callable[[str], bool]) -> TableHeader:
    """Return the candidate with the most known columns, then the most cells: a title may also name a column.

    If none has a known column, return the one with the most cells, for the error message.
    """
    return max(
        candidates,
        key=lambda header: (sum(map(is_known_column, header.cells)), sum(map(bool, header.cells)), len(header.cells)),
        default=TableHeader(0, ",", []),
    )


def trim_blank_cells(cells: Sequence[str]) -> list[str]:
    """Remove the trailing blank cells."""
    return list(cells[: max((index for index, cell in enumerate(cells, 1) if cell.strip()), default=0)])


def open_delimited_table(path: Path, header: TableHeader, context: ReadContext) -> TextTable:
    headers = trim_blank_cells(header.cells)

    def read_body() -> Iterator[str]:
        return islice(read_lines(path, context.encoding), header.line_number, None)

    def read_rows() -> Iterator[tuple[str, list[str]]]:
        for line_number, line in zip(range(1, header.line_number), read_lines(path, context.encoding), strict=False):
            if normalize_header(line) not in ("", "sep"):
                context.skipped.record(f"{path}, line {line_number}", "skipped a line above the header")
        has_literal_quotes = header.delimiter == "\t" and _has_literal_quotes(read_body, len(header.cells))
        if has_literal_quotes:
            context.skipped.record(path, "quotes do not enclose whole cells, so every quote is read as text")
        quoting: Literal[0, 3] = csv.QUOTE_NONE if has_literal_quotes else csv.QUOTE_MINIMAL
        rows = csv.reader(read_body(), delimiter=header.delimiter, quoting=quoting, skipinitialspace=True, strict=True)
        line_number = header.line_number + 1
        try:
            for cells in rows:
                yield f"{path}, line {line_number}", cells
                line_number = header.line_number + rows.line_num + 1
        except csv.Error as error:
            reason = "unterminated quoted field" if "end of data" in str(error) else error
            if "expected after" in str(error):
                reason = (
                    'text follows a closing quote; enclose the whole cell in quotes, and write each inner one as ""'
                )
            raise RehearError(f"{path}, line {line_number}: {reason}") from error

    return TextTable(f"{path}, line {max(header.line_number, 1)}", headers, read_rows(), header.delimiter)


def _has_literal_quotes(read_body: Callable[[], Iterator[str]], column_count: int) -> bool:
    """Return whether a tab-separated body has one complete row per line, which CSV quoting would reject or merge.

    Excel quotes the cells of a TSV file, whereas database exports and `"\\t".join` write quotes as they are.
    """
    if any(line.count("\t") != column_count - 1 for line in read_body() if line.strip()):
        return False
    rows = csv.reader(read_body(), delimiter="\t", skipinitialspace=True, strict=True)
    try:
        return any(
            rows.line_num != row_count or (len(cells) < column_count and any(map(str.strip, cells)))
            for row_count, cells in enumerate(rows, 1)
        )
    except csv.Error:
        return True


def iterate_data_rows(table: TextTable, min_cell_count: int) -> Iterator[tuple[str, list[str]]]:
    """Yield the rows of `table`, except blank rows and the repeated headers of concatenated files."""
    header_keys, column_count = list(map(normalize_header, table.headers)), len(table.headers)
    for location, cells in table.rows:
        if not any(map(str.strip, cells)):
            continue
        if len(cells) > column_count and any(map(str.strip, cells[column_count:])):
            hint = f"quote text that contains {table.delimiter!r}" if table.delimiter else "add a header to each column"
            raise RehearError(f"{location}: {len(trim_blank_cells(cells))} cells, expected {column_count}; {hint}")
        if len(cells) < min_cell_count:
            raise RehearError(
                f"{location}: {len(cells)} cell{'s' * (len(cells) > 1)}, expected {column_count}; add a "
                f"{table.delimiter!r} for each empty cell, or delete the line if it is not a row of the table"
            )
        is_header = normalize_header(cells[0]) == header_keys[0]
        if not is_header or list(map(normalize_header, cells[:column_count])) != header_keys:
            yield location, cells[:column_count]


class UnreadableCell(str):
    """A worksheet cell without a usable value. Its text is the reason."""

    __slots__ = ()


def check_cell(cell: str, location: str, header: str) -> str:
    if isinstance(cell, UnreadableCell):
        raise RehearError(f"{location}: the cell in the column {header!r} {cell}")
    return unescape_formula(cell)


def is_number(cell: str) -> bool:
    return len(cell) < 40 and bool(_NUMBER.fullmatch(cell.strip()))


def is_total_row(cells: Sequence[str]) -> bool:
    """Return whether the first non-blank cell is a label such as `Total`, and all other cells are numbers."""
    label, *values = filter(str.strip, cells)
    is_label = len(label) < 80 and bool(_TOTAL_LABEL.fullmatch(label.strip()))
    return is_label and all(is_number(value) or isinstance(value, UnreadableCell) for value in values)


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `cell` as a formula."""
    return f"'{cell}" if cell.lstrip("' \t\r\n").startswith(_FORMULA_PREFIXES) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and escape_formula(cell[1:]) == cell else cell
