"""Models how a recogniser misspells and splits out-of-vocabulary words."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Self

from ..text.alignment import find_diff_spans

_MAX_SUBSTRING_LENGTH, _MAX_ATTEMPTS = 5, 10
# Edit counts are sampled from this many observed errors on either side of the word's length.
_NEIGHBOUR_COUNT = 60
# Rules with context characters match less often but are more specific, so they get a higher weight.
_CONTEXT_WEIGHT = 4


@dataclass(frozen=True)
class CharacterErrorModel:
    rules: dict[str, dict[str, float]]
    """Maps a substring to its replacements and their weights. `^` and `$` mark word boundaries."""
    edits: list[list[int]]
    """Holds the reference length, edit count and added space count of each observed error."""

    @classmethod
    def from_pairs(cls, pairs: Iterable[tuple[str, str]]) -> Self:
        """Fit the model on (reference, hypothesis) pairs, including pairs without an error."""
        substring_counts: Counter[str] = Counter()
        replacements: defaultdict[str, Counter[str]] = defaultdict(Counter)
        edits = []
        for reference, hypothesis in ((f"^{reference}$", f"^{hypothesis}$") for reference, hypothesis in pairs):
            substring_counts.update(reference[start:end] for start, end in _iterate_substring_spans(reference))
            if diff_spans := find_diff_spans(reference, hypothesis):
                edits.append([len(reference), len(diff_spans), hypothesis.count(" ") - reference.count(" ")])
            for start, end, hypothesis_start, hypothesis_end in diff_spans:
                min_context = (0, 0) if end > start else (1, 0)
                for (left, right), weight in ((min_context, 1), ((1, 1), _CONTEXT_WEIGHT)):
                    source = reference[start - left : end + right]
                    replacements[source][hypothesis[hypothesis_start - left : hypothesis_end + right]] += weight
        rules = {
            source: {target: count / (substring_counts[source] + 5) for target, count in counts.items()}
            for source, counts in replacements.items()
        }
        return cls(rules, sorted(edits))

    def corrupt_text(self, text: str, rng: Random) -> str:
        padded = f"^{text}$"
        candidates = [
            (start, end, target, weight)
            for start, end in _iterate_substring_spans(padded)
            for target, weight in self.rules.get(padded[start:end], {}).items()
        ]
        index = bisect_left(self.edits, [len(padded), 2])
        _, edit_count, space_count = rng.choice(
            self.edits[max(0, index - _NEIGHBOUR_COUNT) : index + _NEIGHBOUR_COUNT] or [[0, 0, 0]]
        )
        # Independently sampled rules split words less often than a recogniser, so retry until `space_count` matches.
        for _ in range(_MAX_ATTEMPTS):
            corrupted = " ".join(_apply_random_edits(padded, candidates, edit_count, rng)[1:-1].split())
            if corrupted.count(" ") - text.count(" ") == space_count and corrupted != text:
                break
        return corrupted


def _apply_random_edits(text: str, candidates: list[tuple[int, int, str, float]], edit_count: int, rng: Random) -> str:
    selected: list[tuple[int, int, str]] = []
    while candidates and len(selected) < edit_count:
        start, end, target, _ = rng.choices(candidates, [candidate[3] for candidate in candidates])[0]
        selected.append((start, end, target))
        candidates = [candidate for candidate in candidates if candidate[1] <= start or candidate[0] >= end]
    for start, end, target in sorted(selected, reverse=True):
        text = text[:start] + target + text[end:]
    return text


def _iterate_substring_spans(text: str) -> Iterator[tuple[int, int]]:
    return ((i, j) for i in range(len(text)) for j in range(i + 1, min(i + _MAX_SUBSTRING_LENGTH, len(text)) + 1))
