"""Tests the D3ST format with T5's tokenizer, and its slot schema reader."""

import json
from random import Random

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rehear.data_contracts.config.tracker import SlotDescription, TrackerConfig
from rehear.data_contracts.config.training import TrainingConfig
from rehear.data_contracts.dialogues import Turn
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.readers.corpus import read_corpus
from rehear.data_contracts.readers.slot_schema import read_slot_schema
from rehear.models.modeling.loading import load_pretrained
from rehear.models.tracker.examples import generate_tracker_examples
from rehear.models.tracker.prompts import create_tracker_prompts, load_prompts
from rehear.models.training.finetune import create_epoch_setup
from rehear.models.training.trainer import compute_mean_loss, train_model
from support.factories import make_dialogue

DESCRIPTIONS = (SlotDescription("area", "area of the hotel", ("east", "west")), SlotDescription("name", "hotel name"))
CONFIG = TrackerConfig("d3st", ("area", "name"), descriptions=DESCRIPTIONS)
VALUES = st.text("01ab é;:%<", min_size=1, max_size=6).map(lambda text: " ".join(text.split())).filter(bool)
STATES = st.dictionaries(st.sampled_from(CONFIG.slots), VALUES | st.sampled_from(["east", "dontcare", "0a", "1b"]))


@pytest.fixture(scope="module")
def tokenizer():
    return load_pretrained("google-t5/t5-small", add_delimiters=False).tokenizer


def test_prompt_and_target_refer_to_slots_and_values_by_index(tokenizer):
    prompts, turns = create_tracker_prompts(tokenizer, CONFIG, []), [Turn(user="West."), Turn("Which?", user="Acorn")]
    assert tokenizer.decode(prompts.build_prompt({}, turns)) == (
        "0: area of the hotel 0a) east 0b) west 1: hotel name user: west system: which? user: acorn"
    )
    state = {"name": "acorn", "area": "west"}
    assert tokenizer.decode(prompts.build_target(state, state)) == "0: 0b; 1: acorn"
    assert prompts.parse_output(state, tokenizer.encode("7: x; 1:; 1: 0b; nonsense; 0: 0a")) == {"area": "east"}


@given(state=STATES, seed=st.integers(0, 9))
@example(state={"area": "12:30 pm", "name": "0a"}, seed=0)
def test_state_round_trips_through_shuffled_indices(tokenizer, state, seed):
    prompts = create_tracker_prompts(tokenizer, CONFIG, []).shuffle_schema(Random(seed))
    assert prompts.parse_output({"area": "west"}, prompts.build_target({}, state)) == state


def test_each_training_example_has_own_indices_that_match_its_prompt(tokenizer):
    dialogues = [make_dialogue(Turn(user="west", state={"area": "west"}))] * 30
    prompts, options = create_tracker_prompts(tokenizer, CONFIG, dialogues), set()
    for prompt, target in generate_tracker_examples(prompts, dialogues, dialogues, rng=Random(0)):
        index, option = tokenizer.decode(target).split()
        assert f"{index} area of the hotel" in tokenizer.decode(prompt)
        assert f"{option}) west" in tokenizer.decode(prompt)
        options.add(option)
    assert options == {"0a", "0b", "1a", "1b"}


def test_missing_descriptions_are_inferred_without_private_values_and_saved(tokenizer, tmp_path):
    states = [{"train-day": ("monday", "dontcare")[n % 2], "town": f"town {n}", "pin": "blue"} for n in range(11)]
    prompts = create_tracker_prompts(tokenizer, CONFIG, [make_dialogue(*(Turn(state=state) for state in states))])
    assert prompts.config.descriptions == (
        *DESCRIPTIONS,
        SlotDescription("pin", "pin"),
        SlotDescription("town", "town"),
        SlotDescription("train-day", "train day", ("monday",)),
    )
    tokenizer.save(tmp_path)
    prompts.save(tmp_path)
    assert load_prompts(tmp_path).config == prompts.config


def test_long_dialogue_retains_descriptions_and_last_turn(tokenizer):
    turns = [Turn("and so on " * 9, user=f"answer {n}") for n in range(60)]
    prompt = tokenizer.decode(create_tracker_prompts(tokenizer, CONFIG, []).build_prompt({}, turns))
    assert (prompt[:7], prompt[-9:], "answer 0 " in prompt) == ("0: area", "answer 59", False)


# A model that knows every state but ignores the indices has a loss of 1.5 × ln 2 = 1.04.
@pytest.mark.parametrize(
    ("learning_rate", "batch_tokens", "epochs", "max_loss"),
    [(3e-3, 400, 90, 0.95), pytest.param(4e-3, 800, 700, 0.2, marks=pytest.mark.slow)],
)
def test_tiny_model_learns_to_read_shuffled_indices(base_model, learning_rate, batch_tokens, epochs, max_loss):
    base = load_pretrained(base_model("t5"), dropout=0.0, add_delimiters=False)
    pairs = ("food", "thai"), ("food", "greek"), ("destination", "uvalde"), ("destination", "rosepine")
    dialogues = [make_dialogue(Turn(user=value, state={slot: value})) for slot, value in pairs] * 10
    config = TrackerConfig("d3st", descriptions=(SlotDescription("destination", "destination"),))
    prompts = create_tracker_prompts(base.tokenizer, config, dialogues)
    training = TrainingConfig(learning_rate=learning_rate, batch_tokens=batch_tokens, evaluations=1)

    def generate_examples(rng):
        return generate_tracker_examples(prompts, dialogues, dialogues, rng=rng)

    setup, model = create_epoch_setup(generate_examples, generate_examples, epochs, training, 0), base.language_model
    train_model(model, setup.criterion, setup.train_examples, lambda _: 0, training)
    assert compute_mean_loss(model, setup.criterion, setup.dev_examples, 999) < max_loss


def test_schema_reader_lists_values_of_categorical_slots_only(tmp_path):
    slots = [
        {"name": d.name, "description": d.description, "is_categorical": bool(d.values), "possible_values": values}
        for d, values in zip(DESCRIPTIONS, (["east", "west"], ["acorn"]), strict=True)
    ]
    (path := tmp_path / "schema.json").write_text(json.dumps([{"service_name": "hotel", "slots": slots}]))
    assert tuple(read_slot_schema(path)) == DESCRIPTIONS
    path.write_text('[{"slots": [{"name": "area"}]}]')
    with pytest.raises(RehearError, match=r"schema\.json: not a slot schema: 0\.slots\.0\.description: Field required"):
        read_slot_schema(path)


def test_multiwoz_dev_states_round_trip_through_schema(tokenizer, corpus_directory):
    dialogues = list(read_corpus([corpus_directory / "multiwoz/mwoz21-dev.jsonl.gz"]))
    descriptions = tuple(read_slot_schema(corpus_directory / "names/multiwoz22-schema.json"))
    prompts, rng = (
        create_tracker_prompts(tokenizer, TrackerConfig("d3st", descriptions=descriptions), dialogues),
        Random(0),
    )
    for state in (dialogue.turns[-1].state for dialogue in dialogues):
        shuffled = prompts.shuffle_schema(rng)
        assert shuffled.parse_output({}, shuffled.build_target({}, state)) == state
