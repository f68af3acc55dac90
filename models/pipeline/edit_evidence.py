"""Splits the corrector's transcript into edits, and estimates for each the probability that it removes an error."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import asinh, exp, log1p
from statistics import fmean
from typing import NamedTuple, Self

from rapidfuzz.distance import Levenshtein

from ..text.alignment import find_diff_spans
from ..text.edits import Edit, compute_edits
from ..text.normalization import split_words
from ..text.phonetics import compute_coarse_key, compute_phonetic_key, compute_spelling_key
from ..text.word_frequency import get_zipf_frequency
from .domain_vocabulary import DomainVocabulary
from .edit_guards import EditGuard
from .meaning_guard import extract_numbers, preserves_meaning
from .regression import predict_probability

TranscriptScorer = Callable[[Sequence[str]], list[float]]
"""Returns the corrector's log-probability of each transcript of one turn."""

# An unsupported edit may change at most this many phonemes, about two words. A larger one is no misrecognition.
_MAX_PHONEME_DISTANCE = 10
# A transcript that changes more of a turn's phonemes is a rewording, and its small edits are no more reliable.
_MAX_CHANGED_FRACTION = 0.4
# The information of one common content word.
_CONTEXT_INFORMATION = 2.0
_MIN_SUPPORT = 0.5
_MAX_NAME_DISTANCE = 0.2
_NON_WORD_ZIPF, _NAME_ZIPF = 2.0, 3.5
_MIN_LOG_PROB = -20.0
# The multi-task model has no scorer, so each of its edits counts as clearly preferred to the original words.
_UNSCORED_LOG_ODDS = 4.0


class EditFeatures(NamedTuple):
    """The field names are the keys of `PipelineConfig.edit_weights`."""

    bias: float
    log_odds: float
    """The corrector's log-odds of its transcript against the same transcript with the original words."""
    output_uncertainty: float
    """How improbable the corrector's entire transcript is."""
    sound_distance: float
    relative_sound_distance: float
    turn_sound_distance: float
    """The distance of all the turn's edits. A rewording has many."""
    max_support: float
    mean_support: float
    """From -1 if the other hypotheses have the original words, to 1 if they have the new words."""
    context_novelty: float
    """How unfamiliar the rest of the turn is."""
    context_scarcity: float
    """From 1 if the rest of the turn has no known word, to 0 if it has many."""
    removed_novelty: float
    """How unfamiliar the replaced words are. A model rewrites such words even if they are correct."""
    removes_non_word: float
    removes_proper_noun: float
    adds_unknown_word: float
    is_insertion: float
    is_deletion: float


# Fitted by benchmarks/edit_weights.py. They serve format 1 models, and are the prior mean in tuning.
DEFAULT_EDIT_WEIGHTS = EditFeatures(
    bias=0.43,
    log_odds=1.11,
    output_uncertainty=-0.25,
    sound_distance=-0.75,
    relative_sound_distance=-0.43,
    turn_sound_distance=-0.01,
    max_support=0.78,
    mean_support=0.32,
    context_novelty=-2.98,
    context_scarcity=-1.39,
    removed_novelty=-0.45,
    removes_non_word=-0.12,
    removes_proper_noun=-0.55,
    adds_unknown_word=0.44,
    is_insertion=-0.42,
    is_deletion=-0.63,
)


@dataclass(frozen=True)
class EditCandidate:
    edits: Sequence[Edit]
    """Adjacent edits that are applied together."""
    features: EditFeatures
    reverted_transcript: str
    """The corrector's transcript with the original words in place of this edit."""

    def with_scores(self, log_prob: float, reverted_log_prob: float) -> Self:
        log_odds, uncertainty = (
            asinh(max(log_prob - reverted_log_prob, _MIN_LOG_PROB)),
            log1p(-max(log_prob, _MIN_LOG_PROB)),
        )
        return replace(self, features=self.features._replace(log_odds=log_odds, output_uncertainty=uncertainty))

    def compute_probability(self, weights: Mapping[str, float] | None) -> float:
        return predict_probability(DEFAULT_EDIT_WEIGHTS._replace(**weights or {}), self.features)


def list_edit_candidates(
    hypotheses: Sequence[str],
    transcript: str,
    log_prob: float,
    name_edits: Sequence[Edit],
    vocabulary: DomainVocabulary,
) -> list[EditCandidate]:
    """Return the edits from the 1-best to the corrector's `transcript` that pass the guards and avoid `name_edits`."""
    text, alternatives = hypotheses[0], [hypothesis for hypothesis in hypotheses[1:] if split_words(hypothesis)]
    old_words, new_words = split_words(text), split_words(transcript)
    groups = [
        (edits, span)
        for edits, span in zip(compute_edits(text, transcript, 1), find_diff_spans(old_words, new_words), strict=True)
        if all(edit.end <= edits[0].start or edits[-1].end <= edit.start for edit in name_edits)
    ]
    distances = [_measure_sound_distance(old_words[a:b], new_words[c:d]) for _, (a, b, c, d) in groups]
    phoneme_count = len(_compute_sound_keys(*old_words)[0])
    is_rewording = sum(distances) > max(2 * _MAX_PHONEME_DISTANCE, _MAX_CHANGED_FRACTION * phoneme_count)
    name_words = {word for edit in name_edits for word in split_words(edit.heard)}
    hypothesis_words = {word for alternative in alternatives for word in split_words(alternative)}
    guard, candidates = EditGuard(text, hypotheses), []
    for (edits, (start, end, new_start, new_end)), distance in zip(groups, distances, strict=True):
        removed, added = old_words[start:end], new_words[new_start:new_end]
        edited_words = [*old_words[:start], *added, *old_words[end:]]
        supports = [_measure_support(old_words, edited_words, split_words(other)) for other in alternatives] or [0]
        relative_distance = distance / max(1, *(len(_compute_sound_keys(*words)[0]) for words in (removed, added)))
        # A model replaces an unlisted name with one like those of its training data. That decision is name repair's.
        adds_name = any(
            get_zipf_frequency(w) < _NAME_ZIPF and w not in vocabulary.training_words for w in added if w.isalpha()
        )
        is_too_distant = distance > _MAX_PHONEME_DISTANCE or (is_rewording and distance > 0)
        needs_support = is_too_distant or (adds_name and relative_distance > _MAX_NAME_DISTANCE)
        if needs_support and max(supports) < _MIN_SUPPORT:
            continue
        if not guard.is_safe_edit(edits) or not preserves_meaning(text, edits, alternatives):
            continue
        # A misrecognized name says nothing about the topic.
        context = " ".join(
            w for w in old_words[:start] + old_words[end:] if w not in name_words and not _is_non_word(w)
        )
        features = EditFeatures(
            bias=1,
            log_odds=asinh(_UNSCORED_LOG_ODDS),
            output_uncertainty=log1p(-max(log_prob, _MIN_LOG_PROB)),
            sound_distance=log1p(distance),
            relative_sound_distance=relative_distance,
            turn_sound_distance=log1p(sum(distances) - distance),
            max_support=max(0, *supports),
            mean_support=fmean(supports),
            context_novelty=1 - vocabulary.compute_familiarity(context),
            context_scarcity=exp(-vocabulary.compute_known_information(context) / _CONTEXT_INFORMATION),
            removed_novelty=1 - vocabulary.compute_familiarity(" ".join(w for w in removed if not _is_non_word(w))),
            removes_non_word=any(_is_non_word(word) and word not in vocabulary for word in removed),
            removes_proper_noun=_has_proper_noun(text, edits),
            adds_unknown_word=any(_is_non_word(w) and w not in vocabulary and w not in hypothesis_words for w in added),
            is_insertion=len(added) > len(removed),
            is_deletion=not added,
        )
        reverted_transcript = " ".join([*new_words[:new_start], *removed, *new_words[new_end:]])
        candidates.append(EditCandidate(edits, features, reverted_transcript))
    return candidates


def score_candidates(
    candidates: Sequence[EditCandidate], transcript: str, scorer: TranscriptScorer
) -> list[EditCandidate]:
    score, *reverted_scores = scorer([transcript, *(candidate.reverted_transcript for candidate in candidates)])
    return [candidate.with_scores(score, other) for candidate, other in zip(candidates, reverted_scores, strict=True)]


@lru_cache(maxsize=1 << 12)
def _compute_sound_keys(*words: str) -> tuple[str, str]:
    phonetic_key = "".join(compute_phonetic_key(compute_spelling_key(word)) for word in words)
    return phonetic_key, compute_coarse_key(phonetic_key)


def _measure_sound_distance(old_words: Sequence[str], new_words: Sequence[str]) -> float:
    """Return the phoneme edit distance, in which a similar phoneme costs half. Equal digits cost nothing."""
    if (digits := "".join(extract_numbers(" ".join(old_words)))) and digits == "".join(
        extract_numbers(" ".join(new_words).replace(":00", ""))
    ):
        old_words, new_words = (
            [re.sub(r"[\d:.]", "", word) for word in words if not (word.isalpha() and extract_numbers(word))]
            for words in (old_words, new_words)
        )
    return fmean(
        map(Levenshtein.distance, _compute_sound_keys(*old_words), _compute_sound_keys(*new_words), strict=True)
    )


def _measure_support(old_words: Sequence[str], new_words: Sequence[str], alternative: Sequence[str]) -> float:
    """Return how much closer to `alternative` the edit moves the text, as a fraction of the edit's size."""
    old, new, other = (" ".join(words) for words in (old_words, new_words, alternative))
    return fmean(
        (Levenshtein.distance(a, c) - Levenshtein.distance(b, c)) / Levenshtein.distance(a, b)
        for a, b, c in ((old, new, other), (old_words, new_words, alternative))
    )


def _is_non_word(word: str) -> bool:
    return word.isalpha() and get_zipf_frequency(word) < _NON_WORD_ZIPF


def _has_proper_noun(text: str, edits: Sequence[Edit]) -> bool:
    """Return whether `edits` replace a real word that is capitalized within a sentence."""
    matches = re.compile(r"(?<=[\w,] )[A-Z][a-z]{2,}").finditer(text, edits[0].start, edits[-1].end)
    return any(not _is_non_word(match[0].lower()) for match in matches)
