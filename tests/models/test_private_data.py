"""What a model directory's text files may store of the training dialogues."""

import shutil

import pytest

from rehear.data_contracts.config.tracker import TrackerConfig
from rehear.models.modeling.tokenization import LosslessTokenizer
from rehear.models.pipeline.packaging import collect_model_names, write_vocabulary_maps
from rehear.models.preprocessing.profiling import compute_corpus_profile
from rehear.models.text.private_data import has_private_data, is_private_slot
from rehear.models.tracker.prompts import create_tracker_prompts, load_prompts
from support.factories import make_dialogue, make_turn

PRIVATE_TEXTS = [
    "4111111111111111",
    "4111 1111 1111 1111",
    "555-0142",
    "737",
    "04/11/1980",
    "four one one seven",
    "zebra7quartz",
    "AB12CD",
    "CB2 1TN",
    "x nine four p",
    "jo@example.org",
    "jo at example dot org",
    "example.org/jo",
    "12 Rue Cler",
    "Flat 2, 14 Upper Mill Road",
    "twelve mill road",
]


@pytest.fixture
def tracker_directory(request, tmp_path):
    return shutil.copytree(request.config.rootpath / "tests/data/format-1/t5-model/tracker", tmp_path / "tracker")


def make_dialogues(texts, slot=None):
    return [
        make_dialogue(make_turn(text, user=text, state=slot and {slot: text}), id=str(index))
        for index, text in enumerate(texts)
    ]


@pytest.mark.parametrize("text", PRIVATE_TEXTS)
def test_codes_numbers_and_addresses_are_private(text):
    assert has_private_data(text)


@pytest.mark.parametrize(
    "text", ["St. Jacob", "Mill Road", "Pier 39", "4G", "21st", "2", "10:30 PM", "630pm", "A and B Guest House"]
)
def test_names_counts_and_times_are_not_private(text):
    assert not has_private_data(text)


def test_private_slots_are_recognized_by_name():
    assert all(map(is_private_slot, ["password", "card-PIN", "homeAddress", "mothers maiden name", "e-mail"]))
    assert not any(map(is_private_slot, ["shipping", "topping", "hotel-name", "phone_model", "passengers"]))


def test_stop_words_exclude_secrets_in_any_number_of_dialogues():
    texts = [
        f"my postcode is {text}" for text in (*PRIVATE_TEXTS[:1], "zebra7quartz", "jo@example.org", "trustno")
    ] * 20
    dialogues = make_dialogues([*texts, *["swordfish kowalski", "red-horse-table"] * 3])
    assert compute_corpus_profile(dialogues, [], {}, []).pipeline_config.ordinary_words == ["is", "my", "postcode"]


def test_password_slot_gives_neither_names_nor_stop_words():
    values = ["sunshine", *(f"zarquon{letter}" for letter in "abcdefgh")] * 2
    config = compute_corpus_profile(make_dialogues(values, "password"), [], {}, []).pipeline_config
    assert (config.name_slots, config.ordinary_words) == ({}, [])
    assert compute_corpus_profile(make_dialogues(values, "to"), [], {}, []).pipeline_config.name_slots


@pytest.mark.parametrize(
    ("slot", "value"), [("card", "4111111111111111"), ("contact", "jo@example.org"), ("pin", "sunshine")]
)
def test_pipeline_config_excludes_recurring_private_slot_values(slot, value):
    config = compute_corpus_profile(make_dialogues([value] * 20, slot), [], {}, []).pipeline_config
    assert value not in config.model_dump_json()


def test_model_names_exclude_private_values_unless_listed():
    dialogues = make_dialogues(["Rosepine", "highway 101", *PRIVATE_TEXTS], "to")
    names = collect_model_names({"stop": ["Highway 101"]}, dialogues, {"to": ["to", "stop"]})
    assert names.labels == {"to": ["Rosepine", "highway 101"]}


def test_tracker_stores_the_case_of_private_values_but_not_the_values(tracker_directory):
    dialogues = make_dialogues(["AB12CD", "XY9876"], "booking") + make_dialogues(["Swordfish"], "password")
    dialogues += make_dialogues(["McBride", "14 Mill Road"], "to")
    tokenizer = LosslessTokenizer.load(tracker_directory)
    create_tracker_prompts(tokenizer, TrackerConfig(), dialogues).save(tracker_directory)
    prompts = load_prompts(tracker_directory)
    assert prompts.spellings == {"mcbride": "McBride"}
    for state in ({"booking": "QQ55ZZ", "to": "7 High Street"}, {"booking": "dontcare", "to": "McBride"}):
        assert prompts.parse_output({}, prompts.build_target({}, state)) == state


def test_vocabulary_map_does_not_depend_on_secrets(tracker_directory, tmp_path):
    def build_map(name, *texts):
        model_paths = {"tracker": (tracker_directory, tracker_directory / "int8")}
        write_vocabulary_maps(model_paths, make_dialogues(texts), False, tmp_path / name)
        return (tmp_path / name / "tracker/int8/vmap.txt").read_text()

    assert build_map("a", "food7thai", "4111") == build_map("b", "road@mill.org", "5298") != build_map("c", "food thai")
