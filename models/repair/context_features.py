"""Features of a span's context: neighbouring words, capitalization, other hypotheses and system utterances."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from rapidfuzz.distance import Indel

from ..text.alignment import get_aligned_words, lowercase_preserving_offsets
from ..text.lexicon import SENTENCE_END, SENTENCE_START, load_lexicon
from ..text.normalization import normalize_text
from .phrases import Words, analyze_phrase, split_name_words
from .spans import Span, Token

_BOUNDARY_ZIPF = 8.0


class ContextFeatures(NamedTuple):
    """An association is the bigram model's pointwise mutual information of two adjacent words."""

    span_left_association: float
    span_inner_association: float
    span_right_association: float
    name_left_association: float
    name_inner_association: float
    name_right_association: float
    previous_zipf: float
    next_zipf: float
    first_word_zipf: float
    last_word_zipf: float
    case_is_informative: float
    capitalized_fraction: float
    neighbour_is_capitalized: float
    covers_exact_match: float
    name_is_in_sentence: float
    name_is_in_system_utterance: float
    span_is_in_system_utterance: float


class HypothesisFeatures(NamedTuple):
    """What the other hypotheses have at the position of the span. All zero if there are none."""

    has_others: float = 0.0
    agreeing_fraction: float = 0.0
    any_has_name: float = 0.0
    max_similarity_gain: float = 0.0
    mean_similarity_gain: float = 0.0
    mean_similarity_to_span: float = 0.0
    max_zipf_gain: float = 0.0


class SentenceContext:
    """A tokenized 1-best hypothesis with the other hypotheses and the system's utterances."""

    def __init__(self, sentence: str, tokens: Sequence[Token], others: Sequence[str], system_text: str) -> None:
        self._sentence, self._tokens, self._lexicon = sentence, tokens, load_lexicon()
        self._others = [text for other in others if (text := normalize_text(other))]
        self._lowercase_sentence = lowercase_preserving_offsets(sentence) if self._others else ""
        self._system_words = f" {' '.join(w for line in system_text.splitlines() for w in split_name_words(line))} "
        self._is_cased = not (sentence.islower() or sentence.isupper())
        # None where a capital letter says nothing about the word.
        self._capitals = [
            sentence[token.start].isupper()
            if self._is_cased and not is_sentence_start(sentence, token.start) and token.words[0][:2] not in ("i", "i'")
            else None
            for token in tokens
        ]

    def compute_features(
        self, span: Span, name_words: Words, *, covers_exact_match: bool, is_in_sentence: bool, is_in_system_text: bool
    ) -> ContextFeatures:
        """Return the features of replacing `span` by `name_words`."""
        tokens, get_association = self._tokens, self._lexicon.get_association
        previous = tokens[span.first - 1] if tokens[span.first].joins_previous else None
        has_next = span.last + 1 < len(tokens) and tokens[span.last + 1].joins_previous
        following = tokens[span.last + 1] if has_next else None
        previous_word = previous.words[-1] if previous else SENTENCE_START
        next_word = following.words[0] if following else SENTENCE_END
        words = span.words
        if span.suffix:
            # The suffix follows both readings, so the next word says nothing about either.
            following, next_word = None, SENTENCE_END
        capitals = [value for value in self._capitals[span.first : span.last + 1] if value is not None]
        return ContextFeatures(
            span_left_association=get_association(previous_word, words[0]),
            span_inner_association=self._compute_inner_association(words),
            span_right_association=get_association(words[-1], next_word),
            name_left_association=get_association(previous_word, name_words[0]),
            name_inner_association=self._compute_inner_association(name_words),
            name_right_association=get_association(name_words[-1], next_word),
            previous_zipf=previous.phrase.min_zipf if previous else _BOUNDARY_ZIPF,
            next_zipf=following.phrase.min_zipf if following else _BOUNDARY_ZIPF,
            first_word_zipf=tokens[span.first].phrase.min_zipf,
            last_word_zipf=tokens[span.last].phrase.min_zipf,
            case_is_informative=bool(capitals),
            capitalized_fraction=sum(capitals) / len(capitals) if capitals else 0.0,
            neighbour_is_capitalized=bool(
                (previous and self._capitals[span.first - 1]) or (following and self._capitals[span.last + 1])
            ),
            covers_exact_match=covers_exact_match,
            name_is_in_sentence=is_in_sentence,
            name_is_in_system_utterance=is_in_system_text,
            span_is_in_system_utterance=f" {' '.join(words)} " in self._system_words,
        )

    def compute_hypothesis_features(self, span: Span, name_words: Words) -> HypothesisFeatures:
        """Compare the words that the other hypotheses align with `span` to the span and to `name_words`."""
        if not self._others:
            return HypothesisFeatures()
        start, end = self._tokens[span.first].start, self._tokens[span.last].end
        aligned_words = [
            split_name_words(get_aligned_words(self._lowercase_sentence, start, end, other)) for other in self._others
        ]
        aligned, name = [analyze_phrase(words) for words in aligned_words], analyze_phrase(name_words)
        keys = [phrase.phonetic + phrase.coarse for phrase in aligned]
        span_key, name_key = span.phonetic + span.coarse, name.phonetic + name.coarse
        similarities = [Indel.normalized_similarity(key, name_key) for key in keys]
        span_similarity = Indel.normalized_similarity(span_key, name_key)
        recognized_words = span.words[:-1] + self._tokens[span.last].words[-1:]
        return HypothesisFeatures(
            has_others=True,
            agreeing_fraction=aligned_words.count(recognized_words) / len(aligned),
            any_has_name=name_words in aligned_words,
            max_similarity_gain=max(similarities) - span_similarity,
            mean_similarity_gain=fmean(similarities) - span_similarity,
            mean_similarity_to_span=fmean(Indel.normalized_similarity(key, span_key) for key in keys),
            max_zipf_gain=max(phrase.min_zipf for phrase in aligned) - span.min_zipf,
        )

    def _compute_inner_association(self, words: Words) -> float:
        if len(words) < 2:
            return 0.0
        return min(self._lexicon.get_association(*pair) for pair in pairwise(words))


def is_sentence_start(text: str, offset: int) -> bool:
    """Return whether the word at `offset` starts a sentence. The period of a title such as `Dr.` ends none."""
    preceding = text[max(0, offset - 8) : offset].rstrip(" \"'“\u2018(")
    return not preceding or (preceding[-1] in ".?!\n" and not preceding.endswith(("Mr.", "Mrs.", "Ms.", "Dr.", "St.")))
