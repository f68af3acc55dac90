"""Extracts a column from an HTML table, resolving row and column spans."""

import re
from collections.abc import Sequence

from lxml.html import HtmlElement

from .name_cleaning import clean_name, get_element_text

_MAX_COLUMN_COUNT = 200
_MAX_HEADER_ROW_COUNT = 6

GridRow = list[HtmlElement | None]


def extract_column_cells(table: HtmlElement, header_names: Sequence[str]) -> list[HtmlElement] | None:
    """Return the cells under the first of `header_names` that `table` contains, or None if it contains none.

    `Station name > English` selects a nested header.
    """
    grid = _build_grid(table)
    header_count = _count_header_rows(grid)
    paths = [
        [_get_cell_key(row[index]) for row in grid[:header_count] if index < len(row)]
        for index in range(_count_columns(grid))
    ]
    indices = (index for name in header_names for index, path in enumerate(paths) if _is_header_match(path, name))
    if (index := next(indices, None)) is None:
        return None
    header_row = next(row for row in reversed(grid[:header_count]) if index < len(row))
    header_span = header_row.count(header_row[index])
    cells = [
        cell
        for row in grid[header_count:]
        # Skip cells wider than their header (dividers and comments) and repeated header rows.
        if index < len(row) and (cell := row[index]) is not None and row.count(cell) <= header_span
        if not (
            _get_cell_key(cell) in paths[index]
            and (cell.tag == "th" or list(map(_get_cell_key, row)) == list(map(_get_cell_key, header_row)))
        )
    ]
    return list(dict.fromkeys(cells))


def list_table_headers(table: HtmlElement) -> list[str]:
    grid = _build_grid(table)
    return [
        clean_name(get_element_text(cell))
        for row in grid[: _count_header_rows(grid)]
        for cell in row
        if cell is not None
    ]


def _build_grid(table: HtmlElement) -> list[GridRow]:
    """Return the rows of `table`, with a spanning cell repeated at each position it covers. Footer rows are omitted."""
    grid: list[GridRow] = []
    for group in table.xpath(". | ./thead | ./tbody"):
        spans: dict[int, tuple[HtmlElement, int]] = {}
        for row_index, row in enumerate(group.xpath("./tr[not(contains(@class, 'sortbottom'))]")):
            spans = {index: (cell, last_row) for index, (cell, last_row) in spans.items() if last_row >= row_index}
            index = 0
            for cell in row.xpath("./td | ./th"):
                while index in spans:
                    index += 1
                # In HTML, rowspan=0 extends to the end of the row group.
                last_row = row_index + (_parse_span(cell, "rowspan") or 1 << 30) - 1
                end = min(index + (_parse_span(cell, "colspan") or 1), _MAX_COLUMN_COUNT)
                spans |= dict.fromkeys(range(index, end), (cell, last_row))
                index = end
            if spans:
                grid.append([spans[i][0] if i in spans else None for i in range(max(spans) + 1)])
    return grid


def _parse_span(cell: HtmlElement, attribute: str) -> int:
    digits = re.match(r"\s*([0-9]{1,6})", cell.get(attribute, ""))
    return int(digits[1]) if digits else 1


def _count_columns(grid: list[GridRow]) -> int:
    return max(map(len, grid), default=0)


def _count_header_rows(grid: list[GridRow]) -> int:
    """Count the leading `th` rows and any title rows above them. Without `th` rows, the next row is the header."""
    width, title_count, header_count = max((len(set(row) - {None}) for row in grid), default=0), 0, 0
    for row_number, row in enumerate(grid[:_MAX_HEADER_ROW_COUNT], 1):
        cells = {cell for cell in row if cell is not None}
        if len(cells) == 1 < width:
            if header_count:
                break
            title_count = row_number
        elif all(map(_is_header_candidate, cells)):
            header_count = row_number
            if width == 1:
                break
        else:
            break
    return header_count or title_count + 1


def _is_header_candidate(cell: HtmlElement) -> bool:
    if cell.tag == "th":
        return bool(cell.get("scope") != "row" or not get_element_text(cell))
    return not get_element_text(cell) or cell.getparent().getparent().tag == "thead"


def _get_cell_key(cell: HtmlElement | None) -> str:
    return "" if cell is None else _normalize_header(get_element_text(cell))


def _normalize_header(text: str) -> str:
    return "".join(filter(str.isalnum, clean_name(text).casefold()))


def _is_header_match(path: list[str], name: str) -> bool:
    remaining = iter(path)
    return all(_normalize_header(part) in remaining for part in name.split(">"))
