"""Renames and selects recognisers, and substitutes predicted transcripts for references."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ...data_contracts.dialogues import Dialogue, Turn
from ..text.normalization import normalize_text


def assign_recogniser_roles(dialogues: Iterable[Dialogue], recognisers: Sequence[str]) -> list[Dialogue]:
    """Rename `recognisers` to asr1, asr2 and so on, and drop the hypotheses of all others."""

    def rename_recognisers(turn: Turn) -> Turn:
        return replace(
            turn, asr={f"asr{index}": turn.asr[name] for index, name in enumerate(recognisers, 1) if name in turn.asr}
        )

    return [dialogue.with_turns(map(rename_recognisers, dialogue.turns)) for dialogue in dialogues]


def predict_one_best(dialogues: Iterable[Dialogue], recogniser: str) -> Iterator[Dialogue]:
    """Yield the normalized 1-best of `recogniser` as predictions. An empty name selects the first recogniser."""
    for dialogue in dialogues:
        nbest_lists = (turn.asr.get(recogniser) if recogniser else turn.hypotheses for turn in dialogue.turns)
        yield dialogue.with_turns(Turn(user=normalize_text(nbest[0].text) if nbest else "") for nbest in nbest_lists)


def substitute_transcripts(dialogue: Dialogue, predicted: Dialogue) -> Dialogue:
    """Return `dialogue` with its reference transcripts replaced by those of `predicted`."""
    turn_pairs = zip(dialogue.turns, predicted.turns, strict=True)
    return dialogue.with_turns(replace(turn, user=prediction.user) for turn, prediction in turn_pairs)
