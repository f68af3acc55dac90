"""The spoken forms of a name list, and their retrieval by spelling or by phonetic similarity."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import batched
from math import log10

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Indel

from ..text.number_readings import list_spoken_forms
from ..text.perceptron import FloatArray
from ..text.phonetics import compute_coarse_key, compute_phonetic_key, compute_spelling_key
from ..text.word_frequency import COMMON_WORD_ZIPF
from .ngram_index import TrigramIndex
from .phrases import Words, analyze_phrase, split_name_words

type SearchKey = tuple[str, str]
"""A phonetic key and a coarse phonetic key."""

# Up to this size, comparing a query with every form is faster than a trigram index.
_MAX_EXHAUSTIVE_SIZE = 3000
_CHUNK_SIZE = 20_000
_MAX_MENTION_WORDS = 6
# The largest list in the scorer's training data.
_MAX_LOG_SIZE = 4.5
_HAS_OTHER_READINGS = re.compile(r"[0-9]{3}|\+")


class NameTable:
    """One entry per distinct spelling key of a name, an alias or a reading of a name's digits.

    The arguments are the result of `split_aliases`.
    """

    def __init__(self, names: Iterable[str], aliases: Mapping[str, Sequence[str]]) -> None:
        self.forms: list[str] = []
        self.phonetic_keys: list[str] = []
        self.coarse_keys: list[str] = []
        self.entries_by_spelling: dict[str, int] = {}
        self.alias_entries: set[int] = set()
        # Only for entries whose form is not the name itself.
        self._names_by_entry: dict[int, str] = {}
        # Names that differ from an entry's form only in spaces, case or punctuation.
        self._variants: dict[int, list[str]] = {}
        distinct_names = list(dict.fromkeys(names))
        for chunk in batched(distinct_names, _CHUNK_SIZE, strict=False):
            self._add_forms(chunk, chunk)
        self.name_count = len(self.forms)
        self._add_derived_forms(
            (form, name)
            for name in filter(_HAS_OTHER_READINGS.search, distinct_names)
            for form in list_spoken_forms(name)
        )
        first_alias_entry = len(self.forms)
        self._add_derived_forms((" ".join(alias.split()), name) for name, forms in aliases.items() for alias in forms)
        self.alias_entries.update(range(first_alias_entry, len(self.forms)))

        self.log_size = min(log10(max(self.name_count, 1)), _MAX_LOG_SIZE)
        self.word_counts = np.array([form.count(" ") + 1 for form in self.forms], np.int32)
        self.max_word_count = int(self.word_counts.max(initial=0))
        self.is_exhaustive = len(self.forms) <= _MAX_EXHAUSTIVE_SIZE
        self._trigrams = None if self.is_exhaustive else TrigramIndex([self.phonetic_keys, self.coarse_keys])
        self._all_keys = self._join_keys(range(len(self.forms))) if self.is_exhaustive else []
        self.find_mentioned_entries = lru_cache(maxsize=1024)(self._find_mentioned_entries)

    def get_name(self, entry: int, recognized_words: Sequence[Words] = ()) -> str:
        """Return the name of `entry`. Of `Northlake` and `North Lake`, prefer the one that was recognized."""
        name = self._names_by_entry.get(entry, self.forms[entry])
        if entry not in self._variants:
            return name
        return max([name, *self._variants[entry]], key=lambda n: recognized_words.count(split_name_words(n)))

    def retrieve_entries(self, queries: Sequence[SearchKey], max_count: int) -> Iterable[int]:
        """Return the entries that share the most trigrams with `queries`, or none for a small table."""
        return self._trigrams.find_nearest(queries, max_count) if self._trigrams else ()

    def compute_similarities(
        self, queries: Sequence[SearchKey], retrieved_entries: Iterable[int]
    ) -> tuple[Sequence[int], FloatArray]:
        """Return entries and their similarities to `queries`, with shape (queries, entries).

        The entries are sorted. They are `retrieved_entries`, or all entries for a small table.
        """
        entries = range(len(self.forms)) if self.is_exhaustive else sorted(set(retrieved_entries))
        keys = self._all_keys if self.is_exhaustive else self._join_keys(entries)
        query_keys = [phonetic + coarse for phonetic, coarse in queries]
        return entries, process.cdist(query_keys, keys, scorer=Indel.normalized_similarity)

    def _join_keys(self, entries: Iterable[int]) -> list[str]:
        return [self.phonetic_keys[entry] + self.coarse_keys[entry] for entry in entries]

    def _add_derived_forms(self, forms_and_names: Iterable[tuple[str, str]]) -> None:
        if pairs := list(forms_and_names):
            self._add_forms(*zip(*pairs, strict=True))

    def _add_forms(self, forms: Sequence[str], names: Sequence[str]) -> None:
        """Add the entries of `forms`, whose keys are computed in one pass over them as lines."""
        new_spellings = []
        spellings = compute_spelling_key("\n".join(forms)).split("\n")
        for form, name, spelling in zip(forms, names, spellings, strict=True):
            if spelling in self.entries_by_spelling:
                if form is name:
                    self._variants.setdefault(self.entries_by_spelling[spelling], []).append(name)
            elif spelling:
                if form is not name:
                    self._names_by_entry[len(self.forms)] = name
                self.entries_by_spelling[spelling] = len(self.forms)
                self.forms.append(form)
                new_spellings.append(spelling)
        if new_spellings:
            phonetic_keys = compute_phonetic_key("\n".join(new_spellings))
            self.phonetic_keys += phonetic_keys.split("\n")
            self.coarse_keys += compute_coarse_key(phonetic_keys).split("\n")

    def _find_mentioned_entries(self, text: str) -> frozenset[int]:
        """Return the entries that `text` contains, except common words: `north` is not the town."""
        words, entries = split_name_words(text), set()
        word_phrases = [analyze_phrase((word,)) for word in words]
        for start in range(len(words)):
            spelling, min_zipf = "", COMMON_WORD_ZIPF
            for offset, word in enumerate(word_phrases[start : start + _MAX_MENTION_WORDS]):
                spelling, min_zipf = spelling + word.spelling, min(min_zipf, word.min_zipf)
                entry = self.entries_by_spelling.get(spelling)
                if entry is not None and (min_zipf < COMMON_WORD_ZIPF or (offset and self.word_counts[entry] > 1)):
                    entries.add(entry)
        return frozenset(entries)
