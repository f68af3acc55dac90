"""Models the formats in which a recogniser outputs times: `6.30 a.m`, `630am`, `six thirty a m`."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import time
from random import Random
from typing import Self

from rapidfuzz.distance import Levenshtein

from ..text.numbers import number_to_words
from .character_errors import CharacterErrorModel


@dataclass(frozen=True)
class TimeErrorModel:
    forms: dict[str, dict[str, int]]
    """Maps each time class to its format strings and their counts."""
    slips: float
    """Holds the fraction of times with an error that no format string explains."""
    letters: CharacterErrorModel

    @classmethod
    def from_pairs(cls, pairs: Sequence[tuple[time, str]]) -> Self:
        counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        unmatched = []
        for value, hypothesis in pairs:
            if template := _infer_format_string(value, hypothesis):
                counts[_classify_time(value)][template] += 1
            else:
                unmatched.append((value, hypothesis))
        error_pairs = [
            (min(texts, key=lambda candidate: Levenshtein.distance(candidate, hypothesis)), hypothesis)
            for value, hypothesis in unmatched
            if (texts := [fmt.format(**_build_format_fields(value)) for fmt in counts.get(_classify_time(value), ())])
        ]
        return cls(dict(counts), len(unmatched) / max(1, len(pairs)), CharacterErrorModel.from_pairs(error_pairs))

    def corrupt_time(self, value: time, text: str, rng: Random) -> str:
        if counts := self.forms.get(_classify_time(value)):
            text = rng.choices(list(counts), list(counts.values()))[0].format(**_build_format_fields(value))
        return self.letters.corrupt_text(text, rng) if rng.random() < self.slips else text


def _classify_time(value: time) -> str:
    """Return the class of `value`. Formats apply only within a class: `oh five` does not apply to minute 30."""
    minute_class = "on the hour" if not value.minute else "oh" if value.minute < 10 else "past"
    return f"{'morning' if 1 <= value.hour <= 12 else 'other'}, {minute_class}"


def _build_format_fields(value: time) -> dict[str, str]:
    hour_12 = value.hour % 12 or 12
    return {
        "hour": str(hour_12),
        "hour_word": number_to_words(hour_12),
        "hour_24": str(value.hour),
        "hour_24_padded": f"{value.hour:02}",
        "hour_24_word": number_to_words(value.hour),
        "minute": f"{value.minute:02}",
        "minute_bare": str(value.minute),
        "minute_word": number_to_words(value.minute),
        "minute_hyphen": number_to_words(value.minute).replace(" ", "-"),
        "half": "p" if value.hour >= 12 else "a",
    }


def _infer_format_string(value: time, hypothesis: str) -> str | None:
    fields = _build_format_fields(value)

    def join_groups(prefix: str) -> str:
        return "|".join(f"(?P<{name}>{text})" for name, text in fields.items() if name.startswith(prefix))

    minutes = rf"(?:[ .:,-]*(?:oh? )?(?:{join_groups('minute')}))" + ("" if value.minute else "?(?: o'clock| hundred)?")
    match = re.fullmatch(rf"(?:{join_groups('hour')}){minutes}(?:[ -]?{join_groups('half')}[ .]*m)?", hypothesis)
    if not match:
        return None
    for name in sorted((name for name in fields if match[name]), key=match.start, reverse=True):
        hypothesis = f"{hypothesis[: match.start(name)]}{{{name}}}{hypothesis[match.end(name) :]}"
    return hypothesis
