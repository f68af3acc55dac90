"""An inverted index of character trigrams, which finds a query's nearest keys without a linear scan."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_CHUNK_SIZE = 50_000
# A query reads posting lists, shortest first, up to this total. This bounds the lookup time as the index grows.
_MAX_POSTINGS = 24_000


class TrigramIndex:
    """Indexes items by one key per key type. Trigrams of different key types are hashed separately."""

    def __init__(self, keys_by_type: Sequence[Sequence[str]]) -> None:
        item_count = len(keys_by_type[0])
        self._bucket_count = 1 << min(20, item_count.bit_length() + 8)
        self._key_lengths = np.fromiter(map(len, keys_by_type[0]), np.float32, item_count)
        # A posting has the trigram's bucket in its high 32 bits and the item in its low 32, so sorting groups buckets.
        postings = np.empty(sum(sum(map(len, keys)) for keys in keys_by_type), np.uint64)
        posting_count = 0
        for key_type, keys in enumerate(keys_by_type):
            for start in range(0, item_count, _CHUNK_SIZE):
                chunk = "\n".join(["", *keys[start : start + _CHUNK_SIZE], ""])
                codes = np.frombuffer(chunk.encode("utf-32-le"), np.uint32).astype(np.uint64)
                key_mask = codes[1:-1] != ord("\n")
                items = (start + np.cumsum(~key_mask))[key_mask].astype(np.uint64)
                buckets = _hash_trigram(key_type, codes[:-2], codes[1:-1], codes[2:])[key_mask] % self._bucket_count
                postings[posting_count : posting_count + len(items)] = buckets << 32 | items
                posting_count += len(items)
        postings.sort()
        # `.data` is a memoryview, whose scalar indexing is faster than an ndarray's.
        self._bucket_offsets = np.searchsorted(postings, np.arange(self._bucket_count + 1, dtype=np.uint64) << 32).data
        self._items = postings.astype(np.uint32)

    def find_nearest(self, queries: Sequence[Sequence[str]], max_count: int) -> list[int]:
        """Return up to `max_count` items with the highest trigram overlap. Each query has one key per key type."""
        offsets, spans = self._bucket_offsets, []
        for query in queries:
            for key_type, key in enumerate(query):
                codes = [10, *map(ord, key), 10]
                trigrams = zip(codes, codes[1:], codes[2:], strict=False)
                for bucket in {_hash_trigram(key_type, *trigram) % self._bucket_count for trigram in trigrams}:
                    spans.append((offsets[bucket + 1] - offsets[bucket], offsets[bucket]))
        posting_lists: list[NDArray[np.uint32]] = []
        budget = _MAX_POSTINGS
        for length, start in sorted(spans):
            if length:
                posting_lists.append(self._items[start : start + length])
            if (budget := budget - length) < 0:
                break
        if not posting_lists:
            return []
        items, match_counts = np.unique(np.concatenate(posting_lists), return_counts=True)
        if len(items) > max_count:
            # Normalize by length, because a long key has more trigrams that can match.
            overlap = match_counts / (self._key_lengths[items] + len(queries[0][0]))
            items = items[np.argpartition(overlap, -max_count)[-max_count:]]
        return list(items.tolist())


def _hash_trigram[Code: (int, NDArray[np.uint64])](key_type: int, first: Code, second: Code, third: Code) -> Code:
    return ((first * 1021 + second) * 1019 + third) * 7 + key_type
