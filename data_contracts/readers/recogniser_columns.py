"""Verification that each `asr` column holds hypotheses, and not a status, a label or a measurement."""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from ..errors import RehearError
from .literal_cells import EMPTY_TEXT_CELL, is_literal_cell
from .read_context import ColumnMapping
from .table_rows import is_text_column
from .turn_ids import is_blank

_SAMPLE_ROW_COUNT = 200
_MIN_SIMILAR_FRACTION = 0.2
_MAX_COMPARED_CHARACTERS = 200
_METADATA_VALUE = re.compile(r"-?\d*[.,]\d+|\d+ ?(?:%|ms)|true|false|\d{4}-\d\d-\d\d[ t][\d:.+z-]+|\w+://\S+")


class RowSample:
    """Holds the leading rows of a table, and the first row with a value in each column."""

    def __init__(self) -> None:
        self.nonempty_columns: set[str] = set()
        self._rows: list[dict[str, str]] = []

    def add_row(self, cells: Mapping[str, Any]) -> None:
        new_columns = {name for name in cells.keys() - self.nonempty_columns if not is_blank(cells[name])}
        self.nonempty_columns |= new_columns
        if new_columns or len(self._rows) < _SAMPLE_ROW_COUNT:
            texts = {name: cell for name, cell in cells.items() if is_text_column(name) and isinstance(cell, str)}
            self._rows.append({name: cell.strip().lower() for name, cell in texts.items()})

    def find_non_recognisers(self) -> dict[str, str]:
        """Return each `asr` column whose cells are unlike hypotheses, with an example cell."""
        examples = {name: cell for row in reversed(self._rows) for name, cell in row.items() if cell and name != "user"}
        return {name: cell for name, cell in examples.items() if not _holds_hypotheses(name, self._rows)}

    def check_recognisers(self, columns: ColumnMapping, location: str) -> None:
        """Reject a column that is unlike hypotheses, unless `columns` maps it."""
        for name, example in self.find_non_recognisers().items():
            if name not in columns:
                raise RehearError(
                    f"{location}: the column '{name}' does not appear to hold hypotheses (it has {example[:40]!r}); "
                    f"pass --column ignore={name} to skip it, or --column {name}={name} to read it as a recogniser"
                )


def _holds_hypotheses(name: str, rows: Sequence[Mapping[str, str]]) -> bool:
    """Compare the column with the other text of each row, which a hypothesis of the same utterance resembles."""
    cells = [row[name] for row in rows if row.get(name)]
    if EMPTY_TEXT_CELL in cells or any(map(is_literal_cell, cells)):
        return True
    pairs = [(row[name], texts) for row in rows if row.get(name) and (texts := _list_reference_texts(name, row))]
    similar_count = sum(any(_is_similar(cell, text) for text in texts) for cell, texts in pairs)
    if pairs and similar_count >= _MIN_SIMILAR_FRACTION * len(pairs):
        return True
    distinct_cell_count = len({cell for cell, _ in pairs})
    is_repetitive = bool(pairs) and 2 * distinct_cell_count <= len({texts[0] for _, texts in pairs})
    if name == "asr":
        return not (is_repetitive and len(pairs) >= 10)
    has_phrases = any(" " in text for _, texts in pairs for text in texts)
    is_label = len(pairs) >= 2 and has_phrases and not any(" " in cell for cell in cells)
    return not (is_repetitive or is_label or all(map(_METADATA_VALUE.fullmatch, cells)))


def _list_reference_texts(name: str, row: Mapping[str, str]) -> list[str]:
    """Return the cells `user` and `asr`, or else those of the other recognisers, which are unverified themselves."""
    texts = {other_name: text for other_name, text in row.items() if other_name != name and text}
    return [texts[other_name] for other_name in ("user", "asr") if other_name in texts] or list(texts.values())


def _is_similar(first: str, second: str) -> bool:
    first, second = first[:_MAX_COMPARED_CHARACTERS], second[:_MAX_COMPARED_CHARACTERS]
    has_shared_word = not set(re.findall(r"\w+", first)).isdisjoint(re.findall(r"\w+", second))
    return has_shared_word or SequenceMatcher(None, first, second).ratio() >= 0.5
