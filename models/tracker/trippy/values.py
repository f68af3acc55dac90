"""Finds slot values in utterances. It substitutes for TripPy's handwritten label maps and for system acts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

from rapidfuzz import fuzz

from ....data_contracts.dialogues import Dialogue, Turn
from ...text.normalization import normalize_text
from ...text.numbers import NUMBER_WORD_VALUES

GATE_VALUES = ("dontcare", "yes", "no")
"""The values that have their own gate classes, because users rarely say them literally."""
_MAX_SPAN_WORDS = 10

# `3:08` and `kettle's` are single words, and `4-star` is three.
_WORD = re.compile(r"\w+(?:[:.']\w+)*|\S")
_MIN_VARIANT_SIMILARITY = 82  # `center` and `centre` have 83
_MIN_VARIANT_COUNT = 2
# Rarer values are copied as spans in training too, which teaches the model to copy an unseen name from the system.
_MIN_INFORMED_DIALOGUE_FRACTION = 0.001
_MIN_INFORMED_DIALOGUE_COUNT = 2


@dataclass(frozen=True)
class Utterance:
    text: str
    """The normalized text."""
    offsets: tuple[tuple[int, int], ...]
    """The start and end of each word in `text`."""

    @classmethod
    def from_text(cls, text: str | None) -> Self:
        normalized = normalize_text(text or "")
        return cls(normalized, tuple(match.span() for match in _WORD.finditer(normalized)))

    def get_phrase(self, first: int, last: int) -> str:
        """Return the text of the words `first` to `last`, inclusive."""
        return self.text[self.offsets[first][0] : self.offsets[last][1]]

    def iterate_phrases(self) -> Iterator[tuple[str, int, int]]:
        """Yield each phrase with its first and last word index: leftmost first, and then longest first."""
        for first in range(len(self.offsets)):
            for last in reversed(range(first, min(first + _MAX_SPAN_WORDS, len(self.offsets)))):
                yield self.get_phrase(first, last), first, last


@dataclass(frozen=True)
class ValueLexicon:
    variants: Mapping[str, Mapping[str, str]]
    """For each slot, maps a phrase to the value that it denotes, if they differ: `two` to `2`."""
    informable: Mapping[str, list[str]]
    """For each slot, the frequent values, which are looked up in system utterances."""

    def resolve_phrase(self, slot: str, phrase: str) -> str:
        return self.variants.get(slot, {}).get(phrase, phrase)

    def find_informed_values(self, system: Utterance) -> dict[str, str]:
        """Return the inform memory: for each slot, the first of its informable values that `system` mentions."""
        informed: dict[str, str] = {}
        for phrase, _, _ in system.iterate_phrases():
            for slot, value in self._informable_by_phrase.get(phrase, ()):
                informed.setdefault(slot, value)
        return informed

    @cached_property
    def _informable_by_phrase(self) -> dict[str, list[tuple[str, str]]]:
        pairs = defaultdict(list)
        for slot, values in self.informable.items():
            for phrase in {*values, *self.variants.get(slot, ())}:
                if (value := self.resolve_phrase(slot, phrase)) in values:
                    pairs[phrase].append((slot, value))
        return pairs


def fit_value_lexicon(dialogues: Iterable[Dialogue]) -> ValueLexicon:
    """Learn the variants and the informable values from the turns in which a slot changes."""
    phrase_counts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    dialogue_counts, total_count = Counter[tuple[str, str]](), 0
    for dialogue in dialogues:
        changes = [
            (turn, slot, value)
            for previous, turn in pairwise([Turn(), *dialogue.turns])
            for slot, value in (turn.state or {}).items()
            if value != (previous.state or {}).get(slot) and value not in GATE_VALUES
        ]
        for turn, slot, value in changes:
            phrase_counts[slot, _find_closest_phrase(value, turn)][value] += 1
        dialogue_counts.update({(slot, value) for _, slot, value in changes})
        total_count += 1

    variants: dict[str, dict[str, str]] = {}
    for (slot, phrase), counts in phrase_counts.items():
        [(value, count)] = counts.most_common(1)
        if phrase != value and (count >= _MIN_VARIANT_COUNT or phrase == normalize_text(value)):
            variants.setdefault(slot, {})[phrase] = value
    informable: dict[str, list[str]] = {}
    for (slot, value), count in sorted(dialogue_counts.items()):
        if count >= max(_MIN_INFORMED_DIALOGUE_COUNT, _MIN_INFORMED_DIALOGUE_FRACTION * total_count):
            informable.setdefault(slot, []).append(value)
    return ValueLexicon(variants, informable)


def _find_closest_phrase(value: str, turn: Turn) -> str:
    """Return the phrase of `turn` that is most similar to `value`. If none is similar, return the normalized value."""
    normalized, utterances = normalize_text(value), [Utterance.from_text(text) for text in (turn.user, turn.system)]
    if any(f" {normalized} " in f" {utterance.text} " for utterance in utterances):
        return normalized
    key, max_word_count = _compute_spelling_key(normalized), len(_WORD.findall(normalized)) + 1
    scores = {
        phrase: fuzz.ratio(key, _compute_spelling_key(phrase))
        for utterance in utterances
        for phrase, first, last in utterance.iterate_phrases()
        if last - first < max_word_count and phrase[0].isalnum() and phrase[-1].isalnum()
    }
    # Similar numbers, such as 3:08 and 3:09, are different values.
    min_score = 100 if any(map(str.isdigit, key)) else _MIN_VARIANT_SIMILARITY
    closest = max(scores, key=scores.__getitem__, default=normalized)
    return closest if scores.get(closest, 0) >= min_score else normalized


def _compute_spelling_key(phrase: str) -> str:
    return "".join(str(NUMBER_WORD_VALUES.get(word, word)) for word in re.findall(r"\w+", phrase))
