"""Tests the corrector's formats and decoding with T5's tokenizer."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rehear.data_contracts.config.corrector import CorrectorConfig
from rehear.data_contracts.dialogues import Hypothesis, Turn
from rehear.models.corrector.confusion_network import format_confusion_network
from rehear.models.corrector.inference import Candidate, correct_turns, select_mbr_candidate
from rehear.models.corrector.prompts import CorrectorPrompts
from rehear.models.modeling.loading import load_pretrained
from rehear.models.training.finetune import EpochDataset
from support.factories import make_train_booking_dialogues
from support.stubs import FakeEngine


@pytest.fixture(scope="module")
def tokenizer():
    return load_pretrained("google-t5/t5-small", add_delimiters=False).tokenizer


def test_nbest_list_is_serialized_as_confusion_network():
    nbest = [
        Hypothesis(*pair)
        for pair in (("How about tie food", -0.7), ("how about a thai food", -0.8), ("about tie food", -9))
    ]
    assert format_confusion_network([nbest]) == "how ( + & about tie ( * a thai & food"
    assert format_confusion_network([[Hypothesis(""), Hypothesis("yes")]]) == "[ * yes &"


@given(
    st.lists(st.lists(st.sampled_from("abcd"), max_size=5).map(" ".join), min_size=1, max_size=5), st.floats(-1e6, 1e6)
)
def test_confusion_network_contains_one_best_and_every_word(texts, scale):
    network = format_confusion_network([[Hypothesis(text, scale * rank) for rank, text in enumerate(texts)]])
    assert re.sub(r"[(\[][^&]*&", "", network).split() == texts[0].split()
    assert set(" ".join(texts).split()) <= set(network.split())


def test_mbr_prefers_agreeing_candidates_to_top_beam():
    candidates = [
        Candidate("cheap food", "inform(price=cheap)", -1.0),
        Candidate("thai food please", "inform(food=thai,task=find)", -1.2),
        Candidate("thai food", "inform(task=find,food=thai)", -1.3),
    ]
    assert select_mbr_candidate(candidates) == Candidate("thai food", "inform(food=thai,task=find)", -1.3)
    assert (
        select_mbr_candidate([candidates[0], *(candidate._replace(log_prob=-9) for candidate in candidates[1:])])
        == candidates[0]
    )


@pytest.mark.parametrize(
    ("asr", "expected_prompt"),
    [
        ({"b": ["Two."], "a": ["to", "too"], "c": ["tu"]}, "to | two"),
        ({"a": ["To!"], "b": ["to"]}, "to |"),
        ({"a": [""], "b": ["two"]}, "two"),
        ({"b": ["two"], "a": []}, "two"),
        ({"new": ["to", "too", "tu"]}, "to | too"),
    ],
)
def test_corrector_prompt_uses_available_recognisers(tokenizer, asr, expected_prompt):
    turn = Turn("", {name: tuple(map(Hypothesis, texts)) for name, texts in asr.items()})
    engine = FakeEngine(tokenizer, lambda _: "2")
    assert correct_turns(CorrectorPrompts(tokenizer, CorrectorConfig(("a", "b"))), engine, [[turn]])[0][0].user == "2"
    assert engine.prompts == [expected_prompt]


@pytest.mark.parametrize(("hypothesis", "output"), [("", "words"), ("a loop", "loop " * 99), ("long " * 300, "short")])
def test_corrector_retains_one_best_on_empty_repetitive_or_long_turn(tokenizer, hypothesis, output):
    turn = Turn("", {"a": (Hypothesis(hypothesis),)})
    [(corrected, *_)] = correct_turns(
        CorrectorPrompts(tokenizer, CorrectorConfig()), FakeEngine(tokenizer, lambda _: output), [[turn]]
    )
    assert corrected.user == hypothesis.strip()


def test_hypothesis_dropout_is_resampled_each_epoch(tokenizer):
    prompts = CorrectorPrompts(tokenizer, CorrectorConfig(single_source=0.5))
    dataset = EpochDataset(lambda rng: prompts.generate_examples(make_train_booking_dialogues(20), rng), 2.5, 0)
    epochs = [sorted(tokenizer.decode(dataset[i].prompt) for i in range(start, start + 60)) for start in (0, 60)]
    assert len(dataset) == 150
    assert epochs[0] != epochs[1]
    assert 15 < sum("|" in text for text in epochs[0]) < 45
    assert (
        dataset[7]
        == EpochDataset(lambda rng: prompts.generate_examples(make_train_booking_dialogues(20), rng), 1, 0)[7]
    )


def test_long_turn_has_acts_of_all_segments(tokenizer):
    turn = Turn("", {"a": (Hypothesis("hello " + "well " * 300 + "goodbye"),)})
    engine = FakeEngine(tokenizer, lambda prompt: "a | bye" if "goodbye" in prompt else "a | hello")
    [(corrected, *_)] = correct_turns(CorrectorPrompts(tokenizer, CorrectorConfig(acts=True)), engine, [[turn]])
    assert (corrected.user, corrected.acts) == (turn.one_best, "hello()|bye()")


def test_oversized_confusion_network_retains_end_of_turn(tokenizer):
    nbest = [Hypothesis(f"{word} and " * 60 + "goodbye") for word in ("one", "two", "three", "four", "five")]
    prompt = CorrectorPrompts(tokenizer, CorrectorConfig(merged=True)).build_prompt([Turn()], [nbest])
    assert tokenizer.decode(prompt) == nbest[0].text
