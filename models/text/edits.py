"""Span edits, and the projection of a normalized correction onto cased, punctuated text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from .alignment import find_diff_spans
from .normalization import find_word_spans, split_words


@dataclass(frozen=True)
class Edit:
    """A replacement of one span of a sentence.

    Attributes:
        start: The offset of the span's first character in the original sentence.
        end: The offset after the span's last character.
        heard: The original text of the span.
        text: The replacement text.
        score: The confidence in the replacement, from 0 to 1.
    """

    start: int
    end: int
    heard: str
    text: str
    score: float = 1.0


def apply_edits(sentence: str, edits: Iterable[Edit]) -> str:
    """Apply non-overlapping `edits` to `sentence`. Text outside their spans is unchanged."""
    segments, offset = [], 0
    for edit in sorted(edits, key=lambda edit: edit.start):
        segments += [sentence[offset : edit.start], edit.text]
        offset = edit.end
    return "".join([*segments, sentence[offset:]])


def compute_edits(text: str, corrected: str, score: float) -> list[list[Edit]]:
    """Return the edits that give `text` the words of `corrected` and preserve its case and punctuation.

    Each inner list is atomic: the caller applies all of its edits or none.
    """
    spans, new_words = find_word_spans(text), split_words(corrected)
    old_words = [word for word, _, _ in spans]
    cased_words = new_words if text == text.lower() else list(map(_capitalize_pronoun, new_words))
    return [
        [
            Edit(start, end, text[start:end], replacement, score)
            for start, end, replacement in _project_replacement(text, spans, first, stop, cased_words[low:high])
        ]
        for first, stop, low, high in find_diff_spans(old_words, new_words)
    ]


def _project_replacement(
    text: str, spans: Sequence[tuple[str, int, int]], first: int, stop: int, new_words: list[str]
) -> Iterator[tuple[int, int, str]]:
    """Yield the (start, end, replacement) triples that substitute `new_words` for the words `spans[first:stop]`."""
    if stop - first == len(new_words):
        for (_, start, end), word in zip(spans[first:stop], new_words, strict=True):
            yield start, _extend_past_abbreviation(text, start, end), _match_case(word, text, start, end)
    elif first == stop and first:
        yield spans[first - 1][2], spans[first - 1][2], " " + " ".join(new_words)
    elif first == stop:
        # An insertion at offset 0 takes over the sentence-initial capital letter.
        _, start, end = spans[0] if spans else ("", 0, 0)
        word = text[start:end] if re.match(r"I\b|.\w*[A-Z]", text[start:end]) else text[start:end].lower()
        yield start, end, f"{_match_case(' '.join(new_words), text, start, end)} {word}".strip()
    elif new_words:
        start, end = spans[first][1], spans[stop - 1][2]
        replacement = _match_case(" ".join(new_words), text, start, end)
        yield start, _extend_past_abbreviation(text, spans[stop - 1][1], end), replacement
    elif first and (stop == len(spans) or not text[spans[first - 1][2] : spans[first][1]].strip()):
        yield spans[first - 1][2], spans[stop - 1][2], ""
    elif stop < len(spans):
        start, (_, next_start, end) = spans[first][1], spans[stop]
        yield start, end, _match_case(text[next_start:end], text, start, spans[first][2])
    else:
        yield 0, len(text), ""


def _extend_past_abbreviation(text: str, start: int, end: int) -> int:
    """Advance `end` past the final period of an abbreviation such as `p.m.`, unless it also ends the sentence."""
    is_abbreviation = re.search(r"[^\W\d]\.[^\W\d]$", text[start:end])
    return end + 1 if is_abbreviation and re.match(r"\.(?:[,;?!]|\s+(?:[a-z\d]|\w+day\b))", text[end:]) else end


def _match_case(word: str, text: str, start: int, end: int) -> str:
    original = text[start:end]
    if text.isupper() and len(text) > 3:
        return word.upper()
    starts_sentence = not re.search(r"[^.?!\s\"“]\s*$", text[max(0, start - 8) : start])
    is_capitalized = original[:1].isupper() and (starts_sentence or not re.match(r"I\b|[A-Z]{2}", original))
    return word[:1].upper() + word[1:] if is_capitalized else word


def _capitalize_pronoun(word: str) -> str:
    return "I" + word[1:] if re.fullmatch(r"i(?:'\w+)?", word) else word
