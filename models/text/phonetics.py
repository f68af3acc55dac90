"""Spelling, phonetic and coarse phonetic keys of an English name, all without word boundaries.

Metaphone drops vowels, so too many of 20,000 names collide. These keys retain vowels at three levels of
granularity, so that the combined edit distance penalizes a small phonetic change less than a large one.
"""

import re
import unicodedata

from .numbers import number_to_words

_ABBREVIATIONS = {"st": "saint", "ste": "sainte", "mt": "mount", "ft": "fort", "dr": "doctor", "mr": "mister"}
_ABBREVIATION = re.compile(rf"\b({'|'.join(_ABBREVIATIONS)})\b(?=\.? +\w)")
_NUMBER = re.compile(r"(?<![0-9])[1-9][0-9](?![0-9])|[0-9]")
_TRANSLITERATIONS = str.maketrans({"&": " and ", "ł": "l", "ø": "o", "đ": "d", "æ": "ae", "œ": "oe"})
# Latin diacritics are removed. Combining marks of other scripts are retained, because they distinguish words.
_IGNORED_CHARACTERS = re.compile(r"[\u0300-\u036f\u2000-\u206f\u3000-\u303f\x00-\x09\x0b-/:-`{-\xbf]+")

# The uppercase letters C, S and T encode the phonemes CH, SH and TH, which have no single letter.
_PHONEMES = {
    "tch": "C", "chr": "kr", "chl": "kl", "sch": "S", "ch": "C", "sh": "S", "tion": "Sun", "sion": "Sun",
    "th": "T", "ph": "f", "dg": "j", "ck": "k", "qu": "kw", "q": "k", "x": "ks", "z": "s", "wh": "w",
    "wr": "r", "eigh": "e", "igh": "i", "ough": "o", "gh": "", "eau": "o", "ee": "i", "ea": "i", "ie": "i",
    "ey": "i", "oo": "u", "ew": "u", "ue": "u", "ai": "e", "ay": "e", "ei": "e", "au": "o", "aw": "o",
    "oa": "o", "ow": "ou", "y": "i",
}  # fmt: skip
_GRAPHEME = re.compile("|".join(sorted(_PHONEMES, key=len, reverse=True)))
_SOFT_C = re.compile(r"c(?=[eiy])")
_SILENT = re.compile(r"(?<=[aeiou])h(?![aeiou])|(?<=..[^aeiou\n])e(?=s?$)|^k(?=n)", re.MULTILINE)
_REPEAT = re.compile(r"(.)(?=\1)")
# Merge the phonemes that recognisers confuse most often: vowels, voiced and unvoiced consonants, and nasals.
_PHONEME_CLASSES = str.maketrans("eioubdgvjSTm", "aaaaptkfCCtn")
# Non-rhotic accents omit an r that no vowel follows, so recognisers also insert a spurious r in that position.
_NON_RHOTIC_R = re.compile(r"(?<=a)r(?!a)")


def compute_spelling_key(text: str) -> str:
    """Reduce `text` to lowercase letters: `St. Mary's 2` becomes `saintmarystwo`. Each line gives one key."""
    text = unicodedata.normalize("NFKD", text).casefold().translate(_TRANSLITERATIONS)
    text = _ABBREVIATION.sub(lambda match: _ABBREVIATIONS[match[1]], text)
    return _IGNORED_CHARACTERS.sub("", _NUMBER.sub(lambda match: number_to_words(int(match[0])), text))


def compute_phonetic_key(spelling_key: str) -> str:
    text = _GRAPHEME.sub(lambda match: _PHONEMES[match[0]], _SOFT_C.sub("s", spelling_key)).replace("c", "k")
    return _SILENT.sub("", _REPEAT.sub("", text))


def compute_coarse_key(phonetic_key: str) -> str:
    """Map each phoneme of `phonetic_key` to its class of similar phonemes."""
    return _REPEAT.sub("", _NON_RHOTIC_R.sub("", phonetic_key.translate(_PHONEME_CLASSES)))
