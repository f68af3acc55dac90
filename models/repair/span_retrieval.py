"""Pairs the spans of a sentence with the most similar entries of a name table."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ..text.perceptron import FloatArray
from ..text.word_frequency import COMMON_WORD_ZIPF
from .name_table import NameTable
from .spans import Span

RETRIEVAL_FEATURE_NAMES = (
    "similarity",
    "best_other_entry_similarity",
    "best_other_span_similarity",
    "best_overlapping_similarity",
    "name_word_count",
    "log_list_size",
    "span_key_length",
    "span_word_count",
    "span_min_zipf",
    "span_max_zipf",
    "span_is_plural",
)

_MIN_SIMILARITY = 0.5
_TRIGRAM_CANDIDATE_COUNT = 24
# By token count: a longer span is searched only if its rarest word is below this Zipf frequency.
_MAX_SEARCHED_ZIPFS = (6.5, 6.5, 5.3, 4.0, 3.5, 3.5)
_WINDOW_TOKEN_COUNT = 256


class RetrievedPairs(NamedTuple):
    """Pairs of a span and an entry, with one row of `features` each."""

    spans: list[Span]
    entries: list[int]
    features: FloatArray


def retrieve_pairs(table: NameTable, all_spans: Sequence[Span], hinted_entries: Collection[int]) -> RetrievedPairs:
    """Return the two nearest entries of each span, and the two nearest spans of each hinted entry.

    The search is quadratic in the number of spans, so a long sentence is searched in windows.
    """
    spans = [span for span in all_spans if _is_searched(table, span)]
    starts = range(0, max((span.first for span in spans), default=0) + 1, _WINDOW_TOKEN_COUNT)
    if len(starts) == 1:
        return _search_spans(table, spans, hinted_entries)
    max_extra_token_count = max(span.last - span.first for span in spans)
    pair_spans: list[Span] = []
    pair_entries: list[int] = []
    feature_blocks = []
    for start in starts:
        end = start + _WINDOW_TOKEN_COUNT
        # The features of a pair depend on the overlapping spans, which may start in an adjacent window.
        window_spans = [span for span in spans if span.last >= start and span.first < end + max_extra_token_count]
        pairs = _search_spans(table, window_spans, hinted_entries)
        rows = [row for row, span in enumerate(pairs.spans) if start <= span.first < end]
        pair_spans += (pairs.spans[row] for row in rows)
        pair_entries += (pairs.entries[row] for row in rows)
        feature_blocks.append(pairs.features[rows])
    return RetrievedPairs(pair_spans, pair_entries, np.concatenate(feature_blocks))


def _search_spans(table: NameTable, spans: Sequence[Span], hinted_entries: Collection[int]) -> RetrievedPairs:
    queries = [(span.phonetic, span.coarse) for span in spans]
    retrieved_entries = list(hinted_entries)
    if not table.is_exhaustive:
        for span, query in zip(spans, queries, strict=True):
            retrieved_entries += table.retrieve_entries([query], _TRIGRAM_CANDIDATE_COUNT)
            if span.spelling in table.entries_by_spelling:
                retrieved_entries.append(table.entries_by_spelling[span.spelling])
    entries, similarities = table.compute_similarities(queries, retrieved_entries)
    if not similarities.size:
        return RetrievedPairs([], [], np.empty((0, len(RETRIEVAL_FEATURE_NAMES)), np.float32))

    all_rows = np.arange(len(spans))
    best_columns = similarities.argmax(1)
    best = similarities[all_rows, best_columns]
    similarities[all_rows, best_columns] = 0
    second_columns = similarities.argmax(1)
    second_best = similarities[all_rows, second_columns]
    similarities[all_rows, best_columns] = best
    best_rows, second_rows = (best >= _MIN_SIMILARITY).nonzero()[0], (second_best >= _MIN_SIMILARITY).nonzero()[0]
    rows = np.concatenate([best_rows, second_rows])
    columns = np.concatenate([best_columns[best_rows], second_columns[second_rows]])
    if hinted_entries:
        hinted_columns = [bisect_left(entries, entry) for entry in hinted_entries]
        hinted_rows = np.argsort(-similarities[:, hinted_columns], axis=0, kind="stable")[:2]
        cells = np.union1d(rows * len(entries) + columns, hinted_rows * len(entries) + hinted_columns)
        rows, columns = np.divmod(cells, len(entries))

    span_table = np.array(
        [(s.first, s.last, len(s.phonetic), len(s.words), s.min_zipf, s.max_zipf, s.suffix.isalpha()) for s in spans],
        np.float32,
    )
    # The following matrices have the shape (spans, pairs).
    firsts, lasts = span_table[:, :1], span_table[:, 1:2]
    overlaps = (firsts <= lasts[rows, 0]) & (lasts >= firsts[rows, 0])
    other_entry_similarities = np.where(best_columns[:, None] == columns, second_best[:, None], best[:, None])
    pair_indices = np.arange(len(rows))
    overlaps[rows, pair_indices] = False
    pair_entries = [entries[column] for column in columns.tolist()]
    features = np.empty((len(rows), len(RETRIEVAL_FEATURE_NAMES)), np.float32)
    features[:, 0] = similarities[rows, columns]
    features[:, 1] = other_entry_similarities[rows, pair_indices]
    features[:, 2] = (similarities[:, columns] * overlaps).max(0)
    features[:, 3] = (other_entry_similarities * overlaps).max(0)
    features[:, 4] = np.minimum(table.word_counts[pair_entries], 5)
    features[:, 5] = table.log_size
    features[:, 6:] = np.minimum(span_table[rows, 2:], 24)
    return RetrievedPairs([spans[row] for row in rows.tolist()], pair_entries, features)


def _is_searched(table: NameTable, span: Span) -> bool:
    extra_token_count = span.last - span.first
    if span.spelling in table.entries_by_spelling:
        return True
    if extra_token_count >= len(_MAX_SEARCHED_ZIPFS) or extra_token_count > table.max_word_count + 1:
        return False
    # Any common words resemble some entry of a large table, so they cannot reach a useful probability.
    return span.min_zipf < _MAX_SEARCHED_ZIPFS[extra_token_count] and (
        table.is_exhaustive or span.min_zipf < COMMON_WORD_ZIPF
    )
