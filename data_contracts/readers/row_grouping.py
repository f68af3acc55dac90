"""Grouping of table rows (one per turn or per message) into dialogues."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ..acts import parse_acts
from ..dialogues import Dialogue, Turn
from ..errors import RehearError
from .chat_logs import USER_ROLES, get_role, parse_messages
from .dialogue_file import parse_recorded_turn
from .disk_multimap import DiskMultimap
from .literal_cells import EMPTY_TEXT_CELL, NULL_STATE_CELL, parse_literal_cell
from .read_context import ReadContext
from .recogniser_columns import RowSample
from .state_format import parse_state
from .table_rows import TableRow, is_text_column
from .turn_ids import is_blank, parse_turn_id, sort_turn_indices
from .vendors.responses import is_response

_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d\d")


def group_rows(rows: Iterable[TableRow], location: str, file_stem: str, context: ReadContext) -> Iterator[Dialogue]:
    """Group `rows` on disk, so that dialogues may be interleaved while only one is in memory."""
    sample = RowSample()
    with DiskMultimap() as rows_by_id:
        for dialogue_id, row in _assign_dialogue_ids(rows, file_stem):
            rows_by_id.append(dialogue_id, row)
            sample.add_row(row[1])
        sample.check_recognisers(context.columns, location)
        for dialogue_id in rows_by_id.iterate_keys():
            yield _build_dialogue(dialogue_id, rows_by_id.get_values(dialogue_id), sample.nonempty_columns, context)


def _assign_dialogue_ids(rows: Iterable[TableRow], file_stem: str) -> Iterator[tuple[str, TableRow]]:
    """Yield each row with its dialogue id. Empty ids, as exported from merged cells, are forward-filled."""
    dialogue_id = ""
    for row_number, (location, cells) in enumerate(rows, 1):
        if "dialogue_id" not in cells and "role" in cells:
            dialogue_id = dialogue_id or file_stem
        elif "dialogue_id" not in cells:
            if dialogue_id not in ("", f"{file_stem}-{row_number - 1}"):
                raise RehearError(f"{location}: no key 'dialogue_id', which the preceding rows have")
            dialogue_id = f"{file_stem}-{row_number}"
        elif not is_blank(cell := cells["dialogue_id"]):
            dialogue_id = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
            if _ROUNDED_NUMBER.fullmatch(dialogue_id):
                raise RehearError(
                    f"{location}: a spreadsheet has rounded the dialogue_id to {dialogue_id}, which merges dialogues; "
                    "export the column as text"
                )
        elif not dialogue_id:
            raise RehearError(f"{location}: the dialogue_id is empty")
        yield dialogue_id, (location, cells)


def _build_dialogue(
    dialogue_id: str, rows: list[TableRow], nonempty_columns: set[str], context: ReadContext
) -> Dialogue:
    split, has_messages = _get_split(dialogue_id, rows), "role" in nonempty_columns
    turn_ids = [parse_turn_id(cells.get("turn")) for _, cells in rows]
    indices = sort_turn_indices(turn_ids, [location for location, _ in rows], allow_repeats=has_messages)
    rows, ordered_ids = [rows[index] for index in indices], [turn_ids[index] for index in indices]
    if has_messages:
        turns = parse_messages(rows, context)
        ordered_ids = [id for id, (_, cells) in zip(ordered_ids, rows, strict=True) if get_role(cells) in USER_ROLES]
        if ordered_ids and None not in ordered_ids and not len(set(ordered_ids)) == len(ordered_ids) == len(turns):
            context.skipped.record(rows[0][0], "renumbered the turns, because 'turn' is not unique per user message")
            ordered_ids = []
    else:
        turns = tuple(_build_turn(location, cells, nonempty_columns, context) for location, cells in rows)
        # A blank `state` cell is an empty state, unless the dialogue has no annotations at all.
        if "state" in nonempty_columns and any(turn.state is not None or turn.user is not None for turn in turns):
            turns = tuple(
                replace(turn, state={}) if is_blank(cells.get("state")) else turn
                for turn, (_, cells) in zip(turns, rows, strict=True)
            )
    return Dialogue(dialogue_id, turns, split, tuple(id for id in ordered_ids if id is not None))


def _get_split(dialogue_id: str, rows: list[TableRow]) -> str | None:
    split = None
    for location, cells in rows:
        if not is_blank(cells.get("split")):
            row_split = str(cells["split"]).strip().lower()
            if split not in (None, row_split):
                raise RehearError(
                    f"{location}: dialogue {dialogue_id} is in both the splits '{split}' and '{row_split}'; "
                    "use distinct dialogue ids, or pass --column ignore=split"
                )
            split = row_split
    return split


def _build_turn(location: str, cells: dict[str, Any], nonempty_columns: set[str], context: ReadContext) -> Turn:
    fields = {
        name: _parse_text_cell(name, cells[name], location)
        for name in ("system", "user", "acts")
        if not is_blank(cells.get(name))
    }
    if not is_blank(cells.get("state")):
        fields["state"] = _parse_state_cell(cells["state"], location)
    # A blank hypothesis is silence. An entirely blank `asr` column is read only if all text columns are blank.
    has_text = any(map(is_text_column, nonempty_columns))
    asr_columns = [name for name in cells if name.startswith("asr") and (name in nonempty_columns or not has_text)]
    asr = {key: nbest for name in asr_columns for key, nbest in _parse_asr_cell(name, cells[name], location).items()}
    turn = parse_recorded_turn(fields | {"asr": asr}, location)
    if context.check_labels and turn.acts:
        try:
            parse_acts(turn.acts)
        except ValueError as error:
            raise RehearError(f"{location}: acts: {error}") from error
    return turn


def _parse_cell(cell: Any, location: str) -> Any:
    if not isinstance(cell, str):
        return cell
    return "" if cell.strip() == EMPTY_TEXT_CELL else parse_literal_cell(cell.strip(), location)


def _parse_text_cell(column: str, cell: Any, location: str) -> Any:
    """Parse a cell that may be a list of acts, of system utterances, or of one transcript."""
    value = _parse_cell(cell, location)
    is_text_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
    if is_text_list and (column != "user" or len(value) <= 1):
        return ("|" if column == "acts" else " ").join(value)
    return value


def _parse_asr_cell(column: str, cell: Any, location: str) -> dict[str, Any]:
    """Return hypotheses by recogniser. A turns table re-saved by another program has several recognisers per cell."""
    value = "" if is_blank(cell) else _parse_cell(cell, location)
    if isinstance(value, dict) and not isinstance(value.get("text"), str) and not is_response(value):
        return value
    if not isinstance(value, list):
        return {column.removeprefix("asr_"): value}
    # In such a table, an empty list is a turn without recognisers.
    if (value or cell == []) and all(isinstance(item, dict) and "recogniser" in item for item in value):
        return {item["recogniser"]: item.get("hypotheses") for item in value}
    hypotheses = [value] if _is_scored_pair(value) else value
    nbest = [{"text": item[0], "score": item[1]} if _is_scored_pair(item) else item for item in hypotheses]
    return {column.removeprefix("asr_"): nbest}


def _is_scored_pair(item: Any) -> bool:
    return isinstance(item, list) and len(item) == 2 and isinstance(item[0], str) and isinstance(item[1], int | float)


def _parse_state_cell(cell: Any, location: str) -> Any:
    """Parse `slot=value; slot=value`, a mapping, or a list of (slot, value) pairs or `slot=value` strings."""
    state = None if cell == NULL_STATE_CELL else _parse_cell(cell, location)
    if isinstance(state, list) and all(isinstance(item, str) for item in state):
        state = "; ".join(state)
    if isinstance(state, str):
        state = parse_state(state, location)
    elif isinstance(state, list):
        try:
            state = {slot: value for slot, value in (p.values() if isinstance(p, dict) else p for p in state)}  # noqa: C416
        except (TypeError, ValueError) as error:
            raise RehearError(f"{location}: the state is not a list of (slot, value) pairs") from error
    return {slot: value for slot, value in state.items() if not is_blank(value)} if isinstance(state, dict) else state
