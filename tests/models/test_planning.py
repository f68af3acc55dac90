"""Tests the training plan that a corpus profile and a token budget produce."""

from dataclasses import replace

import pytest

from rehear.models.preprocessing.profiling import compute_corpus_profile
from rehear.models.training.planning import estimate_token_budget, plan_timed_training, plan_training
from support.factories import make_restaurant_dialogues, make_train_booking_dialogues


@pytest.mark.parametrize("is_text_only", [False, True])
def test_planned_turn_count_increases_with_time_and_throughput(is_text_only):
    dialogues = make_train_booking_dialogues(2000)
    if is_text_only:
        dialogues = [d.with_turns(replace(turn, asr={}) for turn in d.turns) for d in dialogues]
    profile = compute_corpus_profile(dialogues, [], {}, [])

    def count_planned_turns(minutes, precision, model_config):
        _, schedule = plan_training(profile, estimate_token_budget(minutes, precision, model_config)).tracker
        return schedule.total_turn_count

    large_config = {"d_model": 768, "num_layers": 12, "is_encoder_decoder": True}
    assert (
        count_planned_turns(5, "float32", large_config)
        < count_planned_turns(5, "float32", {})
        < count_planned_turns(5, "bfloat16", {})
        < count_planned_turns(20, "bfloat16", {})
    )


def test_plan_uses_confusion_network_and_mbr_for_nbest_input():
    plan = plan_training(compute_corpus_profile(make_restaurant_dialogues(60), [], {}, []), 100_000)
    assert (plan.corrector[0].merged, plan.pipeline_config.search.consensus, plan.copy_count) == (True, True, 0)


def test_plan_uses_concatenation_and_greedy_search_for_one_best_input():
    plan = plan_training(compute_corpus_profile(make_train_booking_dialogues(60), [], {}, []), 100_000)
    assert (plan.corrector[0].merged, plan.pipeline_config.search.method) == (False, "greedy")
    assert plan.tracker[1].synthetic_turn_count


@pytest.mark.parametrize(("token_budget", "prune", "is_distilled"), [(1.2e6, True, 0), (3e6, True, 1), (3e6, False, 0)])
def test_distillation_takes_its_time_from_long_run(token_budget, prune, is_distilled):
    dialogues = [d.with_turns(replace(t, state=None) for t in d.turns) for d in make_restaurant_dialogues(100)]
    profile = replace(compute_corpus_profile(dialogues, [], {}, []), asr_act_turn_count=10**6)
    _, schedule = plan_timed_training(profile, int(token_budget), prune=prune).corrector
    _, unpruned_schedule = plan_training(profile, int(token_budget)).corrector
    assert schedule.training.distillation == is_distilled
    assert (schedule.total_turn_count < unpruned_schedule.total_turn_count) == is_distilled
