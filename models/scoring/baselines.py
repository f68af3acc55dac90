"""Selects a baseline's text. Decoding imports this module, so a change to a metric does not invalidate its cache."""

from collections.abc import Iterable

from ...data_contracts.config.decoding import InputTextSource
from ...data_contracts.dialogues import Dialogue, Turn
from ..text.normalization import find_oracle_rank


def get_baseline_text(turn: Turn, source: InputTextSource) -> str:
    """Return the text that `source` selects. 'oracle' and 'transcript' use the reference, so they are upper bounds."""
    if source == "transcript":
        return turn.user or ""
    if source == "oracle":
        hypotheses = [hypothesis.text for hypothesis in turn.hypotheses]
        return hypotheses[find_oracle_rank(turn.user or "", hypotheses)]
    return turn.one_best.replace("'", "").replace("’", "") if source == "no-apostrophes" else turn.one_best


def build_baseline_predictions(dialogues: Iterable[Dialogue], source: InputTextSource) -> list[Dialogue]:
    return [d.with_turns(Turn(user=get_baseline_text(turn, source)) for turn in d.turns) for d in dialogues]
