"""Checks that the predictions under `results/` reproduce the reported metrics."""

import json
from pathlib import Path

import pytest

from rehear.data_contracts.config.experiment import get_baseline_file_name
from rehear.data_contracts.readers.corpus import read_corpus
from rehear.data_contracts.readers.dstc2 import read_dstc2
from rehear.models.scoring.extended_metrics import EXTENDED_METRICS, count_triple_metrics
from rehear.models.scoring.metrics import compute_rates, sum_counts
from rehear.models.scoring.score_files import score_files

REPOSITORY_ROOT = Path(__file__).parent.parent
DSTC2_RESULTS, DSTC11_RESULTS = REPOSITORY_ROOT / "results/dstc2", REPOSITORY_ROOT / "results/dstc11"


def load_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


def test_dstc2_predictions_match_reported_metrics(corpus_directory):
    expected = load_metrics(DSTC2_RESULTS)["rows"]["paper-method"]["metrics"] | {"turns": 9890}
    actual = score_files(corpus_directory / "dstc2/dstc2_test.tar.gz", DSTC2_RESULTS / "paper-method.jsonl.gz")
    assert actual == (pytest.approx(expected), [])


def test_dstc11_predictions_match_reported_metrics(corpus_directory):
    metrics = load_metrics(DSTC11_RESULTS)["rows"]["all-corrections"]["scores"]["stand-in test"]["metrics"]
    expected = {metric: metrics[metric] for metric in ("jga", "slot_error_rate")} | {"turns": 2930}
    actual = score_files(corpus_directory / "spoken/test.jsonl.gz", DSTC11_RESULTS / "paper-method.jsonl.gz")
    assert actual == (pytest.approx(expected), [])


@pytest.mark.parametrize(
    ("directory", "name", "reference_file"),
    [
        (DSTC2_RESULTS, "best", "dstc2/dstc2_test.tar.gz"),
        (DSTC11_RESULTS, "best", "spoken/test.jsonl.gz"),
        (DSTC11_RESULTS, "best-written", "dstc11/test-dstc11.gold.lowercased.json.gz"),
    ],
)
def test_recipe_and_baseline_predictions_match_reported_metrics(corpus_directory, directory, name, reference_file):
    test_set = load_metrics(directory)["best"]["tests"][name]
    for file_name, key in ((f"{name}.jsonl.gz", "metrics"), (get_baseline_file_name(name), "paper_method")):
        actual = score_files(corpus_directory / reference_file, directory / file_name)
        assert actual == (pytest.approx(test_set[key] | {"turns": test_set["turns"]}), [])


def test_batch_predictions_match_reported_triple_f1(corpus_directory):
    references = list(read_dstc2(corpus_directory / "dstc2/dstc2_test.tar.gz", batch=True))
    counts = sum_counts(count_triple_metrics(references, list(read_corpus([DSTC2_RESULTS / "best-batch.jsonl.gz"]))))
    expected = load_metrics(DSTC2_RESULTS)["best"]["tests"]["best-batch"]["metrics"]["triple_f1"]
    assert compute_rates(counts, EXTENDED_METRICS)["triple_f1"] == pytest.approx(expected)


def test_readme_contains_reported_metrics():
    readme = (REPOSITORY_ROOT / "README.md").read_text()
    for directory in (DSTC2_RESULTS, DSTC11_RESULTS):
        for test_set in load_metrics(directory)["best"]["tests"].values():
            for metric in test_set["metrics"].keys() & {"wer", "frame_accuracy", "triple_f1", "jga"}:
                baseline_cell = f"{test_set['paper_method'][metric]:.2f} | " if "paper_method" in test_set else ""
                assert f"{baseline_cell}**{test_set['metrics'][metric]:.2f}**" in readme
