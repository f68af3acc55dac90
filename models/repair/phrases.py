"""The keys, pronunciation and frequencies of words and phrases, computed once for each."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from ..text.lexicon import load_lexicon
from ..text.phonetics import compute_coarse_key, compute_phonetic_key, compute_spelling_key
from ..text.word_frequency import get_zipf_frequency

type Words = tuple[str, ...]

_CACHE_SIZE = 1 << 15
_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
_ACCENT = re.compile(r"[\u0300-\u036f]")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z]{3})(?=[A-Z])")
_VOWEL = re.compile(r"[aeiouy]")


class Phrase(NamedTuple):
    """One or more words. The keys are concatenated without word boundaries."""

    spelling: str
    phonetic: str
    coarse: str
    min_zipf: float
    max_zipf: float


@lru_cache(maxsize=_CACHE_SIZE)
def split_name_words(text: str) -> Words:
    """Return the words of `text` without case, Latin accents and punctuation other than apostrophes."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return tuple(_WORD.findall(text.casefold().replace("’", "'").replace("&", " and ")))


@lru_cache(maxsize=_CACHE_SIZE)
def analyze_phrase(words: Words) -> Phrase:
    """Return the keys and the range of Zipf frequencies of `words`."""
    if not words:
        return Phrase("", "", "", 0.0, 0.0)
    if len(words) > 1:
        spellings, phonetics, coarses, zipfs, _ = zip(*(analyze_phrase((w,)) for w in words), strict=True)
        return Phrase("".join(spellings), "".join(phonetics), "".join(coarses), min(zipfs), max(zipfs))
    [word] = words
    spelling = compute_spelling_key(word)
    phonetic = compute_phonetic_key(spelling)
    zipf = get_zipf_frequency(word)
    if word.endswith("'s"):
        # The frequency list lacks the possessives of most names.
        zipf = max(zipf, get_zipf_frequency(word[:-2]) - 1)
    return Phrase(spelling, phonetic, compute_coarse_key(phonetic), zipf, zipf)


@lru_cache(maxsize=_CACHE_SIZE)
def pronounce_word(word: str) -> str:
    """Return the phonemes of `word`. Acronyms are read as letters; other scripts remain as they are."""
    lexicon = load_lexicon()
    if word in lexicon and word.replace("'", "").isalpha():
        return lexicon.get_phonemes(word)
    spelling = analyze_phrase((word,)).spelling
    if not (spelling.isascii() and spelling.isalpha()):
        return spelling
    if not _VOWEL.search(spelling):
        return "".join(map(lexicon.get_phonemes, spelling))
    return lexicon.get_phonemes(spelling)


def split_camel_case(name: str) -> str:
    """Return `name` with spaces between its parts, which are pronounced separately: `Mail GPT`."""
    return _CAMEL_CASE_BOUNDARY.sub(" ", name)
