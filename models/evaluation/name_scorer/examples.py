"""Extracts the labelled features on which the three classifiers are trained."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from ...repair.lookup_features import CANDIDATE_COUNT, extract_lookup_features
from ...repair.name_index import select_hypotheses
from ...repair.name_scorer import NameScorer
from ...repair.phrases import analyze_phrase, split_name_words
from ...repair.span_candidates import Candidate, SentenceSearch
from ...repair.spans import SpanSet, Token, tokenize_sentence
from ...text.alignment import find_phrase, get_aligned_words
from ...text.normalization import normalize_text
from ...text.perceptron import FloatArray
from ...text.weight_files import Arrays
from .corpora import find_spoken_names, has_words
from .list_simulation import ListedUtterance


class ExampleSet(NamedTuple):
    """Groups of mutually exclusive candidates.

    Attributes:
        features: The shape is (groups, candidates, features), padded with NaN.
        labels: One more than the index of each group's correct candidate, or 0 if none is correct.
    """

    features: FloatArray
    labels: NDArray[np.int64]
    weights: FloatArray
    list_kinds: NDArray[np.str_]

    @classmethod
    def from_arrays(cls, arrays: Arrays, prefix: str) -> Self:
        return cls._make(arrays[f"{prefix}.{field}"] for field in cls._fields)

    def to_arrays(self, prefix: str) -> Arrays:
        return {f"{prefix}.{field}": array for field, array in self._asdict().items()}


def extract_detection_examples(items: Iterable[ListedUtterance], scorer: NameScorer | None) -> ExampleSet:
    """Return the detector's examples, or the prefilter's if there is no `scorer` yet."""
    blocks, labels, weights, list_kinds = [], [], [], []
    for item in items:
        sentence, *others = item.utterance.hypotheses
        tokens = tokenize_sentence(sentence)
        search = SentenceSearch(item.table, sentence, tokens, others, item.utterance.system_text)
        if scorer:
            candidates, features = search.extract_features(scorer)
        else:
            spans, entries, features = search.retrieve_pairs()
            candidates = list(map(Candidate, spans, entries, strict=True))
        if candidates:
            blocks.append(features)
            labels += _label_candidates(item, tokens, candidates, features[:, 0].tolist())
            weights += [item.weight] * len(candidates)
            list_kinds += [item.list_kind] * len(candidates)
    return ExampleSet(
        np.concatenate(blocks)[:, None], np.array(labels, np.int64), np.array(weights, np.float32), np.array(list_kinds)
    )


def extract_lookup_examples(items: Iterable[ListedUtterance], scorer: NameScorer) -> ExampleSet:
    """Return the matcher's examples: one for each spoken name that not all hypotheses spell as listed."""
    groups, labels, weights, list_kinds = [], [], [], []
    for item in items:
        for name, texts in _iterate_mentions(item):
            hypotheses = [split_name_words(text) for text in select_hypotheses(texts)]
            spellings = {analyze_phrase(words).spelling for words in hypotheses}
            if not spellings or (len(spellings) == 1 and spellings <= item.table.entries_by_spelling.keys()):
                continue
            entries, features = extract_lookup_features(item.table, scorer, hypotheses, item.utterance.system_text)
            if entries:
                entry = item.table.entries_by_spelling.get(analyze_phrase(split_name_words(name)).spelling)
                padding = ((0, CANDIDATE_COUNT - len(entries)), (0, 0))
                groups.append(np.pad(features, padding, constant_values=np.nan))
                labels.append(entries.index(entry) + 1 if entry in entries else 0)
                weights.append(item.weight)
                list_kinds.append(item.list_kind)
    return ExampleSet(np.stack(groups), np.array(labels), np.array(weights, np.float32), np.array(list_kinds))


def _iterate_mentions(item: ListedUtterance) -> Iterator[tuple[str, Sequence[str]]]:
    """Yield each spoken name with the words that each hypothesis has in its position."""
    utterance = item.utterance
    if item.list_kind == "lookup":
        yield utterance.reference, utterance.hypotheses
        return
    reference = normalize_text(utterance.reference)
    for name in find_spoken_names(utterance):
        if match := find_phrase(name, reference):
            yield name, [get_aligned_words(reference, *match.span(), normalize_text(h)) for h in utterance.hypotheses]


def _label_candidates(
    item: ListedUtterance, tokens: Sequence[Token], candidates: Sequence[Candidate], similarities: Sequence[float]
) -> list[bool]:
    """A candidate is correct if its name was spoken and no overlapping span removes more word errors with it."""
    sentence, reference = item.utterance.hypotheses[0], item.utterance.reference
    reference_words = split_name_words(reference)
    reference_spelling = analyze_phrase(reference_words).spelling
    error_count = Levenshtein.distance(reference_words, split_name_words(sentence))
    merits: dict[int, tuple[int, float]] = {}
    for index, (span, entry) in enumerate(candidates):
        text = item.table.get_name(entry) + span.suffix
        if analyze_phrase(split_name_words(text)).spelling in reference_spelling and has_words(reference, text):
            edited = sentence[: tokens[span.first].start] + text + sentence[tokens[span.last].end :]
            gain = error_count - Levenshtein.distance(reference_words, split_name_words(edited))
            merits[index] = gain, similarities[index]
    return [
        index in merits
        and merits[index][0] > 0
        and not any(
            merit > merits[index]
            and candidates[other].entry == entry
            and SpanSet([span]).has_overlap(candidates[other].span)
            for other, merit in merits.items()
        )
        for index, (span, entry) in enumerate(candidates)
    ]
