"""Tests corpus splitting, corpus profiling and synthetic names."""

from dataclasses import replace

import pytest

from rehear.data_contracts.dialogues import Turn
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.readers.corpus import read_corpus
from rehear.flows.demo_corpus import DEMO_DIALOGUES_PATH, DEMO_DIRECTORY
from rehear.models.augmentation.synthetic_names import generate_synthetic_names
from rehear.models.preprocessing.profiling import compute_corpus_profile, infer_open_slots
from rehear.models.preprocessing.splits import split_dialogues
from rehear.models.text.normalization import normalize_text
from support.factories import make_dialogue, make_restaurant_dialogues, make_train_booking_dialogues

MAX_TURN_COUNTS = {"dev": 1000, "test": 1000}


def collect_split_ids(splits):
    return {name: {dialogue.id for dialogue in members} for name, members in splits.items()}


def test_split_groups_reviewed_turns_and_ignores_input_order():
    dialogues = make_restaurant_dialogues(40)
    reviewed = [replace(dialogue, id=f"{dialogue.id}/turn 0", turns=dialogue.turns[:1]) for dialogue in dialogues]
    splits = collect_split_ids(split_dialogues(dialogues + reviewed, MAX_TURN_COUNTS))
    assert [len(members) for members in splits.values()] == [56, 12, 12, 0]
    assert all(name.partition("/")[0] in members for members in splits.values() for name in members)
    assert collect_split_ids(split_dialogues(reviewed + dialogues[::-1], MAX_TURN_COUNTS)) == splits


def test_split_rejects_unknown_label_instead_of_training_on_it():
    dialogues = make_restaurant_dialogues(20) + make_restaurant_dialogues(3, "holdout")
    assert len(split_dialogues(dialogues, MAX_TURN_COUNTS)["test"]) == 3
    with pytest.raises(RehearError, match="dialogue blind-0: split 'blind' must be train, dev, test or empty"):
        split_dialogues(dialogues + make_restaurant_dialogues(1, "blind"), MAX_TURN_COUNTS)


def test_split_preserves_declared_splits_and_assigns_small_corpus_to_test():
    splits = collect_split_ids(
        split_dialogues(
            make_restaurant_dialogues(20, "train")
            + make_restaurant_dialogues(3, "Validation")
            + make_restaurant_dialogues(2, "test"),
            MAX_TURN_COUNTS,
        )
    )
    assert (len(splits["train"]), splits["dev"]) == (20, {"Validation-0", "Validation-1", "Validation-2"})
    assert [len(members) for members in split_dialogues(make_restaurant_dialogues(5), MAX_TURN_COUNTS).values()] == [
        0,
        0,
        5,
        0,
    ]


def test_profile_infers_slot_types_and_ranks_recognisers():
    config = compute_corpus_profile(
        make_train_booking_dialogues(30), [], {"towns": ["Rosepine", "Uvalde"], "staff": ["Quell"]}, []
    ).pipeline_config
    assert config.name_slots == {"train-destination": ["train-destination", "towns"]}
    assert (config.time_slots, config.times_like) == (["train-leaveat"], ["0:04 am", "3:08 am", "3:08 pm"])
    assert (list(config.recognisers), config.lower_case_values) == (["whisper", "wav2vec2"], True)


def test_profile_infers_name_slots_without_dictionary(corpus_directory):
    config = compute_corpus_profile(
        list(read_corpus([corpus_directory / "spoken/train.jsonl.gz"])), [], {}, []
    ).pipeline_config
    assert {"hotel-name", "restaurant-name", "train-departure", "train-destination"} <= config.name_slots.keys()
    assert not [slot for slot in config.name_slots if slot.endswith(("day", "area", "people", "type", "stars"))]
    assert len(config.time_slots) == 5


def test_slot_is_open_with_dictionary_or_singleton_values():
    def make_indexed_dialogue(index):
        return make_dialogue(Turn(state={"sight": f"museum {index % 3}", "caller": f"name {index}", "town": "ely"}))

    slots = {"sight": ["sight"], "caller": ["caller"], "town": ["town", "towns"]}
    assert infer_open_slots(list(map(make_indexed_dialogue, range(30))), slots, ["towns"]) == {
        "caller": [],
        "town": ["towns"],
    }


def test_synthetic_names_exclude_held_out_demo_names():
    corpus = list(read_corpus([DEMO_DIALOGUES_PATH]))
    names = {
        split: {
            t.state[slot]
            for d in corpus
            if d.split == split
            for t in d.turns
            for slot in ("from", "to")
            if slot in t.state
        }
        for split in ("train", "dev", "test")
    }
    unseen = names["dev"] | names["test"]
    synthetic_names = {
        normalize_text(name) for _, name in generate_synthetic_names({"harbour": sorted(names["train"])}, unseen, 0)
    }
    assert len(synthetic_names) > 1000
    assert synthetic_names.isdisjoint(map(normalize_text, unseen))
    assert names["dev"].isdisjoint(names["test"])
    assert sum(file.stat().st_size for file in DEMO_DIRECTORY.glob("*.*")) < 1_000_000
