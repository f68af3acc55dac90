"""Matches recognized text to a name of a list, or abstains."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...data_contracts.name_entries import NameInput, split_aliases
from ..text.phonetics import compute_spelling_key
from .lookup_features import extract_lookup_features
from .name_scorer import NameScorer, load_default_scorer
from .name_table import NameTable
from .phrases import split_name_words

MATCH_THRESHOLD = 0.55
MAX_QUERY_CHARACTERS = 200
# A score of 1 is reserved for a listed spelling.
MAX_ESTIMATED_SCORE = 0.9999

_MAX_HYPOTHESIS_COUNT = 20


@dataclass(frozen=True)
class Match:
    """A listed name and the probability that it was spoken.

    Attributes:
        name: The name as the list spells it.
        score: The probability, which is 1 only if all hypotheses spell the name or one of its aliases.
    """

    name: str
    score: float


class NameIndex:
    """A searchable name list. It is immutable, so threads can share it."""

    def __init__(
        self, names: Iterable[NameInput], threshold: float = MATCH_THRESHOLD, *, scorer: NameScorer | None = None
    ) -> None:
        """Index `names`.

        Args:
            names: Each is a string, or a mapping with `name` and a list of `aliases`.
            threshold: The minimum probability for `match`.
            scorer: Replaces the scorer that ships in the package.

        Raises:
            TypeError: `names` is a single string, or an item has another form.
        """
        self.threshold = threshold
        self.table = NameTable(*split_aliases(names))
        self.scorer = scorer or load_default_scorer()

    def __len__(self) -> int:
        return self.table.name_count

    def match(self, hypotheses: str | Sequence[str], context: str = "") -> Match | None:
        """Return the name that was spoken, or None if no name reaches the threshold.

        Args:
            hypotheses: What each recogniser wrote for the name, or an N-best list with the best first.
            context: The system's utterances, one per line. A name in them is more probable.
        """
        match = self.closest(hypotheses, context)
        return match if match and match.score >= self.threshold else None

    def closest(self, hypotheses: str | Sequence[str], context: str = "") -> Match | None:
        """Return the most probable name, regardless of the threshold. The arguments are those of `match`."""
        texts = select_hypotheses(hypotheses)
        if not texts:
            return None
        if exact_match := self.find_exact_match(texts):
            return exact_match
        words = [split_name_words(text) for text in texts]
        entries, features = extract_lookup_features(self.table, self.scorer, words, context)
        if not entries:
            return None
        logits = self.scorer.matcher.compute_logits(features)[:, 0].astype(np.float64)
        best_index = int(logits.argmax())
        # The softmax includes a logit of 0 for a name that is not listed.
        probability = float(np.exp(logits[best_index] - np.logaddexp.reduce(logits, initial=0)))
        return Match(self.table.get_name(entries[best_index], words), min(round(probability, 4), MAX_ESTIMATED_SCORE))

    def find_exact_match(self, hypotheses: Sequence[str]) -> Match | None:
        """Return the name that all `hypotheses` spell, apart from spaces, case and punctuation, if there is one."""
        spellings = {compute_spelling_key(" ".join(text.split())) for text in hypotheses}
        entry = self.table.entries_by_spelling.get(spellings.pop()) if len(spellings) == 1 else None
        return None if entry is None else Match(self.table.get_name(entry, [*map(split_name_words, hypotheses)]), 1.0)


def select_hypotheses(hypotheses: str | Sequence[str]) -> list[str]:
    """Return the leading `hypotheses` that are neither empty nor too long to be a name."""
    texts = [hypotheses] if isinstance(hypotheses, str) else hypotheses
    usable = [t for t in texts if len(t) <= MAX_QUERY_CHARACTERS and compute_spelling_key(" ".join(t.split()))]
    return usable[:_MAX_HYPOTHESIS_COUNT]
