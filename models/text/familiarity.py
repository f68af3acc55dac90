"""Measures how much of an utterance a training vocabulary covers."""

from collections.abc import Container, Iterable

from .numbers import NUMBER_WORD_VALUES
from .word_frequency import get_zipf_frequency

MIN_FAMILIARITY = 0.5
"""A turn with a lower familiarity is treated as out of domain."""

# Just above the Zipf frequency of `the`, so that every word has a positive weight.
_MAX_ZIPF = 7.8
_MIN_ZIPF = 3.0


def compute_information(word: str) -> float:
    """Return the surprisal of `word` in general English, in Zipf units. A number has none, as it suits any domain."""
    is_number = word in NUMBER_WORD_VALUES or word[0].isdigit()
    return 0 if is_number else _MAX_ZIPF - max(get_zipf_frequency(word), _MIN_ZIPF)


def compute_familiarity(words: Iterable[str], vocabulary: Container[str]) -> float:
    """Return the fraction of the information in `words` that `vocabulary` covers, or 1 if there are only numbers.

    A word's weight is its surprisal in general English, because any domain contains `a` and `you`.
    """
    weights = [(compute_information(word), word in vocabulary) for word in words]
    total_weight = sum(weight for weight, _ in weights)
    return sum(weight for weight, is_known in weights if is_known) / total_weight if total_weight else 1.0
