"""Tests slot replacement and ASR error simulation."""

import random
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rehear.data_contracts.dialogues import Dialogue, Turn
from rehear.data_contracts.readers.corpus import read_corpus
from rehear.data_contracts.turns_table import parse_turn_rows, read_turns
from rehear.models import TimeStyle, parse_time
from rehear.models.augmentation.asr_simulation import (
    compare_error_rates,
    fit_error_models,
    read_error_models,
    simulate_hypotheses,
    write_error_models,
)
from rehear.models.augmentation.slot_replacement import SlotReplacer, get_shard_path, sample_shards
from rehear.models.repair.slot_dictionaries import find_time_slots
from support.factories import make_dialogue, make_train_booking_dialogues, make_turn

STYLE = TimeStyle.like(["0:47 am", "3:08 pm"])
TOWNS = ["Uvalde", "Leaf River", "St. Michael", "The Dalles", "O'Neill", "Kinnelon"]
NAMES = {"to": TOWNS, "from": TOWNS, "hotel": ["Palace Station", "Avon Inn"]}


def replace_turns(turns, copy_index=1, seed=0, names=NAMES):
    replacer = SlotReplacer([Dialogue("d", tuple(turns))], names, ["time"], STYLE)
    return next(parse_turn_rows(replacer.build_copy(copy_index, seed).to_pylist(), None)).turns


def test_name_is_replaced_consistently_in_text_acts_and_state():
    state = {"hotel": "cambridge belfry", "to": "cambridge", "from": "kings lynn"}
    turns = [
        Turn(
            "",
            user="From King's Lynn to Cambridge",
            acts="inform(to=cambridge,day=monday)",
            state={"to": "cambridge", "from": "kings lynn"},
        ),
        Turn("Try the Cambridge Belfry.", user="Not Cambridge Artworks", state=state | {"sight": "cambridge artworks"}),
        Turn("", user="A taxi there", state=state | {"taxi": "cambridge belfry", "either": "cambridge|ely"}),
    ]
    first, second, third = replace_turns(turns)
    destination, departure, hotel = (third.state[slot] for slot in ("to", "from", "hotel"))
    assert {destination, departure} < {"uvalde", "leaf river", "st. michael", "dalles", "o'neill", "kinnelon"}
    assert destination != departure
    assert (first.user, first.acts) == (f"From {departure} to {destination}", f'inform(to="{destination}",day=monday)')
    assert (second.system, second.user) == (f"Try the {hotel}.", "Not Cambridge Artworks")
    assert (third.state["taxi"], third.state["either"]) == (hotel, f"{destination}|ely")


def test_unmentioned_value_is_not_replaced():
    turns = [
        Turn("", user="To the usual", state={"to": "ely", "time": "17:15", "from": "dontcare"}),
        Turn("Ely it is.", user="dontcare"),
    ]
    assert replace_turns(turns) == (
        replace(turns[0], state={"to": "ely", "time": "5:15 pm", "from": "dontcare"}),
        turns[1],
    )


def test_times_share_one_offset_and_use_target_format():
    turns = [
        Turn("", user="After 5:30.", state={"time": "17:30"}),
        Turn("It leaves at 00:47, for 10.10 pounds.", user="ok"),
    ]
    assert [(t.system, t.user) for t in replace_turns(turns, 0)] == [
        ("", "After 5:30 pm."),
        ("It leaves at 0:47 am, for 10.10 pounds.", "ok"),
    ]
    first, second = replace_turns(turns)
    times = [parse_time(text) for text in (first.state["time"], re.search(r"at (.*),", second.system)[1])]
    assert first.user == f"After {first.state['time']}." != "After 5:30 pm."
    assert (60 * (times[1].hour - times[0].hour) + times[1].minute - times[0].minute) % 1440 == 7 * 60 + 17


VALUES = {
    "to": ["ely", "ely road", "road"],
    "from": ["ely", "a & b", "café"],
    "hotel": ["ely road inn", "inn"],
    "time": ["09:15", "1545", "21:00"],
}
PHRASES = st.lists(st.sampled_from([*(v for values in VALUES.values() for v in values), "to", "at", "and"]), max_size=6)
STATES = st.fixed_dictionaries({}, optional={slot: st.sampled_from(values) for slot, values in VALUES.items()})


@given(
    st.lists(
        st.builds(Turn, PHRASES.map(", ".join), user=PHRASES.map(", ".join), state=STATES), min_size=1, max_size=3
    ),
    st.integers(0, 99),
)
def test_replaced_values_still_occur_in_text(turns, seed):
    replaced_turns = replace_turns(turns, seed=seed)
    for index, (before, after) in enumerate(zip(turns, replaced_turns, strict=True)):
        assert after.state.keys() == before.state.keys()
        old_text, new_text = (
            [
                phrase
                for turn in version[: index + 1]
                for text in (turn.system, turn.user)
                for phrase in text.split(", ")
            ]
            for version in (turns, replaced_turns)
        )
        for slot, value in before.state.items():
            if value in old_text:
                assert after.state[slot] in new_text


def test_shards_depend_only_on_seed_and_index(tmp_path):
    replacer = SlotReplacer(make_train_booking_dialogues(20), {"train-destination": TOWNS}, ["train-leaveat"], STYLE)
    for name, copy_count, seed, worker_count in (("4x", 5, 0, 1), ("more", 9, 0, 4), ("other", 2, 1, 1)):
        (tmp_path / name).mkdir()
        replacer.write_shards(tmp_path / name, range(copy_count), seed, worker_count)
    prefix_shards, all_shards, other_seed_shards = (
        [list(read_turns(file)) for file in sorted(directory.iterdir())] for directory in sorted(tmp_path.iterdir())
    )
    assert prefix_shards == all_shards[:5]
    assert [d.turns for d in prefix_shards[1]] not in (
        [d.turns for d in prefix_shards[2]],
        [d.turns for d in other_seed_shards[1]],
    )
    sample = list(sample_shards([get_shard_path(tmp_path / "more", index) for index in range(9)], 120, 0))
    assert sorted(d.id.partition("@")[0] for d in sample) == sorted(2 * [d.id for d in prefix_shards[0]])
    assert all(any(d in shard for shard in all_shards) for d in sample)


@pytest.mark.slow
def test_100x_multiwoz_uses_under_2_gb(corpus_directory, tmp_path):
    script = f"""
from pathlib import Path
import pyarrow.dataset
from rehear.data_contracts.readers.corpus import read_corpus
from rehear.data_contracts.readers.name_lists import read_name_list
from rehear.models import TimeStyle
from rehear.models.augmentation.slot_replacement import SlotReplacer
from rehear.models.repair.slot_dictionaries import find_time_slots
data = Path({str(corpus_directory)!r})
dialogues = list(read_corpus([data / "multiwoz/mwoz21-train.jsonl.gz"]))
slots = ["train-departure", "train-destination", "hotel-name", "restaurant-name"]
names = dict.fromkeys(slots, read_name_list(data / "names/us_cities.csv.gz", ["CITY"]))
SlotReplacer(dialogues, names, find_time_slots(dialogues), TimeStyle()).write_shards(Path("."), range(1, 101), 0, 2)
# Unlike ru_maxrss, VmHWM does not inherit the peak of the parent process.
print(pyarrow.dataset.dataset(".").count_rows(), Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
    turn_count, max_rss_kilobytes = map(
        int, subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split()
    )
    assert turn_count > 5_000_000
    assert max_rss_kilobytes < 2_000_000


def test_error_model_applies_observed_formats_to_unseen_times(tmp_path):
    write_error_models(fit_error_models(make_train_booking_dialogues(30)), tmp_path / "channel.json")
    error_models = read_error_models(tmp_path / "channel.json")
    reference = "Thank you, a train at 0:52 am or at 4:09 pm."
    assert (
        error_models["wav2vec2"].corrupt_transcript(reference, random.Random(0))
        == "thank ewe a tray at twelve fifty two a m or at four oh nine p m"
    )
    assert (
        error_models["whisper"].corrupt_transcript(reference, random.Random(0))
        == "thank you a train at 0.52 am or at 4.09 pm"
    )
    dialogues = make_train_booking_dialogues(5, "dev")
    assert list(simulate_hypotheses(dialogues, error_models, 0))[3:] == list(
        simulate_hypotheses(dialogues[3:], error_models, 0)
    )


@given(st.text(max_size=30), st.text(max_size=30), st.text(max_size=30))
def test_error_model_accepts_arbitrary_text(reference, hypothesis, text):
    for error_model in fit_error_models([make_dialogue(make_turn(hypothesis, user=reference))]).values():
        simulated = error_model.corrupt_transcript(text, random.Random(0))
        assert simulated == " ".join(simulated.split())


def test_simulated_error_rates_are_within_15_percent_of_observed(corpus_directory):
    train, dev = (list(read_corpus([corpus_directory / f"spoken/{split}.jsonl.gz"])) for split in ("train", "dev"))
    slots = {
        slot for d in dev for t in d.turns for slot in t.state if slot.endswith(("name", "departure", "destination"))
    }
    rates = compare_error_rates(fit_error_models(train), dev, slots, find_time_slots(train))
    assert rates.keys() == {"wav2vec2", "whisper"}
    for category_rates in rates.values():
        for category in ("all words", "names", "times"):
            assert category_rates[category]["channel"] == pytest.approx(category_rates[category]["real"], rel=0.15)
