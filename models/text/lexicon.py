"""An English pronouncing dictionary and bigram language model, both compressed from CMU Sphinx's."""

from bisect import bisect_left
from functools import cache
from pathlib import Path

import numpy as np

from .grapheme_to_phoneme import GraphemeToPhonemeModel
from .perceptron import Perceptron
from .weight_files import Arrays, decode_strings, load_arrays

LEXICON_PATH = Path(__file__).with_suffix(".npz")
SENTENCE_START, SENTENCE_END = "<s>", "</s>"
# The stored integers are multiples of this step in log10 units.
QUANTIZATION_STEP = 0.2


class Lexicon:
    """Pronunciations and word statistics. A phoneme is one character, so edit distances apply directly."""

    def __init__(self, arrays: Arrays) -> None:
        self._word_ids = {word: word_id for word_id, word in enumerate(decode_strings(arrays["words"]))}
        # Only pronunciations that the model predicts incorrectly are stored; the rest are empty.
        self._pronunciations = decode_strings(arrays["pronunciations"])
        self._model = GraphemeToPhonemeModel(
            Perceptron.from_arrays(arrays, "g2p"), decode_strings(arrays["g2p.classes"])
        )
        # Memory views index several times faster than arrays.
        self._unigram_zipfs = (arrays["unigram_zipfs"] * QUANTIZATION_STEP).data
        self._backoffs = (arrays["backoffs"] * QUANTIZATION_STEP).data
        self._associations = arrays["associations"].data
        self._bigram_keys = np.cumsum(arrays["bigram_key_deltas"], dtype=np.int64).data

    def __contains__(self, word: str) -> bool:
        return word in self._word_ids

    def get_phonemes(self, word: str) -> str:
        """Return the phonemes of `word`, which must consist of lower-case ASCII letters and apostrophes."""
        word_id = self._word_ids.get(word)
        return (word_id is not None and self._pronunciations[word_id]) or self._model.predict_phonemes(word)

    def get_spoken_zipf(self, word: str) -> float:
        """Return the Zipf frequency of `word` in the language model, or 0 if it is out of vocabulary."""
        word_id = self._word_ids.get(word)
        return 0.0 if word_id is None else float(self._unigram_zipfs[word_id])

    def get_association(self, previous_word: str, word: str) -> float:
        """Return log10 of P(`word` | `previous_word`) / P(`word`), the pointwise mutual information."""
        previous_id, word_id = self._word_ids.get(previous_word), self._word_ids.get(word)
        if previous_id is None:
            return 0.0
        if word_id is not None:
            key = previous_id * len(self._word_ids) + word_id
            position = bisect_left(self._bigram_keys, key)
            if position < len(self._bigram_keys) and self._bigram_keys[position] == key:
                return self._associations[position] * QUANTIZATION_STEP
        return float(self._backoffs[previous_id])


@cache
def load_lexicon() -> Lexicon:
    """Return the lexicon that ships in the package."""
    return Lexicon(load_arrays(LEXICON_PATH))
