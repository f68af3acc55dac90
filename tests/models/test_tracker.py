"""Tests the tracker's formats, training examples and decoding with T5's tokenizer."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rehear.data_contracts.config.tracker import TrackerConfig
from rehear.data_contracts.dialogues import Turn
from rehear.data_contracts.errors import RehearError
from rehear.models.modeling.loading import load_pretrained
from rehear.models.tracker.examples import fit_no_change_classifier, generate_tracker_examples
from rehear.models.tracker.inference import track_dialogues, update_states, vote_on_slots
from rehear.models.tracker.prompts import create_tracker_prompts
from support.factories import make_dialogue
from support.stubs import FakeEngine

SLOTS = ("hotel-area", "hotel-name", "hotel_name", "a: b", "to")
VALUES = st.text("ab é;:%|<ł", min_size=1, max_size=8).map(lambda text: " ".join(text.split())).filter(bool)
STATES = st.dictionaries(st.sampled_from(SLOTS), VALUES | st.just("dontcare"))


@pytest.fixture(scope="module")
def tokenizer():
    return load_pretrained("google-t5/t5-small", add_delimiters=False).tokenizer


@pytest.mark.parametrize("format", ["compact", "sentinel"])
@given(previous_state=STATES, state=STATES)
def test_state_change_round_trips_through_format(tokenizer, format, previous_state, state):
    prompts = create_tracker_prompts(tokenizer, TrackerConfig(format, SLOTS), [])
    assert prompts.parse_output(previous_state, prompts.build_target(previous_state, state)) == state


def test_compact_target_contains_only_changes(tokenizer):
    prompts = create_tracker_prompts(tokenizer, TrackerConfig(slots=("hotel-area", "hotel-day", "hotel-stars")), [])
    previous_state = {"hotel-area": "east", "hotel-stars": "4", "hotel-day": "monday"}
    assert prompts.build_target(previous_state, previous_state) == ()
    target = prompts.build_target(previous_state, {"hotel-area": "dontcare", "hotel-day": "monday"})
    assert tokenizer.decode(target) == "hotel area: dontcare; hotel stars:"
    assert prompts.parse_output(previous_state, tokenizer.encode("spa area: west; nonsense")) == previous_state


@pytest.mark.parametrize("format", ["compact", "sentinel"])
def test_long_history_drops_oldest_turns(tokenizer, format):
    slots = tuple(f"domain-slot{n}" for n in range(35))
    prompts = create_tracker_prompts(tokenizer, TrackerConfig(format, slots, history=999), [])
    turns = [Turn(f"question {n} " + "and so on " * 9, user=f"answer {n}") for n in range(60)]
    prompt = prompts.build_prompt({}, turns)
    assert 480 < len(prompt) <= 512
    assert "user: answer 59" in tokenizer.decode(prompt)
    assert "answer 0 " not in tokenizer.decode(prompt)
    assert "user: start" in tokenizer.decode(prompts.build_prompt({}, [*turns, Turn(user="start " * 2000)]))


def test_long_turn_is_tracked_to_its_end(tokenizer):
    prompts = create_tracker_prompts(tokenizer, TrackerConfig(slots=("area", "day")), [])
    engine = FakeEngine(tokenizer, lambda prompt: "day: monday" if "monday" in prompt else "area: east")
    [(state, _)] = update_states(prompts, engine, [({}, [Turn(user="east " + "well " * 900 + "monday")])])
    assert state == {"area": "east", "day": "monday"}


def test_sentinel_format_requires_one_sentinel_per_slot(tokenizer):
    prompts = create_tracker_prompts(tokenizer, TrackerConfig("sentinel", ("a", "b")), [])
    sentinel_a, sentinel_b = tokenizer.special_token_ids["<extra_id_0>"], tokenizer.special_token_ids["<extra_id_1>"]
    assert prompts.build_target({}, {"b": "x"}) == (
        sentinel_a,
        *tokenizer.encode("none"),
        sentinel_b,
        *tokenizer.encode("x"),
    )
    with pytest.raises(RehearError, match="101 slots"):
        create_tracker_prompts(tokenizer, TrackerConfig("sentinel", tuple(map(str, range(101)))), []).build_target(
            {}, {}
        )


def test_tracker_reads_own_previous_state_and_restores_spelling(tokenizer):
    dialogue = make_dialogue(
        Turn(user="one", state={"to": "true"}), Turn(user="two", state={"to": "McBride"}), Turn(user="loop")
    )
    engine = FakeEngine(
        tokenizer, lambda text: "to: " + ("own" if "one" in text else "mcbride" if "two" in text else "x " * 999)
    )
    [prediction] = track_dialogues(create_tracker_prompts(tokenizer, TrackerConfig(), [dialogue]), engine, [dialogue])
    assert engine.prompts[1] == "to own | user: two"
    assert [turn.state for turn in prediction.turns] == [{"to": "own"}, {"to": "McBride"}, {"to": "McBride"}]


def test_copied_slot_target_is_misrecognized_until_name_is_corrected(tokenizer):
    state = {"to": "rosepine", "day": "monday"}
    reference = make_dialogue(
        Turn(user="to rosepine on monday", state=state),
        Turn("and then?", user="a taxi from there", state=state | {"from": "rosepine"}),
        Turn("Rosepine, then.", user="yes", state=state | {"from": "rosepine"}),
    )
    transcripts = make_dialogue(Turn(user="to rose pine on one day"), *reference.turns[1:])

    def decode_targets(*copied_slots):
        prompts = create_tracker_prompts(tokenizer, TrackerConfig(copied_slots=copied_slots), [reference])
        return [
            tokenizer.decode(target) for _, target in generate_tracker_examples(prompts, [reference], [transcripts])
        ]

    assert decode_targets() == ["day: monday; to: rosepine", "from: rosepine", ""]
    assert decode_targets("to", "from") == [
        "day: monday; to: rose pine",
        "from: rose pine",
        "from: rosepine; to: rosepine",
    ]


def test_only_classified_no_change_turns_are_downsampled(tokenizer):
    def make_booking(index):
        state = {"to": "ely"} | ({"day": "monday"} if index % 2 else {})
        return make_dialogue(
            Turn(user="to ely", state={"to": "ely"}),
            Turn(user="maybe monday", state=state),
            Turn(user="bye", state=state),
        )

    references = list(map(make_booking, range(100)))
    prompts = create_tracker_prompts(tokenizer, TrackerConfig(quiet_every=5), references)
    utterance_counts = Counter(
        tokenizer.decode(p).partition("user: ")[2]
        for p, _ in generate_tracker_examples(prompts, references, references, fit_no_change_classifier(references))
    )
    assert utterance_counts == {"to ely": 100, "maybe monday": 100, "bye": 20}


def test_slot_changes_only_with_majority_of_beam_probability():
    previous_state = {"area": "east", "stars": "4"}
    beam = [
        ({"area": "east", "stars": "4", "name": "acorn"}, -1.0),
        ({"area": "west"}, -1.1),
        ({"area": "north"}, -1.2),
    ]
    assert vote_on_slots(previous_state, beam) == {"area": "west"}
    assert vote_on_slots(previous_state, beam[:1]) == beam[0][0]
