"""Generates the hard cases that real corpora contain too rarely, inside their real sentences.

Most are negatives: a listed look-alike of words that were recognized correctly. The positives are names that a
recogniser splits into words or spells by their sound.
"""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel, Levenshtein
from wordfreq import top_n_list

from ....data_contracts.utterances import Utterance
from ...repair.name_table import NameTable
from ...repair.phrases import Words, analyze_phrase, pronounce_word, split_name_words
from ...text.word_frequency import COMMON_WORD_ZIPF, FAMILIAR_WORD_ZIPF, FUNCTION_WORD_ZIPF, get_zipf_frequency
from .corpora import find_rare_words, has_words

_NEIGHBOUR_COUNT = 100
_MIN_PART_ZIPF = 2.5
# Spellings within a group can stand for the same sound.
_GRAPHEME_GROUPS = (
    "c k ck qu ch kh", "f ph ff", "s z ss ce", "j g dg", "x ks", "sh sch ch", "t tt th", "l ll", "n nn", "m mm", "r rr",
    "u oo ou ew", "i ee ea ie y ey e", "a ai ay ei eigh e", "o au aw oa ow a", "er ur or ar",
)  # fmt: skip
_GRAPHEME_SUBSTITUTIONS = [pair for group in _GRAPHEME_GROUPS for pair in permutations(group.split(), 2)]
_MAX_MISSPELLING_ZIPF = 2.2


class SyntheticCase(NamedTuple):
    """An utterance and a name to list for it. `spoken_words` are the reference's words at the position in question."""

    utterance: Utterance
    spoken_words: Words
    name: str


class CaseGenerator:
    """Draws names from `rare_words`, which is sorted by descending frequency, and from `names`."""

    def __init__(self, rare_words: Sequence[str], names: Sequence[str], rng: random.Random) -> None:
        self._rare_words, self._rng = rare_words, rng
        self._single_word_names = [name.lower() for name in names if name.isascii() and name.isalpha()] or rare_words
        self._vocabulary = NameTable(rare_words[: len(rare_words) // 2], {})
        self._frequent_words = [word for word in top_n_list("en", 3000)[150:] if word.isalpha() and len(word) > 2]
        self._get_neighbours = cache(self._find_neighbours)
        self._generators = {
            "look_alike": self._generate_look_alike,
            "rare_look_alike": self._generate_rare_look_alike,
            "common_look_alike": self._generate_common_look_alike,
            "joined_look_alike": self._generate_joined_look_alike,
            "split_name": self._generate_split_name,
            "respelled_name": self._generate_respelled_name,
            "sibling_name": self._generate_sibling_name,
        }

    def generate_case(self, utterance: Utterance, kind_weights: Mapping[str, int]) -> tuple[str, SyntheticCase] | None:
        """Return a case at a correctly recognized rare word of `utterance`, and its randomly chosen kind."""
        words = [word for word in find_rare_words(utterance.reference) if has_words(utterance.hypotheses[0], word)]
        if not words:
            return None
        [kind] = self._rng.choices(list(kind_weights), list(kind_weights.values()))
        case = self._generators[kind](utterance, self._rng.choice(words))
        return (kind, case) if case and case.name and case.spoken_words else None

    def _generate_look_alike(self, utterance: Utterance, word: str) -> SyntheticCase | None:
        """List a look-alike of `word`, alone or within its phrase."""
        # A word outside the frequency list is seldom correct if a listed name is that close to it.
        if not get_zipf_frequency(word) and self._rng.random() < 0.85:
            return None
        before, after = self._choose_phrase(utterance, word)
        look_alike = self._choose_look_alike((word,))
        return SyntheticCase(utterance, (*before, word, *after), look_alike and " ".join([*before, look_alike, *after]))

    def _generate_rare_look_alike(self, utterance: Utterance, word: str) -> SyntheticCase | None:
        """Recognisers know far more rare words than the corpora contain, so substitute one for `word`."""
        new_word = self._choose_rare_word()
        return self._generate_look_alike(_replace_word(utterance, word, new_word, new_word), new_word)

    def _generate_common_look_alike(self, utterance: Utterance, _: str) -> SyntheticCase:
        """List a look-alike of any one or two words, such as `Apart` for `a part`."""
        words = split_name_words(utterance.reference)
        start = self._rng.randrange(len(words))
        words = words[start : start + self._rng.randint(1, 2)]
        is_joined = len(words) > 1 and analyze_phrase(words).min_zipf > COMMON_WORD_ZIPF and self._rng.random() < 0.3
        return SyntheticCase(utterance, words, "".join(words) if is_joined else self._choose_look_alike(words))

    def _generate_joined_look_alike(self, utterance: Utterance, word: str) -> SyntheticCase | None:
        """List a name that would absorb the function word after a rare word."""
        new_word = self._choose_name_stem()
        utterance = _replace_word(utterance, word, new_word, new_word)
        words = split_name_words(utterance.reference)
        next_words = words[words.index(new_word) + 1 :] if new_word in words else ()
        if not next_words or get_zipf_frequency(next_words[0]) < FUNCTION_WORD_ZIPF:
            return None
        return SyntheticCase(utterance, (new_word, next_words[0]), self._join_function_word(new_word, next_words[0]))

    def _generate_sibling_name(self, utterance: Utterance, word: str) -> SyntheticCase | None:
        """List a name that differs in one word or part of a compound, as `Alder West` does from `Alder East`."""
        if self._rng.random() < 0.5:
            separator, parts = " ", (self._choose_rare_word(), self._rng.choice(self._frequent_words))
        else:
            words = self._rng.choices(self._rare_words, k=30)
            splits = ((w[:cut], w[cut:]) for w in words for cut in range(4, len(w) - 3))
            splits = (split for split in splits if min(map(get_zipf_frequency, split)) >= FAMILIAR_WORD_ZIPF)
            separator, parts = "", next(splits, ("", ""))
        if not parts[1]:
            return None
        options = [other for other in self._rng.sample(self._frequent_words, 60) if other != parts[1]]
        other_part = max(options, key=lambda other: Indel.normalized_similarity(other, parts[1]))
        order = -1 if separator and self._rng.random() < 0.4 else 1
        text, name = (separator.join((parts[0], part)[::order]) for part in (parts[1], other_part))
        return SyntheticCase(_replace_word(utterance, word, text, text), tuple(text.split()), name)

    def _generate_split_name(self, utterance: Utterance, word: str) -> SyntheticCase | None:
        """Substitute a name for `word`, which the 1-best splits into two words."""
        function_words = [
            w
            for w in split_name_words(utterance.reference)
            if len(w) < 3 and get_zipf_frequency(w) >= FUNCTION_WORD_ZIPF
        ]
        if function_words and self._rng.random() < 0.3:
            parts = self._choose_name_stem(), self._rng.choice(function_words)
            name = self._join_function_word(*parts)
        else:
            names = self._rng.choices(self._single_word_names, k=10)
            splits = [(name[:cut], name[cut:]) for name in names for cut in range(3, len(name) - 2)]
            splits = [split for split in splits if min(map(get_zipf_frequency, split)) >= _MIN_PART_ZIPF]
            if not splits:
                return None
            name = "".join(parts := self._rng.choice(splits))
        before, after = self._choose_phrase(utterance, word)
        words = (*before, *name.split(), *after)
        utterance = replace(utterance, hypotheses=utterance.hypotheses[:1])
        return SyntheticCase(_replace_word(utterance, word, name, " ".join(parts)), words, " ".join(words))

    def _generate_respelled_name(self, utterance: Utterance, word: str) -> SyntheticCase | None:
        """Substitute a name for `word`, which the 1-best spells by its sound, at times inflected or split."""
        name = self._choose_rare_word()
        text = self._respell_word(name)
        if self._rng.random() < 0.2:
            parts = self._rng.choice(self._rare_words[:10_000]), self._rng.choice(self._rare_words[:10_000])[:4]
            if get_zipf_frequency(parts[1]) < _MIN_PART_ZIPF:
                return None
            text, name = " ".join(parts), self._respell_word("".join(parts))
        elif text == name or get_zipf_frequency(text) > _MAX_MISSPELLING_ZIPF:
            return None
        suffix = "" if name.endswith("s") else self._rng.choices(["", "s", "'s"], (8, 1, 1))[0]
        before, after = ((), ()) if suffix else self._choose_phrase(utterance, word)
        utterance = replace(utterance, hypotheses=utterance.hypotheses[:1])
        words = (*before, name, *after)
        return SyntheticCase(_replace_word(utterance, word, name + suffix, text + suffix), words, " ".join(words))

    def _respell_word(self, word: str) -> str:
        """Substitute up to two graphemes, as long as the pronunciation stays nearly the same."""
        text = word
        for _ in range(self._rng.randint(1, 2)):
            options = [(old, new) for old, new in _GRAPHEME_SUBSTITUTIONS if old in text]
            for old, new in self._rng.sample(options, min(len(options), 4)):
                candidate = text.replace(old, new, 1)
                # In a short word, one phoneme makes another word.
                if Levenshtein.normalized_distance(pronounce_word(candidate), pronounce_word(word)) <= 0.25:
                    text = candidate
                    break
        return text

    def _choose_phrase(self, utterance: Utterance, word: str) -> tuple[Words, Words]:
        """Return the words before and after `word` that also belong to the name. Usually there are none."""
        words = split_name_words(utterance.reference)
        if word not in words or self._rng.random() < 0.7:
            return (), ()
        index = words.index(word)
        before = words[max(0, index - self._rng.randint(0, 1)) : index]
        return before, words[index + 1 : index + 1 + self._rng.randint(0, 2)]

    def _choose_rare_word(self) -> str:
        return self._rng.choice(self._rare_words if self._rng.random() < 0.7 else self._single_word_names)

    def _choose_name_stem(self) -> str:
        word = self._choose_rare_word()
        return word if self._rng.random() < 0.5 else word[:4] + self._choose_rare_word()[-4:]

    def _join_function_word(self, word: str, function_word: str) -> str:
        """Return one word, or two of which the second is a homophone, as `inn` is of `in`."""
        return self._rng.choice([word + function_word, f"{word} {function_word}{function_word[-1]}"])

    def _choose_look_alike(self, words: Words) -> str:
        """Return a part of `words` that is a word, or a neighbour of log-uniform rank, or an empty string."""
        spelling = analyze_phrase(words).spelling
        parts = [part for cut in range(2, len(spelling) - 4) for part in (spelling[cut:], spelling[:-cut])]
        parts = [part for part in parts if get_zipf_frequency(part) >= _MIN_PART_ZIPF]
        if parts and self._rng.random() < 0.3:
            return self._rng.choice(parts)
        neighbours = self._get_neighbours(words) or [""]
        return neighbours[int((len(neighbours) + 1) ** self._rng.random()) - 1]

    def _find_neighbours(self, words: Words) -> list[str]:
        """Return the nearest words. Nothing in the audio contradicts a listed homophone of unfamiliar words."""
        phrase, vocabulary = analyze_phrase(words), self._vocabulary
        queries = [(phrase.phonetic, phrase.coarse)]
        retrieved_entries = vocabulary.retrieve_entries(queries, _NEIGHBOUR_COUNT)
        entries, similarities = vocabulary.compute_similarities(queries, retrieved_entries)
        ranked = [entries[column] for column in np.argsort(-similarities[0], kind="stable").tolist()]
        if phrase.min_zipf < (FAMILIAR_WORD_ZIPF if len(words) == 1 else COMMON_WORD_ZIPF):
            phonemes = "".join(map(pronounce_word, words))
            homophones = {entry for entry in ranked[:5] if pronounce_word(vocabulary.forms[entry]) == phonemes}
            ranked = [e for e in ranked if e not in homophones and vocabulary.phonetic_keys[e] != phrase.phonetic]
        return [form for entry in ranked if (form := vocabulary.forms[entry]) != phrase.spelling]


def _replace_word(utterance: Utterance, word: str, spoken_text: str, recognized_text: str) -> Utterance:
    """Replace `word` in the reference by `spoken_text`, and in the hypotheses by `recognized_text`."""

    def substitute(text: str, new_text: str) -> str:
        return re.sub(rf"(?i)\b{word}\b", lambda match: new_text.title() if match[0].istitle() else new_text, text)

    hypotheses = tuple(substitute(text, recognized_text) for text in utterance.hypotheses)
    return replace(utterance, reference=substitute(utterance.reference, spoken_text), hypotheses=hypotheses)
