"""Locates slot values in reference transcripts and aligns them with each recogniser's hypothesis."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from ...data_contracts.dialogues import Dialogue, Turn
from ..text.alignment import find_phrase, get_aligned_words
from ..text.normalization import normalize_text


@dataclass(frozen=True)
class Mention:
    turn_key: tuple[str, int]
    """The dialogue id and the turn index."""
    slot: str
    value: str
    hypotheses: tuple[str, ...]
    """Each recogniser's words that align with `value`, in the order of `Turn.asr`."""
    context: str
    """All system utterances up to this turn."""


def list_one_best_texts(turn: Turn) -> list[str]:
    """Return each recogniser's 1-best text, or an empty string if its N-best list is empty."""
    return [n_best[0].text if n_best else "" for n_best in turn.asr.values()]


def join_system_utterances(dialogue: Dialogue, turn_index: int) -> str:
    """Return the system utterances up to and including `turn_index`, one per line."""
    return "\n".join(turn.system for turn in dialogue.turns[: turn_index + 1])


def find_mentions(dialogues: Iterable[Dialogue], slots: Collection[str]) -> Iterator[Mention]:
    """Yield each new value of `slots` that occurs in the reference transcript of the turn that sets it.

    The reference only locates the value, as an oracle tracker would. Its words are not an input of the repair.
    """
    for dialogue in dialogues:
        state: dict[str, str] = {}
        for index, turn in enumerate(dialogue.turns):
            reference = normalize_text(turn.user or "")
            for slot, value in (turn.state or {}).items():
                if slot not in slots or state.get(slot) == value or not turn.asr:
                    continue
                if match := find_phrase(value, reference):
                    texts = map(normalize_text, list_one_best_texts(turn))
                    context = join_system_utterances(dialogue, index)
                    hypotheses = tuple(get_aligned_words(reference, *match.span(), text) for text in texts)
                    yield Mention((dialogue.id, index), slot, match[0], hypotheses, context)
            state = state if turn.state is None else dict(turn.state)
