"""Candidates and features for hypotheses that are known to be a name, such as a slot value."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np

from ..text.perceptron import FloatArray
from .name_scorer import NameScorer
from .name_table import NameTable
from .phrases import Words, analyze_phrase, split_name_words

CANDIDATE_COUNT = 5

_TRIGRAM_CANDIDATE_COUNT = 200
_MAX_WINDOWED_WORDS = 10
# A carrier phrase such as `my name is` consists of words at least this frequent.
_CARRIER_ZIPF = 5.0
# In retrieval, a window loses this much similarity for each word that it omits.
_OMITTED_WORD_PENALTY = 0.04


class LookupFeatures(NamedTuple):
    """Statistics of one candidate over all hypotheses, and of its competitors."""

    log_list_size: float
    log_hypothesis_count: float
    hypothesis_agreement: float
    max_similarity: float
    mean_similarity: float
    weighted_similarity: float
    first_similarity: float
    max_margin: float
    weighted_margin: float
    log_best_rank: float
    omitted_word_count: float
    omitted_min_zipf: float
    exact_fraction: float
    exact_reciprocal_rank: float
    other_exact_reciprocal_rank: float
    recognized_word_fraction: float
    min_word_frequency: float
    max_hypothesis_zipf: float
    name_is_in_system_utterance: float


def extract_lookup_features(
    table: NameTable, scorer: NameScorer, hypotheses: Sequence[Words], system_text: str
) -> tuple[list[int], FloatArray]:
    """Return up to `CANDIDATE_COUNT` entries for the non-empty `hypotheses`, with the matcher's inputs."""
    # Two hypotheses usually come from two recognisers, whose order carries no information.
    hypotheses = sorted(hypotheses) if len(hypotheses) == 2 else hypotheses
    windows_by_rank = [_list_windows(words) for words in hypotheses]
    offsets = np.cumsum([0, *map(len, windows_by_rank)])
    windows = [window for rank_windows in windows_by_rank for window in rank_windows]
    phrases = [analyze_phrase(words) for words, _ in windows]
    queries = [(phrase.phonetic, phrase.coarse) for phrase in phrases]
    window_entries = [table.entries_by_spelling.get(phrase.spelling) for phrase in phrases]
    exact_ranks: dict[int, list[int]] = {}
    for rank in range(len(hypotheses)):
        for entry in set(window_entries[offsets[rank] : offsets[rank + 1]]):
            if entry is not None:
                exact_ranks.setdefault(entry, []).append(rank)
    system_entries = {entry for line in system_text.splitlines() for entry in table.find_mentioned_entries(line)}
    retrieved_entries = table.retrieve_entries([queries[i] for i in offsets[:-1]], _TRIGRAM_CANDIDATE_COUNT)
    entries, window_similarities = table.compute_similarities(
        queries, [*retrieved_entries, *exact_ranks, *system_entries]
    )
    if not entries:
        return [], np.empty((0, 0), np.float32)

    window_similarities -= np.array([[_OMITTED_WORD_PENALTY * len(omitted)] for _, omitted in windows], np.float32)
    # The shape is (hypotheses, entries).
    similarities = np.maximum.reduceat(window_similarities, offsets[:-1])
    ranks = np.arange(len(hypotheses)) * (len(hypotheses) > 2)
    rank_weights = 1 / (ranks + 1)
    maxima, weighted_means = similarities.max(0), rank_weights @ similarities / rank_weights.sum()
    priorities = maxima + weighted_means
    if system_entries:
        priorities[np.searchsorted(entries, sorted(system_entries))] += 0.3
    columns = np.argsort(-priorities, kind="stable")[:CANDIDATE_COUNT].tolist()
    whole_phrases = [phrases[offset] for offset in offsets[:-1]]
    spellings = [phrase.spelling for phrase in whole_phrases]
    reciprocal_ranks = {entry: float(rank_weights[entry_ranks[0]]) for entry, entry_ranks in exact_ranks.items()}
    rows = []
    for column in columns:
        entry, other_columns = entries[column], [other for other in columns if other != column]
        is_exact = [window_entry == entry for window_entry in window_entries]
        window_index = int((window_similarities[:, column] + is_exact).argmax())
        words, omitted_words = windows[window_index]
        name_words = split_name_words(table.forms[entry])
        word_counts = [sum(word in hypothesis for hypothesis in hypotheses) for word in name_words] or [0]
        features = LookupFeatures(
            log_list_size=table.log_size,
            log_hypothesis_count=log(len(hypotheses)),
            hypothesis_agreement=(max(map(spellings.count, spellings)) - 1) / max(len(spellings) - 1, 1),
            max_similarity=maxima[column],
            mean_similarity=similarities[:, column].mean(),
            weighted_similarity=weighted_means[column],
            first_similarity=similarities[0, column] if len(hypotheses) > 2 else maxima[column],
            max_margin=maxima[column] - maxima[other_columns].max(initial=0.3),
            weighted_margin=weighted_means[column] - weighted_means[other_columns].max(initial=0.3),
            log_best_rank=log(1 + ranks[np.searchsorted(offsets, window_index, "right") - 1]),
            omitted_word_count=min(len(omitted_words), 4),
            omitted_min_zipf=analyze_phrase(omitted_words).min_zipf if omitted_words else 8.0,
            exact_fraction=len(exact_ranks.get(entry, ())) / len(hypotheses),
            exact_reciprocal_rank=reciprocal_ranks.get(entry, 0.0),
            other_exact_reciprocal_rank=max((v for e, v in reciprocal_ranks.items() if e != entry), default=0.0),
            recognized_word_fraction=sum(map(bool, word_counts)) / len(word_counts),
            min_word_frequency=min(word_counts) / len(hypotheses),
            max_hypothesis_zipf=max(phrase.min_zipf for phrase in whole_phrases),
            name_is_in_system_utterance=entry in system_entries,
        )
        rows.append((*features, *scorer.get_pair_features(words, table.forms[entry])))
    return [entries[column] for column in columns], np.array(rows, np.float32)


def _list_windows(words: Words) -> list[tuple[Words, Words]]:
    """Return the runs of `words` that may be the name, each with the words that it omits; the whole first."""
    windows: list[tuple[Words, Words]] = [(words, ())]
    if len(words) > _MAX_WINDOWED_WORDS or all(len(word) == 1 for word in words):
        return windows
    for start in range(len(words)):
        for end in range(start + 1, len(words) + 1):
            omitted_words = words[:start] + words[end:]
            if omitted_words and (end - start > 1 or analyze_phrase(omitted_words).min_zipf >= _CARRIER_ZIPF):
                windows.append((words[start:end], omitted_words))
    return windows
