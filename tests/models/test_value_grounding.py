"""Tests which predicted slot values and acts a pipeline accepts, with stub models."""

import pytest

from rehear.data_contracts.dialogues import Turn
from rehear.models.corrector.inference import Correction
from rehear.models.pipeline.loading import PipelineModels
from rehear.models.pipeline.turn_processor import TurnProcessor
from rehear.models.pipeline.value_mentions import requires_default_threshold
from rehear.models.preprocessing.profiling import collect_implied_values, infer_closed_sets
from support.factories import make_dialogue
from support.stubs import make_stub_pipeline

CONFIG = {
    "listed_names": ["Skelby", "Ormaby"],
    "name_slots": {"to": ["town"]},
    "time_slots": ["time"],
    "slot_values": {"day": ["friday", "monday"], "seats": ["1", "2", "4"], "vehicle": ["car", "van"]},
    "implied_values": {"seats": ["1", "2"]},
    "ordinary_words": "i need a ferry to at on please seats just me yes no friday monday car van do go".split(),  # noqa: SIM905
}


def track(text, predicted_state, system="", previous_state=None):
    return make_stub_pipeline(state=predicted_state, **CONFIG).start(previous_state).hear(text, system)


def label(text, acts):
    pipeline = make_stub_pipeline(**CONFIG)
    models = PipelineModels(
        lambda dialogues, _: [Correction(Turn(acts=acts), 0.0) for _ in dialogues], predicts_acts=True
    )
    pipeline.processor = TurnProcessor(pipeline.processor.config, models)
    return pipeline.start().hear(text).acts


@pytest.mark.parametrize(
    ("text", "system", "state"),
    [
        ("To Skelby.", "", {"to": "Skelby"}),
        ("To Fishguard.", "", {"to": "Fishguard"}),
        ("Yes, please.", "To Ormaby at 4:10 pm?", {"to": "Ormaby", "time": "4:10 pm"}),
        ("Four seats.", "", {"seats": "4"}),
        ("A 4-seat car.", "", {"seats": "4"}),
        ("Just me.", "", {"seats": "1"}),
        ("No, Friday.", "", {"day": "friday"}),
        ("no friday", "", {"day": "friday"}),
        ("Not Monday, Friday.", "", {"day": "friday"}),
        ("i can't do monday but friday is fine", "", {"day": "friday"}),
        ("I don't mind Friday.", "", {"day": "friday"}),
        ("I can't go before 4:10 pm.", "", {"time": "4:10 pm"}),
        ("My address is sam@example.org.", "", {"email": "sam@example.org"}),
    ],
)
def test_value_with_source_is_accepted(text, system, state):
    assert track(text, state, system).state == state


@pytest.mark.parametrize(
    ("text", "state"),
    [
        ("[BLANK_AUDIO]", {"to": "Skelby"}),
        ("Hmm, um...", {"to": "hmm"}),
        ("(coughs)", {"seats": "2"}),
        ("pat4@example.com", {"seats": "4"}),
        ("To sam.lee@example.org.", {"to": "sam.lee@example.org"}),
        ("Can I talk to a supervisor?", {"to": "supervisor"}),
        ("I need a ferry.", {"to": "Skelby"}),
        ("I need a ferry.", {"time": "4:10 pm"}),
        ("I need a ferry.", {"vehicle": "tractor"}),
        ("I need a ferry.", {"vehicle": "ferry"}),
        ("I need a ferry.", {"day": "monday"}),
        ("I need 12 seats.", {"seats": "2"}),
        ("I can't do Friday.", {"day": "friday"}),
        ("Friday doesn't work.", {"day": "friday"}),
        ("Anything but Friday.", {"day": "friday"}),
        ("we have no car", {"vehicle": "car"}),
        ("I don't want to go to Skelby.", {"to": "Skelby"}),
        ("Not at 4:10 pm.", {"time": "4:10 pm"}),
    ],
)
def test_value_without_source_leaves_state_unchanged(text, state):
    assert track(text, state).state == {}


@pytest.mark.parametrize(
    ("text", "predicted_state", "expected_state"),
    [
        ("A ferry to Fishguard.", {"to": "Ormaby"}, {"to": "Fishguard"}),
        ("A ferry to Fishguard dock.", {"to": "Fishgard dock"}, {"to": "Fishguard dock"}),
        ("At 20:00.", {"time": "2:00 pm"}, {"time": "8:00 pm"}),
    ],
)
def test_substituted_value_is_replaced_by_callers_words(text, predicted_state, expected_state):
    assert track(text, predicted_state).state == expected_state


def test_unfamiliar_turn_deletes_no_slot():
    previous_state = {"day": "friday", "seats": "2"}
    assert track("Is this recorded?", {"seats": "2"}, previous_state=previous_state).state == previous_state
    assert track("No ferry on Friday.", {"seats": "2"}, previous_state=previous_state).state == {"seats": "2"}


def test_value_from_unfamiliar_turn_has_low_confidence():
    state = {"vehicle": "van"}
    assert track("Somebody scratched the van.", state).confidence < 0.5 < track("A van, please.", state).confidence


@pytest.mark.parametrize(
    ("text", "acts", "expected"),
    [
        ("", "bye()", ""),
        ("[noise] uh", "inform(seats=2)", ""),
        ("I was charged twice.", "bye()|request(fare)", ""),
        ("Whatever became of the fare?", "bye()|request(fare)", "request(fare)"),
        ("No.", "negate()", "negate()"),
        ("I can't do Friday.", "inform(day=friday)", ""),
        ("I can't do Friday.", "deny(day=friday)", "deny(day=friday)"),
        ("To Fishguard on Friday.", "inform(to=Skelby,day=friday)", "inform(to=Fishguard,day=friday)"),
    ],
)
def test_acts_require_source(text, acts, expected):
    assert label(text, acts) == expected


def test_closed_sets_exclude_unique_and_private_values():
    states = ({"day": "Friday", "note": chr(97 + index), "pin": "7", "card": "4111 1111"} for index in range(10))
    assert infer_closed_sets([make_dialogue(Turn(state=state)) for state in states], []) == {"day": ["friday"]}


def test_implied_values_are_those_that_nobody_said():
    turns = [Turn(user="inexpensive, on Friday", state={"price": "cheap", "day": "friday"})]
    turns.append(Turn(user="thanks", state=turns[0].state))
    closed_sets = {"price": ["cheap"], "day": ["friday"]}
    assert collect_implied_values([make_dialogue(*turns)], closed_sets) == {"price": ["cheap"]}


@pytest.mark.parametrize(("heard", "expected"), [("Penzance", "Penzance"), ("Penzanus", "Pellaness")])
def test_threshold_below_default_does_not_replace_established_name(heard, expected):
    config = CONFIG | {"listed_names": ["Pellaness"], "names_in_text": 0.02, "names_in_slots": 0.02}
    result = make_stub_pipeline(state={"to": heard}, **config).start().hear(f"I need a ferry to {heard}.")
    assert (result.transcript, result.state) == (f"I need a ferry to {expected}.", {"to": expected})


@pytest.mark.parametrize(
    ("phrase", "is_protected"),
    [("seven", True), ("oh no", True), ("so two", True), ("table", True), ("leave river", False)],
)
def test_single_hypothesis_protects_numbers_negations_and_common_words_from_low_threshold(phrase, is_protected):
    assert requires_default_threshold(phrase, hypothesis_count=1) == is_protected
    assert not requires_default_threshold(phrase, hypothesis_count=2)
