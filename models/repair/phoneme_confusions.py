"""An edit distance between pronunciations whose costs are fitted on recognition errors."""

from string import ascii_letters

import numpy as np
from numpy.typing import NDArray

# Index 0 stands for no phoneme, and the last index for any character outside the phoneme alphabet.
SYMBOL_COUNT = len(ascii_letters) + 3

_SYMBOL_INDICES = bytes(("@" + ascii_letters).find(chr(code)) + 1 or SYMBOL_COUNT - 1 for code in range(256))


def encode_phonemes(phonemes: str) -> bytes:
    """Return the index of each phoneme in the cost matrix."""
    return phonemes.encode("ascii", "replace").translate(_SYMBOL_INDICES)


class PhonemeConfusions:
    """`costs[i, j]` is the cost of recognizing phoneme i as phoneme j."""

    def __init__(self, costs: NDArray[np.float32]) -> None:
        self.costs = costs
        self._cost_rows: list[list[float]] = costs.tolist()

    def compute_distance(self, spoken_phonemes: str, recognized_phonemes: str) -> float:
        """Return the cost of the cheapest edit script from `spoken_phonemes` to `recognized_phonemes`."""
        recognized = encode_phonemes(recognized_phonemes)
        insertion_costs = [self._cost_rows[0][symbol] for symbol in recognized]
        row = [0.0]
        for insertion_cost in insertion_costs:
            row.append(row[-1] + insertion_cost)
        for spoken_symbol in encode_phonemes(spoken_phonemes):
            costs = self._cost_rows[spoken_symbol]
            deletion_cost, diagonal = costs[0], row[0]
            row[0] = cost = diagonal + deletion_cost
            for index, symbol in enumerate(recognized):
                # Comparisons are twice as fast as `min` in this innermost loop.
                above = row[index + 1]
                cost += insertion_costs[index]
                if (substituted := diagonal + costs[symbol]) < cost:
                    cost = substituted
                if (deleted := above + deletion_cost) < cost:
                    cost = deleted
                row[index + 1], diagonal = cost, above
        return row[-1]
