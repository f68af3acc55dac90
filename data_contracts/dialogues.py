"""Corpus-independent dialogue records, used for both references and predictions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

MAX_CONTEXT_TURNS = 64
"""Maximum history length. It exceeds what any prompt holds, and keeps run time linear in dialogue length."""
TEXT_INPUT_RECOGNISER = "typed"
"""The pseudo-recogniser name for text input, which has no ASR errors."""

type TurnId = int | str


@dataclass(frozen=True, slots=True)
class Hypothesis:
    text: str
    score: float | None = None
    """The recogniser's log-probability; higher is better."""
    word_confidences: tuple[float | None, ...] = ()
    """The recogniser's confidence, from 0 to 1, in each word of `text.split()`. It is empty if there are none."""
    speaker: str | None = None


@dataclass(frozen=True, slots=True)
class Turn:
    """A turn is a system utterance and the user's response. `None` means unannotated; "" means silence."""

    system: str = ""
    asr: Mapping[str, tuple[Hypothesis, ...]] = field(default_factory=dict)
    user: str | None = None
    acts: str | None = None
    state: Mapping[str, str] | None = None

    @property
    def hypotheses(self) -> tuple[Hypothesis, ...]:
        """Return the first recogniser's N-best list in rank order, or one empty hypothesis if it is empty."""
        return next(iter(self.asr.values()), ()) or (Hypothesis(""),)

    @property
    def one_best(self) -> str:
        return self.hypotheses[0].text


@dataclass(frozen=True, slots=True)
class Dialogue:
    id: str
    turns: tuple[Turn, ...]
    split: str | None = None
    turn_ids: tuple[TurnId, ...] = ()
    """The input's id of each turn. It is empty if the ids are 0, 1, 2..., or no longer match the turn count."""

    def __post_init__(self) -> None:
        if self.turn_ids and (len(self.turn_ids) != len(self.turns) or self.turn_ids == tuple(range(len(self.turns)))):
            object.__setattr__(self, "turn_ids", ())

    def get_turn_ids(self) -> Sequence[TurnId]:
        return self.turn_ids or range(len(self.turns))

    def with_turns(self, turns: Iterable[Turn]) -> Self:
        return replace(self, turns=tuple(turns))


def take_dialogues(dialogues: Iterable[Dialogue], min_turn_count: int) -> list[Dialogue]:
    """Return the leading dialogues that total at least `min_turn_count` turns, or all if there are fewer."""
    selected = []
    for dialogue in dialogues:
        selected.append(dialogue)
        if (min_turn_count := min_turn_count - len(dialogue.turns)) <= 0:
            break
    return selected


def get_context_window(turns: Sequence[Turn], index: int) -> Sequence[Turn]:
    """Return `turns[index]`, preceded by up to `MAX_CONTEXT_TURNS` turns."""
    return turns[max(0, index - MAX_CONTEXT_TURNS) : index + 1]


def make_text_input_dialogue(dialogue: Dialogue) -> Dialogue:
    """Return a copy of `dialogue` in which each turn's transcript is its only hypothesis."""
    turns = (replace(turn, asr={TEXT_INPUT_RECOGNISER: (Hypothesis(turn.user or ""),)}) for turn in dialogue.turns)
    return dialogue.with_turns(turns)
