"""Features that compare recognized words with a name, independent of the context."""

import re
from typing import NamedTuple

from jellyfish import metaphone
from rapidfuzz.distance import Indel, JaroWinkler, Levenshtein, Postfix, Prefix

from ..text.lexicon import load_lexicon
from .phoneme_confusions import PhonemeConfusions
from .phrases import Words, analyze_phrase, pronounce_word, split_camel_case, split_name_words

# Vowel phonemes are lower-case characters and `@`.
_VOWEL_PHONEME = re.compile(r"[a-z@]")
_INFLECTION = re.compile(r"(?:'s|e?s|e?d|ing|ly|ie[sd]|e|y)$")
# Counts are capped, so that the scorer never extrapolates far beyond its training data.
_MAX_LENGTH, _MAX_DISTANCE, _MAX_WORD_COUNT, _MAX_COST = 20, 8, 5, 40.0


class PairFeatures(NamedTuple):
    """Only the words that differ are compared: `Avon Inn` and `Aston Inn` compare as `avon` and `aston`."""

    shared_word_count: float
    shared_min_zipf: float
    shared_length: float
    span_word_count: float
    name_word_count: float
    span_phoneme_count: float
    name_phoneme_count: float
    span_min_zipf: float
    span_max_zipf: float
    span_is_unknown: float
    span_spoken_zipf: float
    name_min_zipf: float
    name_is_unknown: float
    name_spoken_zipf: float
    spelling_similarity: float
    spelling_distance: float
    spelling_is_equal: float
    jaro_winkler_similarity: float
    common_prefix_length: float
    common_suffix_length: float
    phonetic_similarity: float
    phonetic_is_equal: float
    coarse_similarity: float
    coarse_distance: float
    metaphone_similarity: float
    phoneme_similarity: float
    phoneme_distance: float
    phonemes_are_equal: float
    consonant_distance: float
    syllable_difference: float
    first_phoneme_is_equal: float
    last_phoneme_is_equal: float
    confusion_cost: float
    confusion_cost_per_phoneme: float
    span_extends_left: float
    span_extends_right: float
    name_extends_left: float
    name_extends_right: float
    has_same_stem: float
    differs_in_apostrophe: float


def remove_shared_words(span_words: Words, name_words: Words) -> tuple[Words, Words, Words]:
    """Return both arguments without their common leading and trailing words, and those words."""
    prefix_count = Prefix.similarity(span_words, name_words)
    suffix_count = Postfix.similarity(span_words[prefix_count:], name_words[prefix_count:])
    span_end, name_end = len(span_words) - suffix_count, len(name_words) - suffix_count
    shared_words = span_words[:prefix_count] + span_words[span_end:]
    return span_words[prefix_count:span_end], name_words[prefix_count:name_end], shared_words


def compute_pair_features(confusions: PhonemeConfusions, all_span_words: Words, form: str) -> PairFeatures:
    """Compare `all_span_words` with `form`, a name or one of its aliases."""
    lexicon = load_lexicon()
    span_words, name_words, shared_words = remove_shared_words(all_span_words, split_name_words(form))
    span, name, shared = analyze_phrase(span_words), analyze_phrase(name_words), analyze_phrase(shared_words)
    pronounced_words = name_words if shared_words else split_name_words(split_camel_case(form))
    span_phonemes = "".join(map(pronounce_word, span_words))
    name_phonemes = "".join(map(pronounce_word, pronounced_words))
    if span.spelling == name.spelling:
        # The recogniser's segmentation is better evidence of the pronunciation than a prediction.
        name_phonemes = span_phonemes
    span_consonants, span_syllable_count = _VOWEL_PHONEME.subn("", span_phonemes)
    name_consonants, name_syllable_count = _VOWEL_PHONEME.subn("", name_phonemes)
    cost = confusions.compute_distance(name_phonemes[: 2 * _MAX_LENGTH], span_phonemes[: 2 * _MAX_LENGTH])
    length_difference = max(-_MAX_DISTANCE, min(len(span.spelling) - len(name.spelling), _MAX_DISTANCE))
    span_text, name_text = " ".join(span_words), " ".join(name_words)
    return PairFeatures(
        shared_word_count=min(len(shared_words), 3),
        shared_min_zipf=shared.min_zipf if shared_words else 8.0,
        shared_length=min(len(shared.spelling), _MAX_LENGTH),
        span_word_count=min(len(span_words), _MAX_WORD_COUNT),
        name_word_count=min(len(name_words), _MAX_WORD_COUNT),
        span_phoneme_count=min(len(span_phonemes), _MAX_LENGTH),
        name_phoneme_count=min(len(name_phonemes), _MAX_LENGTH),
        span_min_zipf=span.min_zipf,
        span_max_zipf=span.max_zipf,
        span_is_unknown=span.min_zipf == 0,
        span_spoken_zipf=min(map(lexicon.get_spoken_zipf, span_words), default=0),
        name_min_zipf=name.min_zipf,
        name_is_unknown=name.min_zipf == 0,
        name_spoken_zipf=min(map(lexicon.get_spoken_zipf, name_words), default=0),
        spelling_similarity=Indel.normalized_similarity(span.spelling, name.spelling),
        spelling_distance=min(Levenshtein.distance(span.spelling, name.spelling), _MAX_DISTANCE),
        spelling_is_equal=span.spelling == name.spelling,
        jaro_winkler_similarity=JaroWinkler.similarity(span.spelling, name.spelling),
        common_prefix_length=min(Prefix.similarity(span.spelling, name.spelling), _MAX_DISTANCE),
        common_suffix_length=min(Postfix.similarity(span.spelling, name.spelling), _MAX_DISTANCE),
        phonetic_similarity=Levenshtein.normalized_similarity(span.phonetic, name.phonetic),
        phonetic_is_equal=span.phonetic == name.phonetic,
        coarse_similarity=Levenshtein.normalized_similarity(span.coarse, name.coarse),
        coarse_distance=min(Levenshtein.distance(span.coarse, name.coarse), _MAX_DISTANCE),
        metaphone_similarity=Levenshtein.normalized_similarity(
            compute_metaphone(span.spelling), compute_metaphone(name.spelling)
        ),
        phoneme_similarity=Levenshtein.normalized_similarity(span_phonemes, name_phonemes),
        phoneme_distance=min(Levenshtein.distance(span_phonemes, name_phonemes), _MAX_DISTANCE),
        phonemes_are_equal=span_phonemes == name_phonemes,
        consonant_distance=min(Levenshtein.distance(span_consonants, name_consonants), _MAX_DISTANCE),
        syllable_difference=max(-3, min(span_syllable_count - name_syllable_count, 3)),
        first_phoneme_is_equal=span_phonemes[:1] == name_phonemes[:1],
        last_phoneme_is_equal=span_phonemes[-1:] == name_phonemes[-1:],
        confusion_cost=min(cost, _MAX_COST),
        confusion_cost_per_phoneme=cost / max(len(span_phonemes), len(name_phonemes), 1),
        span_extends_left=length_difference if span.spelling.endswith(name.spelling) else 0,
        span_extends_right=length_difference if span.spelling.startswith(name.spelling) else 0,
        name_extends_left=-length_difference if name.spelling.endswith(span.spelling) else 0,
        name_extends_right=-length_difference if name.spelling.startswith(span.spelling) else 0,
        has_same_stem=_INFLECTION.sub("", span_text) == _INFLECTION.sub("", name_text),
        differs_in_apostrophe=span_text.replace("'", "") == name_text.replace("'", ""),
    )


def compute_metaphone(spelling: str) -> str:
    """Return the Metaphone code, or `spelling` in other scripts, whose empty codes would compare as equal."""
    return (spelling.isascii() and metaphone(spelling)) or spelling
