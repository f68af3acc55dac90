"""Name repair of a text near the length limit, such as a whole recording's transcript."""

import random
import tracemalloc

from rehear.models import NameIndex, find_names
from rehear.models.repair import span_retrieval


def generate_words(count, seed):
    rng = random.Random(seed)
    return ["".join(rng.choice("bdgklmnprst") + rng.choice("aeiou") for _ in range(3)) for _ in range(count)]


def test_windowed_search_equals_whole_sentence_search(monkeypatch):
    index = NameIndex(["Rosepine", "Naturita", *generate_words(20, seed=0)])
    sentence = " ".join(f"{word} to rose pine" for word in generate_words(20, seed=1))
    expected = find_names(index, sentence, threshold=0.01)
    assert len(expected) >= 20
    monkeypatch.setattr(span_retrieval, "_WINDOW_TOKEN_COUNT", 7)
    assert find_names(index, sentence, threshold=0.01) == expected


def test_name_search_memory_is_at_most_linear_in_sentence_length(monkeypatch):
    monkeypatch.setattr(span_retrieval, "_WINDOW_TOKEN_COUNT", 50)
    index = NameIndex(generate_words(50, seed=0))

    def measure_peak_bytes(word_count):
        sentence = " ".join(generate_words(word_count, seed=1))
        find_names(index, sentence)  # loads the scorer and fills the caches
        tracemalloc.start()
        try:
            find_names(index, sentence)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak_bytes(800) < 5 * measure_peak_bytes(200)
