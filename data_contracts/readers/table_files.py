"""Writers of tables of turns in CSV and TSV files."""

import csv
import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile

from ..dialogues import Dialogue, Hypothesis, Turn
from .csv_dialect import escape_formula
from .dialogue_file import serialize_hypothesis
from .literal_cells import EMPTY_TEXT_CELL, NULL_STATE_CELL, is_literal_cell
from .recogniser_columns import RowSample
from .state_format import format_state
from .table_rows import resolve_column
from .text_files import get_format_suffix


def write_delimited(dialogues: Iterable[Dialogue], path: Path) -> None:
    """Write CSV or TSV in one pass over `dialogues`, spooling rows next to `path` until all columns are known."""
    headers, sample = dict.fromkeys(["dialogue_id", "turn"]), RowSample()
    with TemporaryFile("w+", encoding="utf-8", dir=path.parent) as spool:
        for dialogue in dialogues:
            has_slots = any(turn.state for turn in dialogue.turns)
            has_labels = any(turn.state is not None or turn.user is not None for turn in dialogue.turns)
            for turn_id, turn in zip(dialogue.get_turn_ids(), dialogue.turns, strict=True):
                key_cells = {"dialogue_id": dialogue.id, "turn": str(turn_id), "split": dialogue.split}
                row = {name: cell for name, cell in (key_cells | format_turn_cells(turn)).items() if cell is not None}
                headers |= dict.fromkeys(row)
                # The reader infers the meaning of a blank state from the dialogue, so the exceptions are explicit.
                if turn.state == {} and not has_slots:
                    row["state"] = "{}"
                elif turn.state is None and has_labels:
                    row["state"] = NULL_STATE_CELL
                sample.add_row(row)
                spool.write(json.dumps(row) + "\n")
        spool.seek(0)
        # `{}` is no hypotheses. A column that the reader would skip as blank, or reject, is written as JSON lists.
        defaults = {name: "{}" for name in headers if name.startswith("asr")}
        list_columns = (defaults.keys() - sample.nonempty_columns) | sample.find_non_recognisers().keys()
        rows = (defaults | row for row in map(json.loads, spool))
        rows = (row | {c: _format_as_list(row[c]) for c in list_columns if not is_literal_cell(row[c])} for row in rows)
        write_rows(list(headers), rows, path)


def write_rows(headers: Sequence[str], rows: Iterable[dict[str, str]], path: Path) -> None:
    is_tsv = get_format_suffix(path) == ".tsv"

    def escape_cell(cell: str) -> str:
        # A multi-line cell with tabs could be read as several rows of an unquoted TSV file.
        return escape_formula(cell.replace("\t", " ") if is_tsv and ("\n" in cell or "\r" in cell) else cell)

    # Excel needs the byte-order mark to decode non-ASCII characters as UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if is_tsv else ",")
        writer.writerow(map(escape_cell, headers))
        writer.writerows([escape_cell(row.get(header, "")) for header in headers] for row in rows)


def format_turn_cells(turn: Turn) -> dict[str, str | None]:
    asr_cells = dict(_format_asr_cell(name, nbest) for name, nbest in turn.asr.items())
    state = None if turn.state is None else format_state(dict(turn.state))
    label_cells = {"user": _format_text(turn.user), "acts": _format_text(turn.acts), "state": state}
    return {"system": _format_text(turn.system or None), **asr_cells, **label_cells}


def _format_text(text: str | None) -> str | None:
    if text is None:
        return None
    return _format_as_list(text) if _needs_escaping(text) else text.strip() or EMPTY_TEXT_CELL


def _format_as_list(text: str) -> str:
    return json.dumps([text], ensure_ascii=False)


def _needs_escaping(text: str) -> bool:
    return is_literal_cell(text) or text.strip() == EMPTY_TEXT_CELL


def _format_asr_cell(recogniser: str, nbest: Sequence[Hypothesis]) -> tuple[str, str]:
    """Return the header and the cell of one recogniser's N-best list."""
    header = "asr" if recogniser == "asr" else f"asr_{recogniser}"
    items = list(map(serialize_hypothesis, nbest))
    if not _is_readable_header(header):
        # The reader would skip a header such as `asr_model` as metadata, so the cell holds the name.
        return f"{header} (hypotheses)", json.dumps({recogniser: items}, ensure_ascii=False)
    has_vendor_fields = any(h.word_confidences or h.speaker is not None for h in nbest)
    if len(nbest) == 1 and not has_vendor_fields and not _needs_escaping(nbest[0].text):
        return header, nbest[0].text.strip()
    return header, json.dumps(items, ensure_ascii=False)


@lru_cache(maxsize=64)
def _is_readable_header(header: str) -> bool:
    return resolve_column(header, {}) == header.lower()
