"""Finds misrecognized names in a sentence and selects the edits to apply and to suggest."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from wordfreq import zipf_frequency

from ..text.edits import Edit, apply_edits
from ..text.language_detection import detect_foreign_language
from ..text.word_frequency import COMMON_WORD_ZIPF, FAMILIAR_WORD_ZIPF
from .context_features import HypothesisFeatures, is_sentence_start
from .kept_phrases import NO_KEPT_PHRASES, KeptPhrases
from .name_index import MAX_ESTIMATED_SCORE, NameIndex
from .name_scorer import compute_probabilities
from .phrases import analyze_phrase, split_name_words
from .span_candidates import SentenceSearch
from .spans import Span, SpanSet, Token, tokenize_sentence

DETECTION_THRESHOLD = 0.55
SUGGESTION_THRESHOLD = 0.1

# From this probability on the 1-best alone, other hypotheses can only raise the score.
_CLEAR_REPAIR_PROBABILITY = 0.75


class NameEdits(NamedTuple):
    """The edits that reach the threshold, in order, and the remaining likely ones, most probable first."""

    applied: list[Edit]
    suggestions: list[Edit]


class ScoredName(NamedTuple):
    """A name that may replace `span`, and the probability that it should."""

    span: Span
    name: str
    score: float


class ScoredSentence(NamedTuple):
    """All that `select_edits` needs, so that several thresholds can share one search."""

    sentence: str
    tokens: Sequence[Token]
    exact_matches: Sequence[ScoredName]
    replacements: Sequence[ScoredName]


def find_names(
    index: NameIndex,
    sentence: str,
    others: Sequence[str] = (),
    context: str = "",
    ordinary: Collection[str] = (),
    threshold: float = DETECTION_THRESHOLD,
    *,
    keep: Collection[str] = (),
) -> list[Edit]:
    """Return an edit for each listed name in `sentence`, whether recognized correctly or not, in order.

    Args:
        index: The name list.
        sentence: The 1-best hypothesis.
        others: Other recognisers' hypotheses, or the rest of the N-best list.
        context: The system's utterances, one per line.
        ordinary: Lower-case words that are common in the domain although rare in English.
        threshold: The minimum probability of an edit.
        keep: Phrases that no edit may change.
    """
    scored = score_sentence([index], sentence, others, context, ordinary=ordinary, kept_phrases=KeptPhrases(keep))
    return select_edits(scored, threshold).applied


def repair_names(
    index: NameIndex,
    sentence: str,
    others: Sequence[str] = (),
    context: str = "",
    ordinary: Collection[str] = (),
    threshold: float = DETECTION_THRESHOLD,
    *,
    keep: Collection[str] = (),
) -> str:
    """Return `sentence` with the edits of `find_names` applied. The arguments are those of `find_names`."""
    return apply_edits(sentence, find_names(index, sentence, others, context, ordinary, threshold, keep=keep))


def score_sentence(
    indexes: Iterable[NameIndex],
    sentence: str,
    others: Sequence[str] = (),
    context: str = "",
    *,
    ordinary: Collection[str] = (),
    kept_phrases: KeptPhrases = NO_KEPT_PHRASES,
) -> ScoredSentence:
    """Return the names of all `indexes` that may be in `sentence`. See `find_names` for the arguments."""
    tokens = tokenize_sentence(sentence)
    exact_matches: list[ScoredName] = []
    replacements: list[ScoredName] = []
    for index in indexes:
        search = SentenceSearch(index.table, sentence, tokens, others, context)
        get_name = index.table.get_name
        exact_matches += (ScoredName(s, get_name(entry, [s.words]), 1.0) for s, entry in search.exact_matches)
        replacements += (ScoredName(s, get_name(entry), 1.0) for s, entry in search.certain_matches)
        replacements += (c for c in _score_candidates(index, search) if not _is_ordinary(c.span, ordinary))
    exact_spans = SpanSet(match.span for match in exact_matches)
    replacements = [candidate for candidate in replacements if exact_spans.is_replaceable_by(candidate.span)]
    exact_matches = [
        match
        for match in exact_matches
        if (match.span.min_zipf <= COMMON_WORD_ZIPF or "&" in match.name) and not _is_ordinary(match.span, ordinary)
    ]
    kept_tokens = kept_phrases.find_token_indices(tokens)

    def is_editable(candidate: ScoredName) -> bool:
        return kept_tokens.isdisjoint(range(candidate.span.first, candidate.span.last + 1))

    return ScoredSentence(sentence, tokens, [*filter(is_editable, exact_matches)], [*filter(is_editable, replacements)])


def select_edits(scored: ScoredSentence, threshold: float) -> NameEdits:
    """Select non-overlapping edits, the most probable and then the longest first."""
    applied: list[ScoredName] = []
    suggestions: list[ScoredName] = []
    min_score = min(threshold, SUGGESTION_THRESHOLD)
    replacements = _rank_candidates(c for c in scored.replacements if c.score >= min_score)
    if not replacements and not scored.exact_matches:
        return NameEdits([], [])
    language = detect_foreign_language([word for token in scored.tokens for word in token.words])
    applied_spans, suggested_spans = SpanSet(), defaultdict[str, SpanSet](SpanSet)
    for candidate in [*replacements, *_rank_candidates(scored.exact_matches)]:
        if applied_spans.has_overlap(candidate.span) or _is_foreign(candidate, language):
            continue
        if candidate.score >= threshold:
            applied.append(candidate)
            applied_spans.add_span(candidate.span)
        elif not suggested_spans[candidate.name].has_overlap(candidate.span):
            suggestions.append(candidate)
            suggested_spans[candidate.name].add_span(candidate.span)
    applied.sort(key=lambda candidate: candidate.span.first)
    return NameEdits([_build_edit(scored, c) for c in applied], [_build_edit(scored, c) for c in suggestions])


def _score_candidates(index: NameIndex, search: SentenceSearch) -> Iterator[ScoredName]:
    candidates, features = search.extract_features(index.scorer)
    if not candidates:
        return
    scores = compute_probabilities(index.scorer.detector, features)
    hypothesis_features = features[:, -len(HypothesisFeatures._fields) :]
    if hypothesis_features.any():
        hypothesis_features[:] = 0
        single_scores = compute_probabilities(index.scorer.detector, features)
        is_clear = (single_scores >= _CLEAR_REPAIR_PROBABILITY) & (single_scores > scores)
        scores[is_clear] = single_scores[is_clear]
    for (span, entry), score in zip(candidates, scores.tolist(), strict=True):
        if not _changes_inflection(span, name := index.table.get_name(entry)):
            yield ScoredName(span, name, min(round(score, 4), MAX_ESTIMATED_SCORE))


def _changes_inflection(span: Span, name: str) -> bool:
    """Return whether `name` would turn a possessive into a plural, or replace the stem of a familiar plural."""
    if span.suffix:
        # `pins` is a word of its own, not the plural of a misrecognized `pain`.
        return span.suffix.isalpha() and span.min_zipf >= FAMILIAR_WORD_ZIPF
    return span.words[-1].endswith("'s") and split_name_words(name)[-1:] == (span.words[-1].replace("'", ""),)


def _rank_candidates(candidates: Iterable[ScoredName]) -> list[ScoredName]:
    return sorted(candidates, key=lambda candidate: (-candidate.score, -len(candidate.span.spelling)))


def _is_ordinary(span: Span, ordinary: Collection[str]) -> bool:
    """Return whether `span` has a word of `ordinary`, and otherwise only common words."""
    rest = tuple(word for word in span.words if word not in ordinary)
    return len(rest) < len(span.words) and (not rest or analyze_phrase(rest).min_zipf > COMMON_WORD_ZIPF)


def _is_foreign(candidate: ScoredName, language: str | None) -> bool:
    """Return whether the span is probably a word of `language`, about which the scorer knows nothing."""
    if language is None:
        return False
    span, name = candidate.span, analyze_phrase(split_name_words(candidate.name))
    is_known = all(zipf_frequency(word, language, "small") for word in span.words)
    return is_known or (candidate.score < 1 and span.phonetic != name.phonetic)


def _build_edit(scored: ScoredSentence, candidate: ScoredName) -> Edit:
    """Return the edit, which includes any of the name's own punctuation that the sentence already has."""
    sentence, span, name = scored.sentence, candidate.span, candidate.name
    start, end = scored.tokens[span.first].start, scored.tokens[span.last].end - len(span.suffix)
    letter_offsets = [offset for offset, character in enumerate(name) if character.isalnum()] or [0]
    leading, trailing = name[: letter_offsets[0]], name[letter_offsets[-1] + 1 :]
    if sentence.endswith(leading, 0, start):
        start -= len(leading)
    if sentence.startswith(trailing, end):
        end += len(trailing)
    if name.islower() and sentence[start].isupper() and is_sentence_start(sentence, start):
        name = name[0].upper() + name[1:]
    return Edit(start, end, sentence[start:end], name, candidate.score)
