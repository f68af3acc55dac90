"""Ranks listed names by how often a recogniser missed them, for `rehear keyterms`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from ...data_contracts.dialogues import Dialogue, Turn
from ...data_contracts.name_entries import NameInput, split_aliases
from ..pipeline.pipeline import Pipeline


@dataclass
class NameErrorCounts:
    errors: Counter[str] = field(default_factory=Counter)
    """The occurrences of each name that the 1-best lacks."""
    occurrences: Counter[str] = field(default_factory=Counter)
    reference_turn_count: int = 0
    repaired_turn_count: int = 0
    """The turns without a reference, whose repaired 1-best serves as one."""

    def rank_names(self) -> list[str]:
        """Return the misrecognized names by descending error count, then by descending error rate."""
        return sorted(self.errors, key=lambda name: (-self.errors[name], self.occurrences[name], name))


class _NameCounter:
    """Counts whole-word occurrences of names, preferring the longest. Case and punctuation are ignored."""

    def __init__(self, names: list[str]) -> None:
        self._names = {_split_key(name): name for name in reversed(names)}
        self._word_counts = sorted({len(key) for key in self._names if key}, reverse=True)

    def count_names(self, text: str) -> Counter[str]:
        words, counts, index = _split_key(text), Counter[str](), 0
        while index < len(words):
            phrases = (words[index : index + word_count] for word_count in self._word_counts)
            if key := next((phrase for phrase in phrases if phrase in self._names), ()):
                counts[self._names[key]] += 1
            index += len(key) or 1
        return counts


def count_name_errors(
    dialogues: Iterable[Dialogue], names: list[NameInput], recogniser: str | None = None
) -> NameErrorCounts:
    """Compare each 1-best of `recogniser` (default: each turn's first) with its reference, or else with its repair."""
    counter, counts = _NameCounter(split_aliases(names)[0]), NameErrorCounts()

    def count_turn(turn: Turn, reference: str) -> None:
        expected = counter.count_names(reference)
        counts.occurrences.update(expected)
        counts.errors.update(expected - counter.count_names(turn.one_best))

    def iterate_unreferenced() -> Iterator[Dialogue]:
        """Count the turns that have references, and yield the others for repair."""
        for dialogue in dialogues:
            turns = [_select_recogniser(turn, recogniser) for turn in dialogue.turns]
            for turn in turns:
                if turn.asr and turn.user is not None:
                    counts.reference_turn_count += 1
                    count_turn(turn, turn.user)
            if any(turn.asr and turn.user is None for turn in turns):
                # A turn with a reference keeps only its system utterance, as context.
                yield dialogue.with_turns(turn if turn.user is None else Turn(turn.system) for turn in turns)

    for dialogue, results in Pipeline.from_names(names).iterate_results(iterate_unreferenced()):
        for turn, result in zip(dialogue.turns, results, strict=True):
            if turn.asr:
                counts.repaired_turn_count += 1
                count_turn(turn, result.transcript)
    return counts


def _select_recogniser(turn: Turn, recogniser: str | None) -> Turn:
    name = recogniser or next(iter(turn.asr), "")
    return replace(turn, asr={name: turn.asr[name]} if name in turn.asr else {})


def _split_key(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", unicodedata.normalize("NFC", text).casefold()))
