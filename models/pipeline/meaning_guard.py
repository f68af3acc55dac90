"""Rejects edits that change a number, a time, a day or a negation, unless another hypothesis changes it too."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache

from ..text.edits import Edit, apply_edits
from ..text.negation import is_negator
from ..text.normalization import normalize_text, split_words
from ..text.numbers import NUMBER_WORD_VALUES, TENS, UNITS
from ..text.time_normalization import find_time_spans
from ..text.time_parsing import ParsedTime

_NUMBER = re.compile(
    rf"\b(?P<tens>{'|'.join(TENS)})[ -](?P<unit>{'|'.join(UNITS[1:])})\b"
    rf"|\b(?P<word>{'|'.join(NUMBER_WORD_VALUES)})\b|(?P<digits>\d+)"
)
_VALUE_WORD = re.compile(
    r"hundred|thousand|[mb]illion|half|quarter|double|triple|twice|minus|first|second|third|fourth|fifth|sixth"
    r"|(?:seven|eigh|nin|ten|eleven|twelf|\w+teen|\w+tie)th|(?:mon|tues|wednes|thurs|fri|satur|sun|yester|to)day"
    r"|tomorrow|tonight|january|february|march|april|june|july|august|(?:septem|octo|novem|decem)ber"
)
_NUMBER_HOMOPHONES = {"won": "1", "to": "2", "too": "2", "for": "4", "fore": "4", "ate": "8"}
_NEGATION = "not"


def extract_numbers(text: str) -> list[str]:
    """Return the digits of each number in `text`, whether it is written in digits or in words below 100."""
    return [
        match["digits"] or str(sum(NUMBER_WORD_VALUES[word] for word in match.groups() if word))
        for match in _NUMBER.finditer(text.lower())
    ]


def preserves_meaning(text: str, edits: Sequence[Edit], alternatives: Sequence[str]) -> bool:
    """Return whether the adjacent `edits` retain the values and negations of `text`, or an alternative agrees."""
    new_text = apply_edits(text, edits)
    old_counts, new_counts = _count_values(text), _count_values(new_text)
    removed, added = old_counts - new_counts, new_counts - old_counts
    if not removed and not added:
        # A separator, a sign or the order of the numbers is part of their meaning too.
        is_attested = _list_number_tokens(new_text) in map(_list_number_tokens, [text, *alternatives])
        return is_attested or _has_time_overlap(new_text, edits)
    if any(
        all(counts[value] < old_counts[value] for value in removed)
        and all(counts[value] > old_counts[value] for value in added)
        for counts in map(_count_values, alternatives)
    ):
        return True
    old_phrase, new_phrase = (" ".join(getattr(edit, name) for edit in edits) for name in ("heard", "text"))
    new_times = [value for value in added if isinstance(value, ParsedTime)]
    if new_times:
        return added.total() == 1 and _is_time_respelling(new_times[0], removed, text, new_text, old_phrase)
    if removed or _NEGATION in added:
        return False
    # No value is lost, so `for seats` may become `4 seats`, and `fry day` may become `friday`.
    homophones = Counter(map(_NUMBER_HOMOPHONES.get, split_words(old_phrase)))
    return bool(old_phrase.strip()) and Counter(extract_numbers(new_phrase)) <= homophones


@lru_cache(maxsize=256)
def _count_values(text: str) -> Counter[Hashable]:
    """Count the times of `text`, and the numbers, value words and negators outside them."""
    counts = Counter[Hashable]()
    for span in reversed(find_time_spans(text)):
        counts[span.parsed_time] += 1
        text = f"{text[: span.start]} {text[span.end :]}"
    words = split_words(text)
    counts.update(extract_numbers(text))
    counts.update(word for word in words if _VALUE_WORD.fullmatch(word))
    counts.update(_NEGATION for word in words if is_negator(word))
    return counts


def _is_time_respelling(
    new_time: ParsedTime, removed: Counter[Hashable], text: str, new_text: str, old_phrase: str
) -> bool:
    """Return whether `new_time` has the digits of the `removed` values, as when `945 at end` becomes `9:45 am`."""
    old_times = [value for value in removed if isinstance(value, ParsedTime)]
    if any(old_time.has_meridiem for old_time in old_times):
        return False
    is_code = re.search(r"[a-z$£€#]\d", old_phrase, re.IGNORECASE)
    if is_code or any(isinstance(value, str) and not value.isdigit() for value in removed):
        return False
    # The half of the day needs a source: letters that the recogniser wrote in its place.
    has_letters = re.search(r"[a-z]", _NUMBER.sub("", old_phrase.lower()))
    has_source = not new_time.has_meridiem or has_letters or _count_meridiems(text) == _count_meridiems(new_text)
    return bool(has_source) and _join_digits(text) == _join_digits(new_text)


def _count_meridiems(text: str) -> int:
    return len(re.findall(r"(?<![a-z])[ap]\.? ?m\b", text.lower()))


def _join_digits(text: str) -> str:
    return "".join(extract_numbers(re.sub(r"\b0:", "12:", re.sub(r"[:.]00\b", "", re.sub(r"\boh?\b", "0", text)))))


def _has_time_overlap(new_text: str, edits: Sequence[Edit]) -> bool:
    end = edits[-1].end + sum(len(edit.text) - len(edit.heard) for edit in edits)
    return any(span.start <= end and edits[0].start <= span.end for span in find_time_spans(new_text))


def _list_number_tokens(text: str) -> list[str]:
    in_digits = _NUMBER.sub(lambda match: extract_numbers(match[0])[0], normalize_text(text))
    return re.findall(r"[-$£€]?\d+(?:[.,/:]\d+)*", in_digits)
