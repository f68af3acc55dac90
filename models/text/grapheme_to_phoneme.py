"""Predicts a word's phonemes from its letters, one letter at a time with its neighbours as context."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np

from .perceptron import FloatArray, Perceptron

LETTERS = "'" + ascii_lowercase
CONTEXT_LETTER_COUNT = 4

_SYMBOLS = " " + LETTERS
_TO_SYMBOL_INDEX = bytes.maketrans(_SYMBOLS.encode(), bytes(range(len(_SYMBOLS))))
_ONE_HOT = np.eye(len(_SYMBOLS), dtype=np.float32)
_OFFSETS = np.arange(-CONTEXT_LETTER_COUNT, CONTEXT_LETTER_COUNT + 1)


def encode_letter_windows(words: Sequence[str]) -> FloatArray:
    """Return one row per letter of `words`: the one-hot codes of the letter and its neighbours."""
    padding = " " * CONTEXT_LETTER_COUNT
    symbols = np.frombuffer(padding.join(["", *words, ""]).encode().translate(_TO_SYMBOL_INDEX), np.uint8)
    windows = symbols[symbols.nonzero()[0][:, None] + _OFFSETS]
    return _ONE_HOT[windows].reshape(len(windows), -1)


@dataclass(frozen=True)
class GraphemeToPhonemeModel:
    """A classifier from a letter window to the zero, one or two phonemes of its central letter."""

    classifier: Perceptron
    phonemes_by_class: Sequence[str]

    def predict_phonemes(self, word: str) -> str:
        """Return the phonemes of the non-empty `word`, which must consist of `LETTERS`."""
        classes = self.classifier.compute_logits(encode_letter_windows([word])).argmax(1)
        return "".join(self.phonemes_by_class[index] for index in classes.tolist())
