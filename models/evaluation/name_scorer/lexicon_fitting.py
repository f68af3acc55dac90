"""Compresses CMU Sphinx's dictionary and language model into the arrays that `Lexicon` reads."""

import random
from collections import Counter
from collections.abc import Mapping
from math import inf, log
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...text.grapheme_to_phoneme import GraphemeToPhonemeModel, encode_letter_windows
from ...text.lexicon import QUANTIZATION_STEP, SENTENCE_END, SENTENCE_START
from ...text.perceptron import Perceptron
from ...text.weight_files import Arrays, encode_strings
from .perceptron_training import train_perceptron
from .sphinx_files import BigramTable

_ALIGNMENT_SAMPLE_SIZE, _ALIGNMENT_ITERATIONS = 6000, 4
_MIN_CLASS_FRACTION = 3e-5
_HIDDEN_SIZES = (160, 128)
_ZIPF_OFFSET = 9


def fit_lexicon(
    pronunciations: Mapping[str, str],
    table: BigramTable,
    *,
    seed: int,
    bigram_count: int = 400_000,
    epoch_count: int = 5,
) -> Arrays:
    """Return a lexicon with the words of `table` and its `bigram_count` most informative bigrams."""
    model = fit_grapheme_to_phoneme(pronunciations, epoch_count=epoch_count, seed=seed)
    arrays = model.classifier.to_arrays("g2p")
    # Exceptions are determined with the stored precision, which inference uses.
    model = GraphemeToPhonemeModel(Perceptron.from_arrays(arrays, "g2p"), model.phonemes_by_class)
    exceptions = (
        phonemes if (phonemes := pronunciations.get(word)) and phonemes != model.predict_phonemes(word) else ""
        for word in table.words
    )
    return {
        **arrays,
        "g2p.classes": encode_strings(model.phonemes_by_class),
        "words": encode_strings(table.words),
        "pronunciations": encode_strings(exceptions),
        **_prune_bigrams(table, bigram_count),
    }


def fit_grapheme_to_phoneme(
    pronunciations: Mapping[str, str], *, epoch_count: int, seed: int
) -> GraphemeToPhonemeModel:
    """Align letters with phonemes by Viterbi training, then train a classifier on the aligned letters."""
    entries = list(pronunciations.items())
    sample = random.Random(seed).sample(entries, min(len(entries), _ALIGNMENT_SAMPLE_SIZE))
    # Words with one phoneme per letter initialize the alignment.
    counts = Counter(pair for entry in entries if len(entry[0]) == len(entry[1]) for pair in zip(*entry, strict=True))
    counts.update({(letter, ""): count // 20 + 1 for letter, count in Counter("".join(pronunciations)).items()})
    for _ in range(_ALIGNMENT_ITERATIONS):
        costs = _compute_costs(counts)
        counts = Counter(
            pair for word, phonemes in sample for pair in zip(word, _align_letters(word, phonemes, costs), strict=False)
        )
    costs = _compute_costs(counts)
    alignments = {word: _align_letters(word, phonemes, costs) for word, phonemes in entries}
    class_counts = Counter(chunk for chunks in alignments.values() for chunk in chunks)
    classes = sorted(c for c, count in class_counts.items() if count >= _MIN_CLASS_FRACTION * class_counts.total())
    class_ids = {chunk: class_id for class_id, chunk in enumerate(classes)}
    words = [word for word, chunks in alignments.items() if chunks and set(chunks) <= class_ids.keys()]
    inputs = torch.from_numpy(encode_letter_windows(words))
    targets = torch.tensor([class_ids[chunk] for word in words for chunk in alignments[word]])
    classifier = train_perceptron(
        (inputs.shape[1], *_HIDDEN_SIZES, len(classes)),
        lambda model, batch: torch.nn.functional.cross_entropy(model(inputs[batch]), targets[batch]),
        len(targets),
        epoch_count=epoch_count,
        seed=seed,
    )
    return GraphemeToPhonemeModel(classifier, classes)


def _compute_costs(counts: Counter[tuple[str, str]]) -> dict[tuple[str, str], float]:
    total_count = counts.total()
    return {pair: log(total_count / count) for pair, count in counts.items()}


def _align_letters(word: str, phonemes: str, costs: Mapping[tuple[str, str], float]) -> list[str]:
    """Return the zero to two phonemes of each letter, or an empty list if there are too many phonemes."""
    unseen_cost = 18.0
    # The cheapest alignment of the letters so far, by the number of phonemes that it consumes.
    paths: dict[int, tuple[float, list[str]]] = {0: (0.0, [])}
    for letter in word:
        extended_paths: dict[int, tuple[float, list[str]]] = {}
        for start, (cost, chunks) in paths.items():
            for end in range(start, min(start + 2, len(phonemes)) + 1):
                chunk = phonemes[start:end]
                total_cost = cost + costs.get((letter, chunk), unseen_cost)
                if total_cost < extended_paths.get(end, (inf,))[0]:
                    extended_paths[end] = total_cost, [*chunks, chunk]
        paths = extended_paths
    return paths.get(len(phonemes), (inf, []))[1]


def _prune_bigrams(table: BigramTable, bigram_count: int) -> dict[str, NDArray[Any]]:
    """Keep the bigrams that contribute most to the mutual information, and renormalize the backoffs."""
    word_count = len(table.words)
    log_probs = table.unigram_log_probs.copy()
    # The start symbol is never predicted, but it is as frequent as the end symbol as a context.
    log_probs[table.words.index(SENTENCE_START)] = log_probs[table.words.index(SENTENCE_END)]
    associations = table.bigram_log_probs - log_probs[table.word_ids]
    contributions = 10 ** (log_probs[table.previous_ids] + table.bigram_log_probs) * np.abs(associations)
    keys = table.previous_ids * word_count + table.word_ids
    retained = np.argsort(-contributions, kind="stable")[:bigram_count]
    retained = retained[np.argsort(keys[retained])]

    def compute_remaining_mass(retained_log_probs: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.maximum(1 - np.bincount(table.previous_ids[retained], 10**retained_log_probs, word_count), 1e-3)

    def quantize(values: NDArray[np.float64]) -> NDArray[np.int8]:
        return np.round(values / QUANTIZATION_STEP).astype(np.int8)

    bigram_mass = compute_remaining_mass(table.bigram_log_probs[retained])
    unigram_mass = compute_remaining_mass(log_probs[table.word_ids[retained]])
    return {
        "unigram_zipfs": quantize(log_probs + _ZIPF_OFFSET),
        "backoffs": quantize(np.log10(bigram_mass / unigram_mass)),
        "associations": quantize(associations[retained]),
        "bigram_key_deltas": np.diff(keys[retained], prepend=0).astype(np.uint32),
    }
