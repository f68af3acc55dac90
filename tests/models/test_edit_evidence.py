"""Tests which of the corrector's edits a pipeline applies, with stub models."""

from dataclasses import replace

import pytest

from rehear.data_contracts.dialogues import Dialogue, Hypothesis, Turn
from rehear.models.corrector.inference import Candidate, Correction
from rehear.models.evaluation.edit_fitting import EditSample, collect_edit_samples, fit_edit_weights
from rehear.models.pipeline.edit_evidence import DEFAULT_EDIT_WEIGHTS, EditFeatures
from rehear.models.pipeline.turn_processor import TurnProcessor
from rehear.models.text.normalization import normalize_text
from support.stubs import make_stub_pipeline

DOMAIN_WORDS = "i need a train to the station how much is fare ticket please book".split()  # noqa: SIM905


def correct(hypotheses, correction, **options):
    """Return the transcript of a pipeline in which only the guards reject an edit."""
    return make_stub_pipeline(correction, times_in_text=False, **options).start().hear(hypotheses).transcript


def make_scored_pipeline(correction, compute_log_prob, **options):
    """Return a pipeline with the default edit weights."""
    pipeline = make_stub_pipeline(correction, correction_threshold=0.5, ordinary_words=DOMAIN_WORDS, **options)
    models = replace(pipeline.processor.models, transcript_scorer=lambda _, texts: list(map(compute_log_prob, texts)))
    pipeline.processor = TurnProcessor(pipeline.processor.config, models)
    return pipeline


@pytest.mark.parametrize(
    ("hypothesis", "correction"),
    [
        ("at 20:00", "at 2:00 pm"),
        ("at 6:30 am", "at 6:30 pm"),
        ("at 6:30", "at 6:30 pm"),
        ("at five thirty in the morning", "at 5:30 pm"),
        ("fifteen seats", "50 seats"),
        ("10 seats", "1 seats"),
        ("2 5 seats", "25 seats"),
        ("six two", "6:2"),
        ("add 1.5 litres", "add 1 5 litres"),
        ("two hundred seats", "two seats"),
        ("some seats", "6 seats"),
        ("on tuesday", "on thursday"),
        ("code ab1234", "code ab 12:34 pm"),
        ("do not book it", "do book it"),
        ("i can't go", "i can go"),
        ("i do want it", "i dont want it"),
        ("no thanks", "oh thanks"),
        ("book it because my sister moved house", "book it"),
        ("book it", "book it book it with a caravan"),
        ("to penzance", "to pellaness"),
    ],
)
def test_change_of_meaning_requires_supporting_hypothesis(hypothesis, correction):
    assert correct(hypothesis, correction) == hypothesis
    assert correct([hypothesis, hypothesis, ""], correction) == hypothesis
    assert normalize_text(correct([hypothesis, correction], correction)) == correction


@pytest.mark.parametrize(
    ("hypothesis", "correction"),
    [
        ("twenty two seats", "22 seats"),
        ("need for seats", "need 4 seats"),
        ("at 945 at end", "at 9:45 am"),
        ("at nine oh five pm", "at 9:05 pm"),
        ("at 12:47 am", "at 0:47 am"),
        ("i don't care", "i dont care"),
        ("on fry day", "on friday"),
    ],
)
def test_respelling_of_value_needs_no_support(hypothesis, correction):
    assert correct(hypothesis, correction) == correction


def test_each_edit_is_accepted_by_its_own_log_odds():
    pipeline = make_scored_pipeline("book a train ticket please", lambda t: -9 if "tray" in t else -0.7, log_prob=-0.7)
    result = pipeline.start().hear("book a tray ticket now please")
    assert result.transcript == "book a train ticket now please"
    assert [(repair.heard, repair.score > 0.5) for repair in result.repairs] == [("tray", True)]


@pytest.mark.parametrize(
    ("hypothesis", "correction", "is_applied"),
    [
        ("how much is the fair", "how much is the fare", True),
        ("i want to speak to a manager", "i need to book to a station", False),
    ],
)
def test_default_weights_reject_rewording_of_unfamiliar_sentence(hypothesis, correction, is_applied):
    pipeline = make_scored_pipeline(correction, lambda text: -1.0 if text == correction else -4.0)
    assert pipeline.start().hear(hypothesis).transcript == (correction if is_applied else hypothesis)


def test_fitted_weights_follow_dev_labels():
    pipeline = make_stub_pipeline("a train", -0.5)
    for reference in ("a train", "a tray"):
        dev = [Dialogue("", (Turn("", {"": (Hypothesis("a tray"),)}, reference),) * 30)]
        weights = fit_edit_weights(collect_edit_samples(pipeline, dev))
        assert correct("a tray", "a train", log_prob=-0.5, correction_threshold=0.5, edit_weights=weights) == reference


def hear_with_correction(correction, scorer):
    pipeline = make_stub_pipeline(correction_threshold=0.5, ordinary_words=DOMAIN_WORDS)
    models = replace(pipeline.processor.models, corrector=lambda *_: [correction], transcript_scorer=scorer)
    pipeline.processor = TurnProcessor(pipeline.processor.config, models)
    return pipeline.start().hear("book a tray ticket please").transcript


@pytest.mark.parametrize(("log_prob", "expected_call_count"), [(-0.01, 0), (-3.0, 1)])
def test_scorer_runs_only_if_lower_bound_is_below_threshold(log_prob, expected_call_count):
    calls = []

    def score_transcripts(_, texts):
        calls.append(texts)
        return [log_prob if "train" in text else -12.0 for text in texts]

    correction = Correction(Turn(user="book a train ticket please"), log_prob)
    assert hear_with_correction(correction, score_transcripts) == "book a train ticket please"
    assert len(calls) == expected_call_count


@pytest.mark.parametrize(("runner_up", "expected_word"), [("tray", "tray"), ("trains", "train")])
def test_beam_scores_edits_without_scorer(runner_up, expected_word):
    beam = [
        Candidate("book a train ticket please", "book()", -1.0),
        Candidate(f"book a {runner_up} ticket please", "book()", -1.1),
        Candidate(f"book a {runner_up} ticket please", "inform()", -1.2),
        Candidate("book a train", "book()", -8.0),
    ]
    correction = Correction(Turn(user=beam[0].transcript), -1.0, beam)
    assert hear_with_correction(correction, pytest.fail) == f"book a {expected_word} ticket please"


def test_small_edit_within_rewording_requires_supporting_hypothesis():
    hypothesis = "yes my parcel is late and the courier never answers the telephone"
    assert correct(hypothesis, hypothesis.replace("late", "lame")) == hypothesis.replace("late", "lame")
    assert correct(hypothesis, "yes my parcel is lame and which station would you like to travel from") == hypothesis


def test_risk_feature_never_gets_positive_weight():
    zeros = EditFeatures(*[0] * len(DEFAULT_EDIT_WEIGHTS))._replace(bias=1)
    samples = [EditSample(zeros._replace(output_uncertainty=2, max_support=1), 1), EditSample(zeros, -1)] * 50
    weights = fit_edit_weights(samples)
    assert weights["output_uncertainty"] == 0
    assert weights["max_support"] > DEFAULT_EDIT_WEIGHTS.max_support


@pytest.mark.parametrize(
    ("hypotheses", "is_applied"),
    [
        (["how much is the fair", "how much is a fair"], True),
        (["how much is the fair"], False),
        (["grandmother adores the village fair", "grandmother adores a village fair"], False),
    ],
)
def test_familiar_threshold_requires_familiar_turn_with_several_hypotheses(hypotheses, is_applied):
    correction = hypotheses[0].replace("fair", "fare")
    options = {"correction_threshold": 1, "familiar_correction": 0, "ordinary_words": [*DOMAIN_WORDS, "fair"]}
    assert correct(hypotheses, correction, **options) == (correction if is_applied else hypotheses[0])
