"""Detects sentences in other languages that use the Latin script, from word frequencies."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from statistics import fmean

from wordfreq import read_cBpack

from .word_frequency import get_zipf_frequency

_LANGUAGES = ("es", "fr", "de", "it", "pt", "nl", "sv", "pl", "tr", "id", "ro", "fil")
# English sentences average above this Zipf frequency, which spares loading the other word lists.
_ENGLISH_MEAN_ZIPF = 4.6
# Rarer words are mostly names, and the other languages' lists omit them.
_MIN_ZIPF = 4.0
_MIN_MEAN_ADVANTAGE = 0.4
_MIN_WORD_COUNT = 2


def detect_foreign_language(words: Sequence[str]) -> str | None:
    """Return the code of the language in which the lower-case `words` are clearly likelier than in English."""
    english_zipfs = [get_zipf_frequency(word) for word in words]
    if len(words) < _MIN_WORD_COUNT or fmean(english_zipfs) >= _ENGLISH_MEAN_ZIPF:
        return None

    def compute_advantage(language: str) -> float:
        zipfs = _load_frequent_words(language)
        advantages = [
            zipfs.get(word, _MIN_ZIPF) - max(english_zipf, _MIN_ZIPF)
            for word, english_zipf in zip(words, english_zipfs, strict=True)
        ]
        # One foreign word alone may be a misrecognized name.
        return fmean(advantages) if sum(value > 0 for value in advantages) >= _MIN_WORD_COUNT else 0.0

    language = max(_LANGUAGES, key=compute_advantage)
    return language if compute_advantage(language) >= _MIN_MEAN_ADVANTAGE else None


@cache
def _load_frequent_words(language: str) -> Mapping[str, float]:
    """Return the Zipf frequencies from `_MIN_ZIPF` up. wordfreq's own loader would cache the whole list."""
    # The list at index i holds the words whose frequency is -i centibels.
    word_lists = read_cBpack(str(files("wordfreq") / "data" / f"small_{language}.msgpack.gz"))
    zipfs = ((9 - index / 100, words) for index, words in enumerate(word_lists))
    return {word: zipf for zipf, words in zipfs if zipf >= _MIN_ZIPF for word in words}
