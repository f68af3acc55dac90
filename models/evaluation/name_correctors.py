"""rehear's name repair and two open-source peers behind one interface, for the benchmarks on real speech."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rapidfuzz import fuzz, process

from ..repair.name_detection import DETECTION_THRESHOLD, find_names
from ..repair.name_index import MATCH_THRESHOLD, Match, NameIndex
from ..text.edits import Edit
from ..text.normalization import find_word_spans, normalize_text

type FindEdits = Callable[[str], list[Edit]]
type FindMatch = Callable[[Sequence[str]], Match | None]

_PROBABILITY_THRESHOLDS = (0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.55, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.05, 0.03, 0.02)
_SIMILARITY_THRESHOLDS = (1.0, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7)
_MAX_WINDOW_WORDS = 4


class Corrector[Function](NamedTuple):
    """A method with its scale of thresholds.

    Attributes:
        build: Takes a name list and the lowest threshold, and returns the function that applies the list.
        thresholds: In descending order, so that the strictest wins a tie.
        default_threshold: The method's own default, if it has one.
    """

    build: Callable[[Sequence[str], float], Function]
    thresholds: Sequence[float]
    default_threshold: float | None = None


def list_sentence_correctors(*, has_peers: bool) -> dict[str, Corrector[FindEdits]]:
    """Return the methods that repair sentences. With `has_peers`, they include those of the `peers` extra."""
    correctors: dict[str, Corrector[FindEdits]] = {
        "no repair": Corrector(lambda *_: lambda _: [], (1.0,), 1.0),
        "rehear": Corrector(_build_name_detection, _PROBABILITY_THRESHOLDS, DETECTION_THRESHOLD),
        "rapidfuzz": Corrector(_build_sliding_window, _SIMILARITY_THRESHOLDS),
    }
    if has_peers:
        correctors["asr-hotword"] = Corrector(_build_hotword_corrector, _SIMILARITY_THRESHOLDS, 0.85)
    return correctors


def list_lookup_correctors() -> dict[str, Corrector[FindMatch]]:
    """Return the methods that match an N-best list to a name."""
    return {
        "exact lookup": Corrector(_build_exact_lookup, (1.0,), 1.0),
        "rehear": Corrector(lambda names, _: NameIndex(names).closest, _PROBABILITY_THRESHOLDS, MATCH_THRESHOLD),
        "rapidfuzz": Corrector(_build_extract_one, _SIMILARITY_THRESHOLDS),
    }


def _build_name_detection(names: Sequence[str], min_score: float) -> FindEdits:
    index = NameIndex(names)
    return lambda sentence: find_names(index, sentence, threshold=min_score)


def _build_sliding_window(names: Sequence[str], min_score: float) -> FindEdits:
    """Compare each window of words with each name by `fuzz.ratio`, and select the best windows greedily."""
    choices = list(map(normalize_text, names))

    def find_edits(sentence: str) -> list[Edit]:
        words = find_word_spans(sentence)
        windows = [
            (words[first][1], end)
            for first in range(len(words))
            for _, _, end in words[first : first + _MAX_WINDOW_WORDS]
        ]
        if not windows or not choices:
            return []
        queries = [normalize_text(sentence[start:end]) for start, end in windows]
        scores = process.cdist(queries, choices, scorer=fuzz.ratio) / 100
        best_scores = scores.max(1).tolist()
        edits: list[Edit] = []
        for row in sorted(range(len(windows)), key=lambda row: (-best_scores[row], -len(queries[row]))):
            start, end = windows[row]
            if best_scores[row] >= min_score and all(end <= e.start or e.end <= start for e in edits):
                edits.append(Edit(start, end, sentence[start:end], names[int(scores[row].argmax())], best_scores[row]))
        return edits

    return find_edits


def _build_hotword_corrector(names: Sequence[str], min_score: float) -> FindEdits:
    from hotword import PhonemeCorrector

    corrector = PhonemeCorrector(threshold=min_score, similar_threshold=min_score)
    corrector.update_hotwords("\n".join(names))

    def find_edits(sentence: str) -> list[Edit]:
        edits, offset = [], 0
        # The library returns its replacements from right to left, without offsets.
        for text, name, score in reversed(corrector.correct(sentence).matches):
            pattern = re.compile(rf"(?<![A-Za-z]){re.escape(text)}(?![A-Za-z])")
            if match := pattern.search(sentence, offset):
                edits.append(Edit(*match.span(), text, name, score))
                offset = match.end()
        return edits

    return find_edits


def _build_exact_lookup(names: Sequence[str], _: float) -> FindMatch:
    names_by_text = {name.lower(): name for name in names}

    def find_match(hypotheses: Sequence[str]) -> Match | None:
        return next((Match(name, 1.0) for text in hypotheses if (name := names_by_text.get(text.lower()))), None)

    return find_match


def _build_extract_one(names: Sequence[str], _: float) -> FindMatch:
    """Take the most similar name over all hypotheses; the earliest hypothesis wins a tie."""
    choices = list(map(normalize_text, names))

    def find_match(hypotheses: Sequence[str]) -> Match | None:
        if not hypotheses or not choices:
            return None
        scores = process.cdist(list(map(normalize_text, hypotheses)), choices, scorer=fuzz.ratio)
        return Match(names[int(scores.argmax()) % len(names)], float(scores.max()) / 100)

    return find_match
