"""The verdict and the harm lists of the training report."""

from pathlib import Path

import pytest
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rehear.data_contracts.dialogues import Dialogue, Hypothesis, Turn
from rehear.models import Pipeline
from rehear.models.augmentation.clean_turns import list_unfamiliar_sentences
from rehear.models.evaluation.harm import find_unfamiliar_changes, measure_harm
from rehear.models.evaluation.verdict import compute_verdict
from rehear.models.preprocessing.splits import split_dialogues
from rehear.models.scoring.summary import summarize_counts
from rehear.models.text.normalization import split_words
from rehear.tasks.report.examples import diff_correction
from rehear.tasks.report.model_verdict import format_verdict
from rehear.tasks.report.rendering import get_report_templates
from support.stubs import make_stub_pipeline


def compare_counts(error_differences, correct_state_difference=0):
    old_counts = [
        {"words": 100, "word_errors": 10 + index % 40, "states": 4, "states_right": 2}
        for index in range(len(error_differences))
    ]
    new_counts = [
        counts | {"word_errors": counts["word_errors"] + difference, "states_right": 2 + correct_state_difference}
        for counts, difference in zip(old_counts, error_differences, strict=True)
    ]
    baseline = summarize_counts(old_counts)
    return compute_verdict(baseline, summarize_counts(new_counts, baseline=baseline))


def make_turn(one_best, reference):
    return Turn("", {"": (Hypothesis(one_best),)}, reference)


@pytest.mark.parametrize(
    ("error_differences", "outcome", "expected_text"),
    [
        ([-1] * 40, "helps", "The model helps: WER goes from 29.50 to 28.50 on 40 held-out dialogues"),
        ([1] * 40, "harms", "The model harms: WER goes from 29.50 to 30.50"),
        ([-3, 3] * 20, "inconclusive", "too little data to tell whether the model helps or harms: WER goes"),
        ([-5] * 8, "inconclusive", "a verdict needs 30 held-out dialogues, not 8"),
        ([-9] * 6 + [0] * 94, "inconclusive", "it changes WER in 6 of 100 held-out dialogues"),
    ],
)
def test_verdict_requires_paired_interval_over_enough_dialogues(error_differences, outcome, expected_text):
    verdict = compare_counts(error_differences)
    assert verdict["outcome"] == outcome
    assert expected_text in format_verdict(verdict)


def test_verdict_reports_state_harm_despite_wer_gain():
    assert format_verdict(compare_counts([-1] * 40, -1)).startswith("The model harms: joint goal accuracy")


@pytest.mark.parametrize(("dialogue_count", "turn_count", "expected_count"), [(400, 20, 50), (100, 2, 30), (40, 2, 6)])
def test_test_split_takes_enough_dialogues_for_verdict(dialogue_count, turn_count, expected_count):
    dialogues = [Dialogue(str(index), (make_turn("yes", "yes"),) * turn_count) for index in range(dialogue_count)]
    splits = split_dialogues(dialogues, {"dev": 200, "test": 300})
    assert len(splits["test"]) == expected_count
    assert sorted(d.id for split in splits.values() for d in split) == sorted(d.id for d in dialogues)


def test_report_lists_degraded_turns_and_false_insertions_with_escaped_diffs():
    turns = (make_turn("the prize", "the prize"), make_turn("to rose pine", "to rosepine"), make_turn("a b", "a c"))
    predictions = [Dialogue("<b>", tuple(Turn(user=text) for text in ("the Price", "to Rosepine", "a d")))]
    harm = measure_harm(make_stub_pipeline(), [Dialogue("<b>", turns)], predictions, {"price", "rosepine"})
    assert [example["location"] for example in harm["degraded_turns"]["examples"]] == ["<b>, turn 0"]
    assert [example["name"] for example in harm["false_insertions"]["examples"]] == ["price"]

    loader = FileSystemLoader(Path(get_report_templates().location))
    template = Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template("model_harm.html")
    page = template.module.render_harm(harm, True, diff_correction)
    assert page.count("<del>prize</del> <ins>price</ins>") == 2
    assert "&lt;b&gt;, turn 0" in page


def test_unfamiliar_changes_count_word_edits_but_not_time_formats():
    assert find_unfamiliar_changes(make_stub_pipeline(times_like=["15:08"]))["count"] == 0
    words = sorted({word for text in list_unfamiliar_sentences("test") for word in split_words(text) if len(word) > 7})
    # An alias is always applied, so the edits do not depend on the scorer's weights.
    changes = find_unfamiliar_changes(Pipeline.from_names([{"name": "Rosepine", "aliases": words[:20]}]))
    assert 0 < changes["count"] < changes["total"] == len(list_unfamiliar_sentences("test"))
    assert all(example["one_best"] != example["prediction"] for example in changes["examples"])
