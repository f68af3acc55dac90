"""Rejects unsupported edits to protected spans: codes, numbers, addresses, redaction marks and non-ASCII words.

An incorrect edit to one of these is more harmful than the original ASR error.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from ..text.edits import Edit, apply_edits
from ..text.normalization import normalize_text, split_words
from ..text.numbers import NUMBER_WORD_VALUES
from ..text.time_normalization import find_time_spans
from ..text.time_parsing import ParsedTime

_NUMBER = rf"(?:{'|'.join(NUMBER_WORD_VALUES)}|oh|double|triple|\d+)"
_OPAQUE = r"""
    \S*[@/\\_#*=+%|\ufffd]\S*             # addresses, masked text and replacement characters
  | \[[^\]]{0,80}\] | <[^>]{0,80}> | \{[^}]{0,80}\}+
  | \b(?:redacted|x{3,})\b
  | \b[a-z\d-]+(?:\.[a-z\d-]{2,})*\.[a-z]{2,}\b
  | (?:\S+\ dot\ )*\S+\ at\ (?:\S+\ ){1,2}dot\ \S+ | \S+\ dot\ \S+
  | \w*[^\x00-\x7f\u2010-\u2026]\w*
"""
_CODE = rf"""
    \b{_NUMBER}(?:[\ ,.-]{{1,2}}{_NUMBER}\b){{3,}}
  | \b[a-z](?:[\ .-]{{1,2}}(?:[a-z]|{_NUMBER})\b){{2,}}
  | [\w-]*(?:\d[:.,-]?\d[:.,-]?\d|[a-z]-?\d|\d-?[a-z])[\w-]*
"""
_PATTERNS = {
    name: re.compile(rf"(?<!\w)(?:{pattern})", re.VERBOSE | re.IGNORECASE)
    for name, pattern in (("opaque", _OPAQUE), ("code", _CODE))
}
_SEARCH_MARGIN_CHARACTERS = 120
# The excess is the context of a span at the edge of the search.
_WINDOW_MARGIN_CHARACTERS = _SEARCH_MARGIN_CHARACTERS + 40


class EditGuard:
    """Checks edits to one text. It analyzes `text` and `hypotheses` once, so a check's cost ignores their length."""

    def __init__(self, text: str, hypotheses: Sequence[str]) -> None:
        self._text, self._hypotheses = text, hypotheses
        self._ngrams: dict[tuple[str, int], set[tuple[str, ...]]] = {}

    def is_safe_edit(self, edits: Sequence[Edit]) -> bool:
        """Return whether the adjacent `edits` modify or create no protected span, or a hypothesis supports them."""
        offset = max(0, edits[0].start - _WINDOW_MARGIN_CHARACTERS)
        text = self._text[offset : edits[-1].end + _WINDOW_MARGIN_CHARACTERS]
        start, end = edits[0].start - offset, edits[-1].end - offset
        new_text = apply_edits(text, (replace(e, start=e.start - offset, end=e.end - offset) for e in edits))
        new_end = end + len(new_text) - len(text)
        old_spans, new_spans = _find_protected_spans(text, start, end), _find_protected_spans(new_text, start, new_end)
        if not old_spans and not new_spans:
            return True
        spans = [(start, new_end), *(span for _, span in new_spans)]
        new_phrase = normalize_text(new_text[min(span[0] for span in spans) : max(span[1] for span in spans)])
        old_phrases = [normalize_text(text[slice(*span)]) for _, span in old_spans]
        if any(
            (not new_phrase or self._has_phrase(hypothesis, new_phrase))
            and not any(self._has_phrase(hypothesis, phrase) for phrase in old_phrases if phrase not in new_phrase)
            for hypothesis in self._hypotheses
        ):
            return True
        if any(category == "opaque" for category, _ in old_spans + new_spans):
            return False
        times = [span for span in find_time_spans(new_text) if span.start < new_end and start < span.end]
        if not times:
            return False
        # Another hypothesis may have the same time: `eleven eighteen a m` supports editing `11.8 a.m.` to `11:18 am`.
        is_one_time = len(times) == 1 and times[0].start <= start and new_end <= times[0].end
        if is_one_time and times[0].parsed_time in self._alternative_times:
            return True
        # Reformatting a time is safe if it preserves the digits, as from `630 am` to `6:30 am`.
        left, right = min(start, times[0].start), max(new_end, times[-1].end)
        return _extract_digits(text[left : right - (new_end - end)]) == _extract_digits(new_text[left:right])

    @cached_property
    def _alternative_times(self) -> set[ParsedTime]:
        """The times that only the hypotheses after the 1-best contain."""
        times = {span.parsed_time for hypothesis in self._hypotheses[1:] for span in find_time_spans(hypothesis)}
        return times and times - {span.parsed_time for span in find_time_spans(self._text)}

    def _has_phrase(self, hypothesis: str, phrase: str) -> bool:
        phrase_words = tuple(phrase.split())
        if (key := (hypothesis, length := len(phrase_words))) not in self._ngrams:
            words = split_words(hypothesis)
            self._ngrams[key] = {tuple(words[index : index + length]) for index in range(len(words))}
        return phrase_words in self._ngrams[key]


def _find_protected_spans(text: str, start: int, end: int) -> list[tuple[str, tuple[int, int]]]:
    return [
        (category, match.span())
        for category, pattern in _PATTERNS.items()
        for match in pattern.finditer(text, max(0, start - _SEARCH_MARGIN_CHARACTERS), end + _SEARCH_MARGIN_CHARACTERS)
        if match.start() < end and start < match.end()
    ]


def _extract_digits(text: str) -> str:
    """Return the digits of `text` without zeros, which `oh five`, `twenty` and `0:47` represent inconsistently."""
    tokens = re.findall(r"[a-z]+|\d+", re.sub(r"\b0:", "12:", text.lower()))
    numbers = (token for token in tokens if token.isdigit() or token in NUMBER_WORD_VALUES)
    return "".join(str(NUMBER_WORD_VALUES.get(number, number)) for number in numbers).replace("0", "")
