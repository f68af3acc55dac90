"""Splits a sentence into tokens, and lists the token sequences that a name may replace."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..text.phonetics import compute_spelling_key
from .phrases import Phrase, Words, analyze_phrase, split_name_words

MIN_SPELLED_LETTERS = 3

# A token is a run of single letters or a word, but no part of an address, a tag or a decimal number.
_TOKEN = re.compile(
    r"""(?<![\w@/#<\[.'’&$-])(?:
        (?P<letters>[A-Za-z](?:(?:[ .-]|[.,]\ )[A-Za-z](?![\w'’&]))+(?:(?<=\.[A-Za-z])\.(?=\ [a-z]))?)
      | [^\W_][\w\u0300-\u036f]*+(?:['’&-][^\W_]++)*+
    )(?![\w@/>\]%]|[.-]\w)""",
    re.VERBOSE,
)
_ABBREVIATIONS = frozenset({"st", "ste", "mt", "ft", "dr", "mr"})
_SUFFIX = re.compile(r"['’]s$|(?<=\w{3})(?:(?<=[cs]h|ss|.[xz])es|(?<![s'’])s)$")
_FILLERS = frozenset({("um",), ("uh",), ("erm",)})
_DIGIT = re.compile(r"\d")
_MAX_TOKEN_CHARACTERS = 100


class Token(NamedTuple):
    """A word, a hyphenated compound or a run of spelled letters.

    Attributes:
        is_literal: The token has digits or is spelled out, so a name must contain it exactly.
        joins_previous: Only spaces, `&` or an abbreviation's period separate it from the previous token.
    """

    start: int
    end: int
    words: Words
    phrase: Phrase
    is_literal: bool
    joins_previous: bool


class Span(NamedTuple):
    """The tokens from index `first` to index `last`, without a possessive or plural `suffix`."""

    first: int
    last: int
    words: Words
    spelling: str
    phonetic: str
    coarse: str
    min_zipf: float
    max_zipf: float
    suffix: str


class SpanSet:
    """Spans by token, so that finding those that overlap another takes constant time in a long text."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self._spans_by_token: dict[int, list[Span]] = {}
        for span in spans:
            self.add_span(span)

    def add_span(self, span: Span) -> None:
        for index in range(span.first, span.last + 1):
            self._spans_by_token.setdefault(index, []).append(span)

    def has_overlap(self, span: Span) -> bool:
        return not self._spans_by_token.keys().isdisjoint(range(span.first, span.last + 1))

    def is_replaceable_by(self, span: Span) -> bool:
        """Return whether `span` is longer than, and contains, each span of the set that it overlaps."""
        return all(
            span.first <= other.first and other.last <= span.last and other[:2] != span[:2]
            for index in range(span.first, span.last + 1)
            for other in self._spans_by_token.get(index, ())
        )


def tokenize_sentence(sentence: str) -> list[Token]:
    """Return the tokens of `sentence` in order."""
    tokens: list[Token] = []
    for start, end in _iterate_token_offsets(sentence):
        gap = sentence[tokens[-1].end : start].strip() if tokens else None
        follows_abbreviation = gap in ("", ".") and tokens[-1].words[-1] in _ABBREVIATIONS
        # The ampersand is spoken, so it is a token of its own.
        if gap == "&":
            offset = sentence.index("&", tokens[-1].end)
            tokens.append(Token(offset, offset + 1, *_analyze_token("&"), joins_previous=True))
        words, phrase, is_literal = _analyze_token(sentence[start:end])
        if follows_abbreviation:
            spelling = compute_spelling_key(f"{tokens[-1].words[-1]} x")[:-1]
            tokens[-1] = tokens[-1]._replace(phrase=analyze_phrase((*tokens[-1].words[:-1], spelling)))
        if phrase.spelling and words not in _FILLERS and end - start <= _MAX_TOKEN_CHARACTERS:
            tokens.append(Token(start, end, words, phrase, is_literal, follows_abbreviation or gap in ("", "&")))
    return tokens


def list_spans(sentence: str, tokens: Sequence[Token], max_token_count: int) -> list[Span]:
    """Return each run of joined tokens, and also its stem if it ends in a possessive or a plural."""
    spans: list[Span] = []
    # The spans that end at the previous token.
    open_spans: list[Span] = []
    for index, token in enumerate(tokens):
        heads = open_spans[: max_token_count - 1] if token.joins_previous else []
        heads = [Span(index, index, (), "", "", "", token.phrase.min_zipf, 0.0, ""), *heads]
        open_spans = _extend_spans(heads, index, token.words, token.phrase, "")
        spans += open_spans
        if sentence[token.end - 1] == "s" and (match := _SUFFIX.search(sentence[token.start : token.end])):
            words, phrase, _ = _analyze_token(match.string[: match.start()])
            phrase = phrase._replace(min_zipf=max(phrase.min_zipf, token.phrase.min_zipf))
            spans += _extend_spans(heads, index, words, phrase, match[0])
    return spans


def _extend_spans(heads: Sequence[Span], index: int, words: Words, phrase: Phrase, suffix: str) -> list[Span]:
    spelling, phonetic, coarse, min_zipf, max_zipf = phrase
    return [
        Span(
            head.first,
            index,
            head.words + words,
            head.spelling + spelling,
            head.phonetic + phonetic,
            head.coarse + coarse,
            head.min_zipf if head.words and head.min_zipf < min_zipf else min_zipf,
            head.max_zipf if head.max_zipf > max_zipf else max_zipf,
            suffix,
        )
        for head in heads
    ]


def _iterate_token_offsets(sentence: str) -> Iterator[tuple[int, int]]:
    """Yield each token's offsets. `a` and `I` at either end of spelled letters may be words, so they split off."""
    for match in _TOKEN.finditer(sentence):
        start, end = match.span()
        letters = (match["letters"] or "").lower()
        if letters.startswith(("a ", "i ")):
            yield start, start + 1
            start += 2
        if letters.endswith((" a", " i")) and end - start > 2:
            yield start, start + len(sentence[start : end - 2].rstrip(".,"))
            start = end - 1
        yield start, end


@lru_cache(maxsize=1 << 15)
def _analyze_token(text: str) -> tuple[Words, Phrase, bool]:
    words = split_name_words(text)
    is_spelled = len(words) >= MIN_SPELLED_LETTERS and all(len(word) == 1 for word in words)
    return words, analyze_phrase(words), is_spelled or bool(_DIGIT.search(text))
