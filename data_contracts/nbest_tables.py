"""Schemas of the N-best training pairs and of the hypothesis scores."""

from typing import TypedDict

import pyarrow as pa

from .parquet import TableFormat, make_required_field


class NBestPair(TypedDict):
    """The pairs table has one row per hypothesis of each transcribed turn."""

    dialogue_id: str
    turn: int
    rank: int
    history: list[str]
    """Utterances in chronological order. Speakers alternate, and the last is the system."""
    hypothesis: str
    transcript: str
    acts: str | None
    rivals: list[str]
    """The classifier's negative candidates: the N-best list without its oracle hypothesis."""


_PAIR_COLUMNS = [
    make_required_field("dialogue_id", pa.string()),
    make_required_field("turn", pa.int32()),
    make_required_field("rank", pa.int32()),
    make_required_field("history", pa.list_(pa.string())),
    make_required_field("hypothesis", pa.string()),
    make_required_field("transcript", pa.string()),
    pa.field("acts", pa.string()),
    make_required_field("rivals", pa.list_(pa.string())),
]
NBEST_PAIRS_TABLE = TableFormat("pairs", 1, pa.schema(_PAIR_COLUMNS))

HYPOTHESIS_SCORES_TABLE = TableFormat("ratings", 1, pa.schema([make_required_field("ratings", pa.list_(pa.float64()))]))
"""One row per turn, with a model's score for each hypothesis."""
