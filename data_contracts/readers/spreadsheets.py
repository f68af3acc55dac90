"""Excel workbooks (`.xlsx`), read as tables of strings. Import this module lazily: it loads openpyxl."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from ..errors import RehearError
from .csv_dialect import MAX_HEADER_LINES, TableHeader, TextTable, UnreadableCell, select_header, trim_blank_cells
from .read_context import ReadContext

MAX_UNCOMPRESSED_BYTES = 2_000_000_000

# These warnings concern styles and extensions that openpyxl would drop when saving.
warnings.filterwarnings("ignore", module=r"openpyxl\.")


def read_worksheets(
    path: Path, is_known_column: Callable[[str], bool], is_table: Callable[[list[str]], bool], context: ReadContext
) -> Iterator[TextTable]:
    """Yield each visible worksheet whose headers satisfy `is_table`, or else the first, for the caller to reject."""
    with ExitStack() as stack:

        @cache
        def open_workbook(*, data_only: bool) -> Any:
            with _report_corruption(path):
                return stack.enter_context(closing(load_workbook(path, read_only=True, data_only=data_only)))

        with _report_corruption(path), zipfile.ZipFile(path) as archive:
            uncompressed_bytes = sum(member.file_size for member in archive.infolist())
        if uncompressed_bytes > MAX_UNCOMPRESSED_BYTES:
            raise RehearError(
                f"{path}: over the limit of {MAX_UNCOMPRESSED_BYTES:,} uncompressed bytes; save it as CSV"
            )
        rejected_tables, has_table = [], False
        for sheet in open_workbook(data_only=False).worksheets:
            location = f"{path}, sheet {sheet.title!r}"
            if sheet.sheet_state != "visible":
                context.skipped.record(location, "skipped a hidden sheet", list_all=True)
                continue
            rows = _read_sheet(path, sheet, lambda title: open_workbook(data_only=True)[title])
            leading_rows = list(islice(rows, MAX_HEADER_LINES))
            candidates = [TableHeader(index, "", cells) for index, cells in enumerate(leading_rows, 1)]
            header = select_header(candidates, is_known_column)
            headers, body = trim_blank_cells(header.cells), chain(leading_rows[header.line_number :], rows)
            table = TextTable(f"{location}, row {header.line_number}", headers, _locate_rows(body, location, header))
            if is_table(headers):
                for index, cells in enumerate(leading_rows[: header.line_number - 1], 1):
                    if any(map(str.strip, cells)):
                        context.skipped.record(f"{location}, row {index}", "skipped a row above the header")
                has_table = True
                yield table
            elif headers or any(any(map(str.strip, cells)) for cells in rows):
                context.skipped.record(location, "skipped a sheet without the expected columns", list_all=True)
                rejected_tables.append(table)
        if not has_table:
            yield from rejected_tables[:1]


@contextmanager
def _report_corruption(path: Path) -> Iterator[None]:
    try:
        yield
    except RehearError:
        raise
    except Exception as error:  # openpyxl passes on the exceptions of zipfile, of the XML parser and of its own code.
        raise RehearError(f"{path}: not readable as an Excel workbook (corrupt or encrypted): {error}") from error


def _locate_rows(rows: Iterator[list[str]], location: str, header: TableHeader) -> Iterator[tuple[str, list[str]]]:
    for row_number, cells in enumerate(rows, header.line_number + 1):
        yield f"{location}, row {row_number}", cells + [""] * (len(header.cells) - len(cells))


def _read_sheet(path: Path, sheet: Any, open_value_sheet: Callable[[str], Any]) -> Iterator[list[str]]:
    """Yield the cells of `sheet`. openpyxl returns formulas or their results, so the results need a second pass."""
    value_rows = None
    with _report_corruption(path):
        for row_index, row in enumerate(_iterate_rows(sheet)):
            if value_rows is None and any(cell.data_type == "f" for cell in row):
                value_rows = islice(_iterate_rows(open_value_sheet(sheet.title)), row_index, None)
            value_row = row if value_rows is None else next(value_rows)
            yield [
                _format_cell(value, is_formula=cell.data_type == "f")
                for cell, value in zip(row, value_row, strict=True)
            ]


def _iterate_rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # Some writers declare the size A1:A1, at which openpyxl would stop reading.
    yield from sheet.iter_rows()


def _format_cell(cell: Any, *, is_formula: bool) -> str:
    """Return the value of `cell` as the user typed it. Excel stores `007`, `6:30` and `50%` as formatted numbers."""
    match value := cell.value:
        case None if is_formula and cell.data_type == "n":
            return UnreadableCell("is a formula without a saved result; open the file in Excel and save it")
        case None:
            return ""
        case str() if cell.data_type == "e":
            return UnreadableCell(f"holds the Excel error {value}")
        case str():
            return str(unescape(value))
        case bool():
            return str(value).upper()
        case int() | float() if cell.number_format.endswith("%"):
            return f"{value * 100:.15g}%"
        case int() | float():
            text = str(value) if isinstance(value, int) else f"{value:.15G}"
            return text.zfill(len(cell.number_format)) if re.fullmatch("0+", cell.number_format) else text
        case datetime.time():
            is_twelve_hour = "AM/PM" in cell.number_format.upper()
            text = value.strftime(("%I:%M" if is_twelve_hour else "%H:%M") + ":%S" * bool(value.second))
            text = text if "hh" in cell.number_format.lower() else text.removeprefix("0")
            return text + (" AM" if value.hour < 12 else " PM") * is_twelve_hour
        case _:
            return str(value).removesuffix(" 00:00:00")
