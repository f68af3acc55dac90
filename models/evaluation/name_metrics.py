"""Error counts and metrics of name repair, as the contextual biasing literature defines them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from rapidfuzz.distance import Levenshtein

from ..scoring.metrics import MetricDefinition

SENTENCE_METRICS = {
    "wer": MetricDefinition("WER", "errors", "words"),
    "b_wer": MetricDefinition("B-WER", "listed_errors", "listed_words"),
    "u_wer": MetricDefinition("U-WER", "unlisted_errors", "unlisted_words"),
    "recall": MetricDefinition("Recall", "matched_names", "reference_names"),
    "precision": MetricDefinition("Precision", "matched_names", "predicted_names"),
}
LOOKUP_METRICS = {
    "right": MetricDefinition("Right", "right", "lookups"),
    "wrong": MetricDefinition("Wrong", "wrong", "lookups"),
}

_FILLERS = frozenset({"um", "uh", "er", "erm", "hmm", "mm", "ah"})
_MARKUP_OR_PUNCTUATION = re.compile(r"<[^>]*>|\[[^\]]*\]|[^a-z0-9' ]")
_MAX_NAME_WORDS = 5


class NameErrorCounter:
    """Counts errors on the words of one name list (B-WER) apart from the rest (U-WER), after Le et al. 2021."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = {tuple(_split_scored_words(name)) for name in names}
        self._listed_words = {word for name in self._names for word in name}

    def count_errors(self, reference_text: str, hypothesis_text: str) -> Counter[str]:
        """Attribute a substitution or deletion to its reference word, and an insertion to the inserted word."""
        reference, hypothesis = _split_scored_words(reference_text), _split_scored_words(hypothesis_text)
        operations = Levenshtein.editops(reference, hypothesis)
        error_words = [hypothesis[op.dest_pos] if op.tag == "insert" else reference[op.src_pos] for op in operations]
        counts: Counter[str] = Counter()
        for key, words in (("words", reference), ("errors", error_words)):
            listed_count = sum(word in self._listed_words for word in words)
            counts.update(
                {key: len(words), f"listed_{key}": listed_count, f"unlisted_{key}": len(words) - listed_count}
            )
        expected, predicted = self._count_names(reference), self._count_names(hypothesis)
        counts.update(
            reference_names=expected.total(),
            predicted_names=predicted.total(),
            matched_names=(expected & predicted).total(),
        )
        return counts

    def _count_names(self, words: Sequence[str]) -> Counter[tuple[str, ...]]:
        ngrams = (
            tuple(words[start:end])
            for start, word in enumerate(words)
            if word in self._listed_words
            for end in range(start + 1, min(start + _MAX_NAME_WORDS, len(words)) + 1)
        )
        return Counter(ngram for ngram in ngrams if ngram in self._names)


def _split_scored_words(text: str) -> list[str]:
    words = _MARKUP_OR_PUNCTUATION.sub(" ", text.lower().replace("’", "'")).split()
    return [word for word in words if word not in _FILLERS]
