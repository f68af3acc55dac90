"""The fitted parameters of name repair, which one file holds for all lists and domains."""

from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Self

import numpy as np

from ..text.perceptron import FloatArray, Perceptron
from ..text.weight_files import Arrays, load_arrays
from .pair_features import compute_pair_features
from .phoneme_confusions import PhonemeConfusions

SCORER_PATH = Path(__file__).with_suffix(".npz")


class NameScorer:
    """Phoneme confusion costs and three classifiers.

    Attributes:
        prefilter: Discards improbable pairs of a span and a name from features that retrieval already has.
        detector: Scores a pair within a sentence.
        matcher: Scores the candidates for hypotheses that are known to be a name.
    """

    def __init__(
        self, confusions: PhonemeConfusions, prefilter: Perceptron, detector: Perceptron, matcher: Perceptron
    ) -> None:
        self.confusions, self.prefilter, self.detector, self.matcher = confusions, prefilter, detector, matcher
        # Partial results of one utterance repeat most pairs.
        self.get_pair_features = lru_cache(maxsize=1 << 13)(partial(compute_pair_features, confusions))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Load the file at `path`, which holds the result of `to_arrays`."""
        arrays = load_arrays(path)
        classifiers = (Perceptron.from_arrays(arrays, name) for name in ("prefilter", "detector", "matcher"))
        return cls(PhonemeConfusions(arrays["confusion_costs"]), *classifiers)

    def to_arrays(self) -> Arrays:
        """Return all parameters by name."""
        return {
            "confusion_costs": self.confusions.costs,
            **self.prefilter.to_arrays("prefilter"),
            **self.detector.to_arrays("detector"),
            **self.matcher.to_arrays("matcher"),
        }


@cache
def load_default_scorer() -> NameScorer:
    """Return the scorer that ships in the package."""
    return NameScorer.load(SCORER_PATH)


def compute_probabilities(classifier: Perceptron, features: FloatArray) -> FloatArray:
    """Return the sigmoid of the logit for each row of `features`."""
    return (1 + np.tanh(classifier.compute_logits(features)[:, 0] / 2)) / 2
