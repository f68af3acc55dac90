"""Lists the replacements that the scorer may consider in a sentence, and those that need no score."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..text.perceptron import FloatArray
from ..text.phonetics import compute_spelling_key
from .context_features import SentenceContext
from .name_scorer import NameScorer, compute_probabilities
from .name_table import NameTable
from .pair_features import remove_shared_words
from .phrases import analyze_phrase, split_name_words
from .span_retrieval import RetrievedPairs, retrieve_pairs
from .spans import MIN_SPELLED_LETTERS, Span, SpanSet, Token, list_spans

_MIN_PREFILTER_PROBABILITY = 0.004
_MIN_SPAN_TOKENS, _MAX_SPAN_TOKENS = 4, 12
# Letters and numbers among words this frequent are usually no name: `a one way ticket` has no `A1`.
_FREQUENT_WORD_ZIPF = 5.5
_SYMBOL = re.compile(r"[\d&+]")
_NUMBER = re.compile(r"\d+")


class Candidate(NamedTuple):
    """A span and the table entry that may replace it."""

    span: Span
    entry: int


class SentenceSearch:
    """The search for the names of one table in one sentence.

    Attributes:
        exact_matches: Spans that already have the words of a name.
        certain_matches: Spans that are an alias, or a reading of a name's letters or digits.
    """

    def __init__(
        self, table: NameTable, sentence: str, tokens: Sequence[Token], others: Sequence[str], system_text: str
    ) -> None:
        self._table, self._tokens = table, tokens
        self._sentence, self._others, self._system_text = sentence, others, system_text
        max_token_count = min(max(table.max_word_count + 2, _MIN_SPAN_TOKENS), _MAX_SPAN_TOKENS)
        self._spans = list_spans(sentence, tokens, max_token_count)
        self.exact_matches: list[Candidate] = []
        self.certain_matches: list[Candidate] = []
        for span in self._spans:
            if (entry := table.entries_by_spelling.get(span.spelling)) is not None:
                if span.words == split_name_words(table.get_name(entry, [span.words])):
                    self.exact_matches.append(Candidate(span, entry))
                elif self._is_certain(span, entry):
                    self.certain_matches.append(Candidate(span, entry))
        self._exact_spans = SpanSet(match.span for match in self.exact_matches)
        self._exact_entries = {match.entry for match in self.exact_matches}
        self._system_entries = {e for line in system_text.splitlines() for e in table.find_mentioned_entries(line)}
        self._hinted_entries = self._system_entries.union(*map(table.find_mentioned_entries, others))

    def retrieve_pairs(self) -> RetrievedPairs:
        """Return the pairs that the prefilter reads."""
        return retrieve_pairs(self._table, self._spans, sorted(self._hinted_entries))

    def extract_features(self, scorer: NameScorer) -> tuple[list[Candidate], FloatArray]:
        """Return the candidates that pass the prefilter and the constraints, with the detector's inputs."""
        pairs = self.retrieve_pairs()
        candidates: list[Candidate] = []
        rows: list[tuple[float, ...]] = []
        context = None
        probabilities = compute_probabilities(scorer.prefilter, pairs.features).tolist()
        for index, (span, entry) in enumerate(zip(pairs.spans, pairs.entries, strict=True)):
            is_probable = probabilities[index] >= _MIN_PREFILTER_PROBABILITY or entry in self._hinted_entries
            if not is_probable or not self.is_allowed(span, entry):
                continue
            context = context or SentenceContext(self._sentence, self._tokens, self._others, self._system_text)
            form = self._table.forms[entry]
            name_words = split_name_words(form)
            context_features = context.compute_features(
                span,
                name_words,
                covers_exact_match=self._exact_spans.has_overlap(span),
                is_in_sentence=entry in self._exact_entries,
                is_in_system_text=entry in self._system_entries,
            )
            candidates.append(Candidate(span, entry))
            rows.append(
                (
                    *pairs.features[index].tolist(),
                    *scorer.get_pair_features(span.words, form),
                    *context_features,
                    *context.compute_hypothesis_features(span, name_words),
                )
            )
        return candidates, np.array(rows, np.float32)

    def is_allowed(self, span: Span, entry: int) -> bool:
        """Return whether replacing `span` by `entry` retains whole words, suffixes, numbers and listed names."""
        form = self._table.forms[entry]
        name_words = split_name_words(form)
        span_rest, name_rest, _ = remove_shared_words(span.words, name_words)
        if not span_rest or not name_rest or not self._exact_spans.is_replaceable_by(span):
            return False
        name = analyze_phrase(name_words)
        if name.spelling.endswith(("s", "z", "x", "ce", "se")):
            if span.suffix and len(span.suffix) == 1:
                return False
        elif not span.suffix and (
            span.words[-1].endswith("'s") or span.phonetic in (f"{name.phonetic}s", f"{name.phonetic}es")
        ):
            return False
        span_tokens = self._tokens[span.first : span.last + 1]
        literals = [token.phrase.spelling for token in span_tokens if token.is_literal]
        if len(literals) == len(span_tokens) or not all(literal in name.spelling for literal in literals):
            return False
        return all(compute_spelling_key(number) in span.spelling for number in _NUMBER.findall(form))

    def _is_certain(self, span: Span, entry: int) -> bool:
        """Return whether `span`, which has the spelling key of `entry`, needs no score."""
        if entry in self._table.alias_entries:
            return True
        name = self._table.get_name(entry)
        if "and" in span.words and "and" not in split_name_words(name):
            return False
        if sum(len(word) == 1 for word in span.words) >= MIN_SPELLED_LETTERS:
            return True
        # A bare number is no name, although `Ninety Six` is a town.
        has_symbols = _SYMBOL.search(name) or (len(span.words) > 1 and _NUMBER.search("".join(span.words)))
        return bool(has_symbols) and span.min_zipf < _FREQUENT_WORD_ZIPF
