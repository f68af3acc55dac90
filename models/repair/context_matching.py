"""Matches a name against system utterances and text input, which contain no ASR errors.

A system often repeats a name with the spelling of its database. That spelling repairs names that are in no dictionary.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache

from rapidfuzz.distance.Levenshtein import normalized_similarity

from ..text.normalization import find_word_spans, normalize_text
from ..text.word_frequency import FUNCTION_WORD_ZIPF
from .name_index import Match
from .pair_features import compute_metaphone
from .phrases import Words, analyze_phrase, split_name_words
from .spans import list_spans, tokenize_sentence

_MAX_WORDS_BEFORE, _MAX_WORDS_AFTER = 2, 7
_MAX_PHRASE_TOKENS = 6


def match_system_utterance(
    name: str, utterance: str, other_names: Collection[str], stop_words: Collection[str]
) -> Match | None:
    """Return the phrase of `utterance` that is phonetically most similar to `name`, with that similarity as the score.

    Phrases that consist of `stop_words` or occur in `other_names` are skipped. Return None if the best phrase is more
    similar to one of `other_names` than to `name`.
    """
    name_keys = _compute_keys(split_name_words(name))
    padded_names = [f" {normalize_text(other)} " for other in other_names]
    candidates = [
        (_compute_similarity(name_keys, keys), text, keys)
        for text, words, keys in _list_candidate_phrases(utterance)
        if not all(word in stop_words for word in words)
        and not any(f" {' '.join(words)} " in padded_name for padded_name in padded_names)
        and len(name_keys[0]) / 2 <= len(keys[0]) <= 2 * len(name_keys[0])
    ]
    if not candidates:
        return None
    score, text, keys = max(candidates)
    other_keys = (_compute_keys(split_name_words(other)) for other in other_names if other != name)
    return (
        None if any(_compute_similarity(other, keys) > score for other in other_keys) else Match(text, round(score, 4))
    )


@lru_cache(maxsize=256)
def _list_candidate_phrases(utterance: str) -> list[tuple[str, list[str], tuple[str, ...]]]:
    tokens = tokenize_sentence(utterance)
    phrases = []
    for span in list_spans(utterance, tokens, _MAX_PHRASE_TOKENS):
        first, last = tokens[span.first], tokens[span.last]
        has_literal = any(token.is_literal for token in tokens[span.first : span.last + 1])
        if not (span.suffix or has_literal) and max(first.phrase.min_zipf, last.phrase.min_zipf) < FUNCTION_WORD_ZIPF:
            text = utterance[first.start : last.end]
            phrases.append((text, normalize_text(text).split(), _compute_keys(span.words)))
    return phrases


def _compute_keys(words: Words) -> tuple[str, ...]:
    phrase = analyze_phrase(words)
    return phrase.phonetic, phrase.coarse, phrase.spelling, compute_metaphone(phrase.spelling)


def _compute_similarity(keys: Sequence[str], other_keys: Sequence[str]) -> float:
    return sum(map(normalized_similarity, keys, other_keys, strict=True)) / len(keys)


def find_verbatim_name(value: str, texts: Iterable[str], lookup_name: Callable[[str], str | None]) -> str | None:
    """Return the complete spelling of `value` from the first of `texts` that contains it.

    The result is the longest enclosing span that `lookup_name` resolves, or else the span of `value` itself. This is
    necessary because a model reads no punctuation and tends to stop at the first word that could end a name.
    """
    for text in texts:
        if occurrence := find_last_occurrence(spans := find_word_spans(text), value):
            first, last = occurrence
            enclosing_spans = (
                text[start:end]
                for _, start, _ in spans[max(0, first - _MAX_WORDS_BEFORE) : first + 1]
                for _, _, end in spans[last : last + _MAX_WORDS_AFTER + 1]
            )
            *longer_spans, value_span = sorted(enclosing_spans, key=len, reverse=True)
            return next(filter(None, map(lookup_name, longer_spans)), value_span)
    return None


def find_last_occurrence(spans: list[tuple[str, int, int]], value: str) -> tuple[int, int] | None:
    """Return the indices in `spans` of the first and last word of the last occurrence of `value`."""
    words, value_words = [word for word, _, _ in spans], normalize_text(value).split()
    starts = [i for i in range(len(words)) if value_words and words[i : i + len(value_words)] == value_words]
    return (starts[-1], starts[-1] + len(value_words) - 1) if starts else None
