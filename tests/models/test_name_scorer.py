"""The parts of the name scorer, their fitting, and the benchmark's metrics."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein
from wordfreq import top_n_list, zipf_frequency

from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.readers.name_benchmarks import read_sentence_rows
from rehear.models.evaluation.name_metrics import SENTENCE_METRICS, NameErrorCounter
from rehear.models.evaluation.name_scorer.examples import ExampleSet
from rehear.models.evaluation.name_scorer.lexicon_fitting import fit_lexicon
from rehear.models.evaluation.name_scorer.scorer_fitting import fit_classifier
from rehear.models.evaluation.name_scorer.sphinx_files import BigramTable, read_bigrams
from rehear.models.repair.name_scorer import compute_probabilities
from rehear.models.repair.phoneme_confusions import SYMBOL_COUNT, PhonemeConfusions
from rehear.models.repair.phrases import pronounce_word
from rehear.models.scoring.metrics import compute_rates, sum_counts
from rehear.models.text.lexicon import Lexicon, load_lexicon
from rehear.models.text.weight_files import load_arrays, save_arrays
from rehear.models.text.word_frequency import get_zipf_frequency

SPHINX_MODEL_PATH = Path("/usr/share/pocketsphinx/model/en-us/en-us.lm.bin")


@pytest.mark.parametrize("words", [("colonel", "kernel"), ("phlorp", "florp"), ("tv", "teevee")])
def test_homophones_have_equal_phonemes(words):
    first, second = map(pronounce_word, words)
    assert first == second != pronounce_word("table")


def test_zipf_frequency_equals_wordfreq():
    words = [*top_n_list("en", 300_000)[::150], "Price", "xqzzv", ""]
    assert list(map(get_zipf_frequency, words)) == [zipf_frequency(word, "en") for word in words]


def test_association_separates_collocations_from_unrelated_words():
    lexicon = load_lexicon()
    assert lexicon.get_association("new", "york") > 2 > 0 > lexicon.get_association("new", "of")


def test_fitted_lexicon_reproduces_pronunciations_and_retained_bigram():
    pronunciations = {"cat": "K@T", "fox": "FaKS", "knot": "NaT"}
    table = BigramTable(
        ["<s>", "</s>", *pronunciations], np.log10([0.2] * 5), np.array([2, 3]), np.array([3, 4]), np.log10([0.8, 0.21])
    )
    lexicon = Lexicon(fit_lexicon(pronunciations, table, seed=0, bigram_count=1, epoch_count=10))
    assert {word: lexicon.get_phonemes(word) for word in pronunciations} == pronunciations
    associations = [lexicon.get_association(*pair) for pair in (("cat", "fox"), ("cat", "knot"), ("fox", "knot"))]
    assert associations == pytest.approx([np.log10(0.8 / 0.2), np.log10(0.2 / 0.8), 0], abs=0.1)


@pytest.mark.skipif(not SPHINX_MODEL_PATH.exists(), reason="the Debian package pocketsphinx-en-us is not installed")
def test_sphinx_bigrams_are_probability_distributions():
    table = read_bigrams(SPHINX_MODEL_PATH)
    assert (10**table.unigram_log_probs).sum() == pytest.approx(1, abs=0.01)
    follows_new = table.previous_ids == table.words.index("new")
    assert table.words[table.word_ids[follows_new][table.bigram_log_probs[follows_new].argmax()]] == "york"


@given(st.text("aK@T", max_size=8), st.text("aK@T", max_size=8))
def test_confusion_distance_with_unit_costs_equals_levenshtein(spoken, recognized):
    confusions = PhonemeConfusions(1 - np.eye(SYMBOL_COUNT, dtype=np.float32))
    assert confusions.compute_distance(spoken, recognized) == Levenshtein.distance(spoken, recognized)


def test_classifier_is_calibrated_for_the_weighted_prior():
    rng = np.random.default_rng(0)
    features = rng.choice(np.float32([10, 30]), (4000, 1, 1))
    labels = (rng.random(4000) < np.where(features.ravel() > 20, 0.8, 0.2)).astype(np.int64)
    examples = ExampleSet(features, labels, np.ones(4000, np.float32), np.where(labels, "listed", "look_alike"))
    classifier = fit_classifier(examples, {"look_alike": 4}, (8,), epoch_count=40, seed=0, weight_decay=0)
    assert compute_probabilities(classifier, np.float32([[10], [30]])) == pytest.approx([1 / 17, 1 / 2], abs=0.04)


def test_weights_file_rejects_other_versions_and_corrupt_content(tmp_path):
    save_arrays(path := tmp_path / "weights.npz", {"bias": np.arange(3)})
    assert load_arrays(path)["bias"].tolist() == [0, 1, 2]
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(RehearError, match="missing or corrupt"):
        load_arrays(path)
    np.savez(path, format_version=2)
    with pytest.raises(RehearError, match="unsupported format version 2, expected 1"):
        load_arrays(path)


def test_errors_are_attributed_to_listed_and_unlisted_words():
    counts = NameErrorCounter(["Rose Pine", "Ely"]).count_errors("Um, to Rose Pine today", "two rose pine today Ely")
    assert compute_rates(counts, SENTENCE_METRICS) == {
        "wer": 50,
        "b_wer": 50,
        "u_wer": 50,
        "recall": 100,
        "precision": 50,
    }


@pytest.mark.slow
def test_baseline_error_rates_equal_those_of_le_et_al(corpus_directory):
    rows = read_sentence_rows(corpus_directory / "real/librispeech-test.jsonl.gz")
    totals = sum_counts(NameErrorCounter(row.names).count_errors(row.reference, row.hypotheses[0]) for row in rows)
    rates = compute_rates(totals, SENTENCE_METRICS)
    assert (rates["b_wer"], rates["wer"]) == pytest.approx((14.1, 3.65), abs=0.06)
