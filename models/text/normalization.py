"""Word tokenization, case and punctuation normalization, and oracle hypothesis selection."""

import re
import unicodedata
from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

_SENTENCE_PUNCTUATION = '.,;:!?¿¡…"“”„«»。，、！？'  # noqa: RUF001
# Unicode classifies these as punctuation, but each stands for a word: "R & D", "5 %".
_SPOKEN_MARKS = "&%‰#@§"


def split_words(text: str) -> list[str]:
    """Split `text` into lowercase words without sentence punctuation. Apostrophes and accents are preserved."""
    lowercase_text = unicodedata.normalize("NFC", text).lower().replace("’", "'")
    return [word for token in lowercase_text.split() if (word := token.strip(_SENTENCE_PUNCTUATION))]


def split_scored_words(text: str) -> list[str]:
    """Return the words of `text` that WER counts: those of `split_words`, without lone punctuation such as a dash."""
    return [word for word in split_words(text) if word.isalnum() or not all(map(_is_unspoken_mark, word))]


def _is_unspoken_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("P") and character not in _SPOKEN_MARKS


def normalize_text(text: str) -> str:
    """Return the normalized form of `text`, used as model input and to compare names with slot values."""
    return " ".join(split_words(text))


def contains_phrase(text: str, phrase: str) -> bool:
    """Return whether `text` contains the normalized `phrase` at word boundaries."""
    return f" {phrase} " in f" {normalize_text(text)} "


def find_word_spans(text: str) -> list[tuple[str, int, int]]:
    """Return each word of `split_words(text)` with its start and end offsets in `text`."""
    spans: list[tuple[str, int, int]] = []
    for token in re.finditer(r"\S+", text):
        start = token.end() - len(token[0].lstrip(_SENTENCE_PUNCTUATION))
        end = token.start() + len(token[0].rstrip(_SENTENCE_PUNCTUATION))
        spans += ((word, start, end) for word in split_words(token[0]))
    return spans


def find_oracle_rank(reference: str, hypotheses: Sequence[str]) -> int:
    """Return the index of the first hypothesis with the fewest word errors against `reference`."""
    reference_words = split_scored_words(reference)
    error_counts = [Levenshtein.distance(reference_words, split_scored_words(hypothesis)) for hypothesis in hypotheses]
    return error_counts.index(min(error_counts))
