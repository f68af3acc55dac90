"""Reads CMU Sphinx's pronouncing dictionary and the first two orders of its binary trie language model."""

import re
from math import log10
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....data_contracts.errors import RehearError

# Vowels map to lower case and consonants to upper case.
_PHONEME_CHARACTERS = {
    "AA": "a", "AE": "@", "AH": "x", "AO": "c", "AW": "w", "AY": "y", "EH": "e", "ER": "r", "EY": "j",
    "IH": "i", "IY": "k", "OW": "o", "OY": "q", "UH": "v", "UW": "u",
    "CH": "C", "DH": "X", "HH": "H", "JH": "J", "NG": "Q", "SH": "A", "TH": "E", "ZH": "I",
}  # fmt: skip
_MAGIC = b"Trie Language Model\x03"
_QUANTIZATION_BITS = 16
# Sphinx stores logarithms to the base 1.0001.
_TO_LOG10 = log10(1.0001)


class BigramTable(NamedTuple):
    """Unigram and bigram probabilities in log10 units. The last three arrays have one entry per bigram."""

    words: list[str]
    unigram_log_probs: NDArray[np.float64]
    previous_ids: NDArray[np.int64]
    word_ids: NDArray[np.int64]
    bigram_log_probs: NDArray[np.float64]


def read_pronunciations(path: Path) -> dict[str, str]:
    """Return the first pronunciation of each word that consists of letters and apostrophes."""
    entries = (line.split() for line in path.read_text(encoding="utf-8").splitlines() if line.strip())
    return {
        word: "".join(_PHONEME_CHARACTERS.get(phoneme, phoneme) for phoneme in phonemes)
        for word, *phonemes in entries
        if re.fullmatch(r"[a-z']+", word)
    }


def read_bigrams(path: Path) -> BigramTable:
    """Return the unigrams and bigrams of the trigram model at `path`."""
    content = path.read_bytes()
    if not content.startswith(_MAGIC):
        raise RehearError(f"{path}: expected a Sphinx trigram model in the binary trie format")
    word_count, _, trigram_count = np.frombuffer(content, "<u4", 3, len(_MAGIC)).tolist()
    # Three counts and the quantization type, then three codebooks; the first has the bigram probabilities.
    codebook_offset = len(_MAGIC) + 16
    codebook = np.frombuffer(content, "<f4", 1 << _QUANTIZATION_BITS, codebook_offset)
    unigram_offset = codebook_offset + 3 * codebook.nbytes
    unigram_type = np.dtype([("log_prob", "<f4"), ("backoff", "<f4"), ("first_bigram", "<u4")])
    unigrams = np.frombuffer(content, unigram_type, word_count + 1, unigram_offset)

    # The trie is reversed: a unigram's children are the words that precede it. A child is a bit-packed
    # record of a word id, a backoff code, a probability code and an offset into the trigrams.
    word_ids = np.repeat(np.arange(word_count), np.diff(unigrams["first_bigram"]))
    word_bits = word_count.bit_length()
    record_bits = word_bits + 2 * _QUANTIZATION_BITS + trigram_count.bit_length()
    record_offsets = 8 * (unigram_offset + unigrams.nbytes) + record_bits * np.arange(len(word_ids))
    codes = _read_bits(content, record_offsets + word_bits + _QUANTIZATION_BITS, _QUANTIZATION_BITS)
    vocabulary = content.rsplit(b"\0", word_count + 1)[1:-1]
    # The vocabulary follows its length in bytes, whose high bytes may or may not be zero.
    vocabulary[0] = re.sub(rb"^.*[^ -~]", b"", vocabulary[0], flags=re.DOTALL)
    return BigramTable(
        words=[word.decode() for word in vocabulary],
        unigram_log_probs=unigrams["log_prob"][:-1].astype(np.float64) * _TO_LOG10,
        previous_ids=_read_bits(content, record_offsets, word_bits),
        word_ids=word_ids,
        bigram_log_probs=codebook[codes].astype(np.float64) * _TO_LOG10,
    )


def _read_bits(content: bytes, bit_offsets: NDArray[np.int64], bit_count: int) -> NDArray[np.int64]:
    """Return the little-endian integers of up to 24 bits that start at `bit_offsets`."""
    unaligned_words = np.ndarray((len(content) - 3,), "<u4", content, strides=(1,))
    values: NDArray[np.int64] = unaligned_words[bit_offsets >> 3].astype(np.int64) >> (bit_offsets & 7)
    return values & ((1 << bit_count) - 1)
