"""Each vendor's format for biasing terms, with its limits."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import ceil, inf
from typing import Any, NamedTuple

_DIGIT_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_AWS_HEADER = "Phrase\tSoundsLike\tIPA\tDisplayAs\n"
# Letters that NFKD does not decompose, and symbols that are spoken.
_AWS_SPELLINGS = str.maketrans(
    {"ß": "ss", "æ": "ae", "Æ": "Ae", "œ": "oe", "Œ": "Oe", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "đ": "d", "Đ": "D"}
    | {"&": " and ", "+": " plus ", "’": "'"}
)


class KeytermSelection(NamedTuple):
    terms: list[str]
    invalid_names: list[str]
    """The names that the vendor rejects or ignores, for their length or their characters."""


@dataclass(frozen=True)
class KeytermFormat:
    serialize_terms: Callable[[Sequence[str]], str]
    max_term_count: float = inf
    is_valid_term: Callable[[str], bool] = bool
    measure_term: Callable[[str], int] = len
    max_total_size: float = inf
    """The limit on the sum of `measure_term` over the terms."""

    def select_terms(self, ranked_names: Iterable[str]) -> KeytermSelection:
        """Take each valid name, in order, that still fits the limits."""
        selection, total_size = KeytermSelection([], []), 0
        for name in ranked_names:
            if not self.is_valid_term(name):
                selection.invalid_names.append(name)
            elif total_size + (size := self.measure_term(name)) <= self.max_total_size:
                selection.terms.append(name)
                total_size += size
            if len(selection.terms) == self.max_term_count:
                break
        return selection


def estimate_token_count(term: str) -> int:
    """Overestimate the subword tokens of `term` and a separator, since the vendors' tokenizers are not available.

    Lower-case ASCII letters count as half a token, and every other byte as a whole one.
    """
    return 1 + sum(ceil(len(word.encode()) - len(re.findall("[a-z]", word)) / 2) for word in term.split())


def format_aws_phrase(name: str) -> str | None:
    """Return the `Phrase` of `name` in AWS's English character set, or `None` if it has letters of another script."""
    text = "".join(
        c for c in unicodedata.normalize("NFKD", name.translate(_AWS_SPELLINGS)) if not unicodedata.combining(c)
    )
    if any(character.isalnum() and not character.isascii() for character in text):
        return None
    # In a name that is entirely upper case, only a short word is taken for an acronym.
    acronym = re.compile(r"([A-Z]{1,3})('?s)?" if name.isupper() else r"([A-Z]{1,5})('?s)?")
    parts = []
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z]{2})", " ", text)  # DynamoDB is Dynamo-D.B.
    for word in re.findall(r"[0-9]|(?:[A-Z]\.){2,}|[A-Za-z]+(?:'[A-Za-z]+)*", text):
        if word.isdigit():
            parts.append(_DIGIT_NAMES[int(word)])
        elif (match := acronym.fullmatch(word)) and (len(match[1]) > 1 or not match[2]):
            parts.append("".join(f"{letter}." for letter in match[1]) + ("-s" if match[2] else ""))
        else:
            parts.append(word)
    return "-".join(parts) or None


def _format_aws_row(name: str) -> str:
    return f"{format_aws_phrase(name)}\t\t\t{name}\n"


def _serialize_json(content: Any) -> str:
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


KEYTERM_FORMATS = {
    "deepgram": KeytermFormat(
        lambda terms: _serialize_json({"keyterm": terms}),
        max_term_count=100,
        measure_term=estimate_token_count,
        max_total_size=500,
    ),
    # A colon in a keyword starts its intensifier.
    "deepgram-keywords": KeytermFormat(
        lambda terms: _serialize_json({"keywords": terms}), max_term_count=100, is_valid_term=lambda t: ":" not in t
    ),
    # Each word of a phrase counts towards the limit.
    "assemblyai": KeytermFormat(
        lambda terms: _serialize_json({"keyterms_prompt": terms}),
        is_valid_term=lambda term: len(term.split()) <= 6,
        measure_term=lambda term: len(term.split()),
        max_total_size=1000,
    ),
    "assemblyai-streaming": KeytermFormat(
        lambda terms: _serialize_json({"keyterms_prompt": terms}),
        max_term_count=100,
        is_valid_term=lambda term: len(term) <= 50,
    ),
    "whisper": KeytermFormat(
        lambda terms: ", ".join(terms) + "\n", measure_term=estimate_token_count, max_total_size=223
    ),
    "google": KeytermFormat(
        lambda terms: _serialize_json({"phrases": [{"value": term} for term in terms]}),
        max_term_count=5000,
        is_valid_term=lambda term: len(term) <= 100,
        max_total_size=100_000,
    ),
    "aws": KeytermFormat(
        lambda terms: _AWS_HEADER + "".join(map(_format_aws_row, terms)),
        is_valid_term=lambda term: bool(format_aws_phrase(term)) and len(_format_aws_row(term)) <= 256,
        measure_term=lambda term: len(_format_aws_row(term).encode()),
        max_total_size=50_000 - len(_AWS_HEADER),
    ),
    "azure": KeytermFormat(lambda terms: _serialize_json({"phrases": terms}), max_term_count=500),
}
