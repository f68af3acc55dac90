"""The turns table: dialogues in Parquet, with one row per turn."""

from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .dialogues import Dialogue, Hypothesis, Turn
from .errors import RehearError
from .parquet import TableFormat, make_required_field
from .readers.turn_ids import parse_turn_id

_HYPOTHESIS_FIELDS = [make_required_field("text", pa.string()), pa.field("score", pa.float64())]
_VENDOR_FIELDS = [pa.field("word_confidences", pa.list_(pa.float64())), pa.field("speaker", pa.string())]
_SLOT = pa.struct([make_required_field("slot", pa.string()), make_required_field("value", pa.string())])


def _make_columns(hypothesis_fields: list[pa.Field]) -> list[pa.Field]:
    hypotheses = make_required_field("hypotheses", pa.list_(pa.struct(hypothesis_fields)))
    return [
        make_required_field("dialogue_id", pa.string()),
        make_required_field("turn", pa.int32()),
        pa.field("split", pa.string()),
        make_required_field("system", pa.string()),
        make_required_field("asr", pa.list_(pa.struct([make_required_field("recogniser", pa.string()), hypotheses]))),
        pa.field("user", pa.string()),
        pa.field("acts", pa.string()),
        pa.field("state", pa.list_(_SLOT)),
    ]


# Version 2 stores the input's turn ids: in `turn` if they are 32-bit integers, and otherwise in `turn_label`.
# It also adds `_VENDOR_FIELDS` to each hypothesis.
_COLUMNS = [*_make_columns(_HYPOTHESIS_FIELDS + _VENDOR_FIELDS), pa.field("turn_label", pa.string())]
TURNS_TABLE = TableFormat("turns", 2, pa.schema(_COLUMNS), {1: pa.schema(_make_columns(_HYPOTHESIS_FIELDS))})


def write_turns(dialogues: Iterable[Dialogue], path: Path) -> None:
    TURNS_TABLE.write((row for dialogue in dialogues for row in _serialize_turn_rows(dialogue)), path)


def read_turns(path: Path) -> Iterator[Dialogue]:
    return parse_turn_rows(TURNS_TABLE.read(path), path)


def parse_turn_rows(table: Iterable[dict[str, Any]], path: Path) -> Iterator[Dialogue]:
    for (dialogue_id, split), group in groupby(table, lambda row: (row["dialogue_id"], row["split"])):
        rows = list(group)
        if any(previous["turn"] >= row["turn"] for previous, row in pairwise(rows)):
            raise RehearError(f"{path}, dialogue {dialogue_id}: expected consecutive rows with ascending 'turn' values")
        turn_ids = tuple(row["turn"] if (id := parse_turn_id(row.get("turn_label"))) is None else id for row in rows)
        yield Dialogue(dialogue_id, tuple(map(_parse_turn_row, rows)), split, turn_ids)


def load_dialogues(directory: Path) -> list[Dialogue]:
    return list(read_turns(directory / TURNS_TABLE.file_name))


def read_turn_count(directory: Path) -> int:
    return int(pq.read_metadata(directory / TURNS_TABLE.file_name).num_rows)


def _serialize_turn_rows(dialogue: Dialogue) -> Iterator[dict[str, Any]]:
    turn_ids = dialogue.get_turn_ids()
    has_labels = not all(isinstance(turn_id, int) and abs(turn_id) < 2**31 for turn_id in turn_ids)
    for index, (turn_id, turn) in enumerate(zip(turn_ids, dialogue.turns, strict=True)):
        id_fields = {"turn": index, "turn_label": str(turn_id)} if has_labels else {"turn": turn_id}
        yield {"dialogue_id": dialogue.id, "split": dialogue.split, **id_fields, **_serialize_turn(turn)}


def _serialize_turn(turn: Turn) -> dict[str, Any]:
    return {
        "system": turn.system,
        "asr": [
            (recogniser, [(h.text, h.score, h.word_confidences or None, h.speaker) for h in nbest])
            for recogniser, nbest in turn.asr.items()
        ],
        "user": turn.user,
        "acts": turn.acts,
        "state": None if turn.state is None else list(turn.state.items()),
    }


def _parse_hypothesis(fields: dict[str, Any]) -> Hypothesis:
    confidences = tuple(fields.get("word_confidences") or ())
    return Hypothesis(fields["text"], fields["score"], confidences, speaker=fields.get("speaker"))


def _parse_turn_row(row: dict[str, Any]) -> Turn:
    asr = {nbest["recogniser"]: tuple(map(_parse_hypothesis, nbest["hypotheses"])) for nbest in row["asr"]}
    state = None if row["state"] is None else {pair["slot"]: pair["value"] for pair in row["state"]}
    return Turn(row["system"], asr, row["user"], acts=row["acts"], state=state)
