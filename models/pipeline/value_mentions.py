"""Locates slot values and unlisted names in an utterance."""

import re
from collections.abc import Container, Iterator
from functools import lru_cache

from rapidfuzz.distance import Levenshtein

from ..text.negation import is_negator
from ..text.normalization import find_word_spans
from ..text.numbers import NUMBER_WORD_VALUES
from ..text.phonetics import compute_coarse_key, compute_phonetic_key, compute_spelling_key
from ..text.word_frequency import get_zipf_frequency

Span = tuple[int, int]
"""The start and end offsets of a phrase."""

_MAX_EXTRA_WORDS = 2
_NON_WORD_ZIPF, _RARE_WORD_ZIPF, _COMMON_WORD_ZIPF = 2.0, 2.5, 4.0
_WORD = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*")


def find_mentions(text: str, value: str, min_similarity: float = 0.8) -> list[Span]:
    """Return the phrases of `text` that are spelled like `value`, ignoring spaces and whether numbers are digits."""
    key = _compute_phrase_key(value)
    # One changed digit is another value.
    cutoff = 1 if re.search(r"\d", value) else min_similarity
    return [
        span
        for span, phrase_key in _iterate_phrases(text, value)
        if Levenshtein.normalized_similarity(key, phrase_key) >= cutoff
    ]


def find_similar_span(text: str, value: str) -> tuple[float, Span]:
    """Return the phrase of `text` that sounds most like `value`, with a similarity from 0 to 1."""
    keys = _compute_sound_keys(_compute_phrase_key(value))
    scored_spans = (
        (
            sum(map(Levenshtein.normalized_similarity, keys, _compute_sound_keys(phrase_key), strict=True)) / len(keys),
            span,
        )
        for span, phrase_key in _iterate_phrases(text, value)
    )
    return max(scored_spans, default=(0.0, (0, 0)))


def find_name_spans(text: str, ordinary_words: Container[str]) -> list[Span]:
    """Return each run of words that are rare or capitalized within a sentence, and not in `ordinary_words`."""
    spans: list[Span] = []
    for word, start, end in find_word_spans(text):
        if not _WORD.fullmatch(word) or word in ordinary_words or re.match(r"i\b", word):
            continue
        is_capitalized = text[start:end].istitle() and re.fullmatch(r"[\w,] ", text[max(0, start - 2) : start])
        if is_capitalized or get_zipf_frequency(word) < _RARE_WORD_ZIPF:
            is_adjacent = spans and not text[spans[-1][1] : start].strip()
            spans.append((spans.pop()[0] if is_adjacent else start, end))
    return spans


def requires_default_threshold(phrase: str, hypothesis_count: int) -> bool:
    """Return whether `phrase` is too plausible for a name threshold that tuning set below the default.

    It is an unlisted real name, or it has no other hypothesis and is one common word or has a number or a negation.
    """
    zipf = get_zipf_frequency(phrase.lower()) if phrase.isalpha() else 0
    has_value = any(word in NUMBER_WORD_VALUES or is_negator(word) for word, _, _ in find_word_spans(phrase))
    if hypothesis_count < 2 and (has_value or zipf >= _COMMON_WORD_ZIPF):
        return True
    return zipf >= _NON_WORD_ZIPF and (phrase.istitle() or zipf < _RARE_WORD_ZIPF)


def _iterate_phrases(text: str, value: str) -> Iterator[tuple[Span, str]]:
    """Yield the phrases whose word count is near that of `value`, with their spelling keys."""
    words, word_count = _list_word_keys(text), len(value.split())
    for first, (_, start, _) in enumerate(words):
        key = ""
        for word_key, _, end in words[first : first + word_count + _MAX_EXTRA_WORDS]:
            key += word_key
            yield (start, end), key


def _compute_phrase_key(phrase: str) -> str:
    return "".join(key for key, _, _ in _list_word_keys(phrase))


@lru_cache(maxsize=256)
def _list_word_keys(text: str) -> list[tuple[str, int, int]]:
    # The number of `4-star` is a value of its own.
    separated_text = re.sub(r"(?<=\d)-(?=[^\W\d])", " ", text)
    return [(compute_spelling_key(word), start, end) for word, start, end in find_word_spans(separated_text)]


@lru_cache(maxsize=1 << 12)
def _compute_sound_keys(spelling_key: str) -> tuple[str, str]:
    phonetic_key = compute_phonetic_key(spelling_key)
    return phonetic_key, compute_coarse_key(phonetic_key)
