import random

import jiwer
import pytest

from rehear.data_contracts.dialogues import Dialogue, Hypothesis, Turn
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.readers.corpus import read_corpus, select_dialogues
from rehear.models.multitask.nbest_pairs import generate_nbest_pairs
from rehear.models.scoring.baselines import build_baseline_predictions
from rehear.models.scoring.counts import count_errors
from rehear.models.scoring.error_analysis import CARRIED_OVER_CATEGORY, categorize_errors
from rehear.models.scoring.extended_metrics import (
    EXTENDED_METRICS,
    count_slot_errors,
    count_state_metrics,
    count_transcript_metrics,
    count_triple_metrics,
)
from rehear.models.scoring.metrics import (
    compute_metrics,
    compute_rates,
    score_recogniser,
    sum_counts,
)
from rehear.models.scoring.summary import summarize_counts
from support.factories import make_dialogue, make_turn


def test_wer_matches_jiwer_pooled_over_corpus():
    rng = random.Random(0)
    transcripts, hypotheses = ([" ".join(rng.choices("abc", k=rng.randrange(5))) for _ in range(200)] for _ in "12")
    references = [
        make_dialogue(make_turn(hypothesis, user=transcript), id=str(i))
        for i, (transcript, hypothesis) in enumerate(zip(transcripts, hypotheses, strict=True))
    ]
    assert score_recogniser(references)["wer"] == pytest.approx(100 * jiwer.wer(transcripts, hypotheses))


@pytest.mark.parametrize(
    ("hypothesis", "expected_wer"),
    [("I’m at the  Cafe\u0301, at 5:30.", 0), ("im at the cafe at 5:30", 200 / 6), ("", 100)],
)
def test_wer_ignores_case_and_punctuation_but_not_apostrophes_or_accents(hypothesis, expected_wer):
    scores = score_recogniser([make_dialogue(make_turn(hypothesis, user="i'm at the café at 5:30"))])
    assert scores["wer"] == pytest.approx(expected_wer)


def test_oracle_wer_counts_insertions_on_empty_reference():
    references = [
        make_dialogue(make_turn("a x", "a b", user="a b"), make_turn("uh", "uh uh", user=""), make_turn("not scored"))
    ]
    assert score_recogniser(references) == {"wer": 100, "ser": 100, "oracle_wer": 50}


def test_act_metrics_ignore_act_and_slot_order():
    reference_acts = ["inform(a=1,b=2)|ack()", "inform(a=1)", "request(a,b)", "inform(a=1)", "bye()"]
    predicted_acts = ['ack()|inform(b="2",a=1)', "deny(a=1)", "request(a)", "inform(a!=1)", "bye(("]
    scores = compute_metrics(
        [make_dialogue(*(Turn(acts=a) for a in reference_acts))],
        [make_dialogue(*(Turn(acts=a) for a in predicted_acts))],
    )
    assert scores == pytest.approx({"act_accuracy": 60, "frame_accuracy": 20, "slot_f1": 100 * 2 * 4 / (6 + 5)})


def test_state_metrics_require_exact_match():
    reference = make_dialogue(Turn(state={}), Turn(state={"a": "1", "b": "dontcare"}), Turn(state={"a": "1", "b": "2"}))
    prediction = make_dialogue(Turn(state={}), Turn(state={"a": "1"}), Turn(state={"a": "11", "b": "2", "c": "3"}))
    assert compute_metrics([reference], [prediction]) == pytest.approx({"jga": 100 / 3, "slot_error_rate": 75})


def test_missing_predictions_count_as_errors():
    speech, silence = Turn(user="a b", acts="bye()", state={}), Turn(user="", acts="", state={})
    scores = compute_metrics(
        [make_dialogue(speech, silence), make_dialogue(speech, speech, id="d2")], [make_dialogue(speech)]
    )
    assert scores == pytest.approx({"wer": 400 / 6, "ser": 75, "act_accuracy": 25, "frame_accuracy": 25, "jga": 25})


def test_scoring_rejects_predictions_without_matching_reference():
    with pytest.raises(RehearError, match="share no dialogue id"):
        compute_metrics([make_dialogue(Turn(user="a"))], [make_dialogue(Turn(user="a"), id="other")])
    with pytest.raises(RehearError, match="d1 has more predictions than references"):
        compute_metrics(
            [make_dialogue(Turn(user="a"))], [make_dialogue(Turn(user="a")), make_dialogue(Turn(user="b"), id="d1#2")]
        )
    with pytest.raises(RehearError, match="d1: 2 predictions for 1 turns"):
        compute_metrics([make_dialogue(Turn(user="a"))], [make_dialogue(Turn(user="a"), Turn(user="b"))])


def test_count_errors_reports_improved_and_degraded_turns():
    references = [make_dialogue(*(make_turn(hypothesis, user="a b") for hypothesis in ("x y", "a b", "a x", "x y")))]
    counts = sum_counts(
        count_errors(references, [make_dialogue(*(Turn(user=text) for text in ("a y", "a", "y b", "a b")))])
    )
    assert (counts["helped"], counts["harmed"]) == (2, 1)


def test_bootstrap_resamples_dialogues_not_turns():
    # 400 dialogues, each with accuracy 0 or 1: the interval is 50 ± 1.96 × 2.5 for any turn count.
    intervals = summarize_counts([{"frames": 10, "frames_right": 10 * (n % 2)} for n in range(400)]).intervals
    assert intervals["frame_accuracy"] == pytest.approx((45.1, 54.9), abs=0.6)
    assert "wer" not in intervals


def test_dstc2_baselines_match_expected_metrics(corpus_directory):
    corpus = list(read_corpus([corpus_directory / "dstc2"]))
    train, test = select_dialogues(corpus, "dstc2", "train"), select_dialogues(corpus, "dstc2", "test")
    assert sum(len(dialogue.turns) for dialogue in test) == 9890
    assert score_recogniser(test) == pytest.approx({"wer": 32.20, "ser": 57.74, "oracle_wer": 21.83}, abs=0.005)
    assert compute_metrics(test, build_baseline_predictions(test, "no-apostrophes")) == pytest.approx(
        {"wer": 28.47, "ser": 48.83}, abs=0.005
    )
    assert sum(1 for _ in generate_nbest_pairs(train)) == 114_690


def test_triple_f1_counts_each_slot_and_each_slotless_act():
    references = [Dialogue("a", (Turn(acts="inform(food=thai)|request(addr,phone)|bye()"), Turn(acts="")))]
    predictions = [Dialogue("a", (Turn(acts="confirm(food=thai)|request(phone)|bye()"), Turn(acts="")))]
    scores = compute_rates(sum_counts(count_triple_metrics(references, predictions)), EXTENDED_METRICS)
    assert scores["triple_f1"] == pytest.approx(100 * 4 / 7)


def test_error_categories_count_each_incorrect_turn_once():
    def make_state_turn(user, hypothesis, **state):
        return Turn("", {"a": (Hypothesis(hypothesis),)}, user, state=state)

    references = (
        make_state_turn("to ely", "to eli", to="ely"),
        make_state_turn("ok", "ok", to="ely"),
        make_state_turn("bye", "bye", to="ely", at="inn"),
    )
    predictions = [Turn(user=user, state={"to": "eli"}) for user in ("to eli", "okay", "bye")]
    assert categorize_errors([Dialogue("a", references)], [Dialogue("a", tuple(predictions))], {"to", "at"}, ()) == {
        "transcript": {"a word was in no hypothesis": 1, "a hypothesis was right": 1},
        "state": {"a misheard name": 1, CARRIED_OVER_CATEGORY: 1, "label noise: nobody said it so": 1},
        "state, by where each error began": {"a misheard name": 2.5, "label noise: nobody said it so": 0.5},
    }


def test_rouge_matches_published_example():
    # Lin (2004), section 3.1: ROUGE-L is 0.75 and ROUGE-2 is 1/3 for this pair.
    [counts] = count_transcript_metrics(
        [make_dialogue(Turn(user="police killed the gunman"))], [make_dialogue(Turn(user="police kill the gunman"))]
    )
    assert (counts["rougeL"], counts["rouge2"]) == pytest.approx((0.75, 1 / 3))


def test_state_metrics_count_slots_and_groups():
    references = [make_dialogue(Turn(state={"to": "a", "at": "b"}))]
    predictions = [make_dialogue(Turn(state={"to": "x", "at": "b", "day": "c"}))]
    [counts] = count_state_metrics(references, predictions, ["to", "at", "day", "from"], {"to": "name", "at": "time"})
    keys = ("cells_right", "cells", "name_right", "name_values", "time_right")
    assert [counts[key] for key in keys] == [2, 4, 0, 1, 1]
    *_, last_item = count_slot_errors(references, predictions).items()
    assert last_item == ("at", {"values": 1, "wrong": 0, "missing": 0, "extra": 0})


def test_paired_interval_has_zero_width_for_constant_difference():
    baseline = [{"states": 10, "states_right": n % 9} for n in range(30)]
    improved = [{"states": 10, "states_right": n % 9 + 1} for n in range(30)]
    summary = summarize_counts(improved, baseline=summarize_counts(baseline))
    assert summary.paired_differences["jga"] == pytest.approx(10)
    assert summary.paired_intervals["jga"] == pytest.approx((10, 10))


def test_summary_pools_seeds_and_reports_their_deviation():
    seeds = [[{"states": 10, "states_right": correct_count}] for correct_count in (4, 5, 6)]
    summary = summarize_counts(*seeds)
    assert (summary.metrics, summary.seed_deviation) == ({"jga": 50}, {"jga": 10})
    assert summarize_counts(seeds[0]).seed_deviation == {}
