"""Tests for the MultiWOZ and DSTC11 readers, and for parity with the DSTC11 scorer."""

import gzip
import json
import zipfile
from dataclasses import replace

import pytest

from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.readers.corpus import read_corpus, write_corpus
from rehear.models.scoring.score_files import score_files
from support.factories import format_challenge_text, make_train_booking_dialogues, write_hdf5

DIALOGUES = make_train_booking_dialogues(2)


def read_dialogues(*paths):
    return list(read_corpus(paths))


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path


def test_score_files_matches_challenge_scorer(corpus_directory, tmp_path):
    gold_path, vector_directory = (
        corpus_directory / "dstc11/test-dstc11.gold.lowercased.json.gz",
        corpus_directory / "dstc11/scorer-vectors",
    )
    empty_states = {
        name: [{"state": {}}] * len(turns)
        for name, turns in json.loads(gzip.decompress(gold_path.read_bytes())).items()
    }
    files = {
        "(gold as prediction)": gold_path,
        "(every state empty)": write_json(tmp_path / "empty.json", empty_states),
        "(states of multiwoz/mwoz21-test.jsonl.gz)": corpus_directory / "multiwoz/mwoz21-test.jsonl.gz",
    }
    for name, expected in json.loads((vector_directory / "expected.json").read_text()).items():
        scores, _ = score_files(gold_path, files.get(name, vector_directory / f"{name}.gz"))
        expected_scores = {
            "jga": expected["joint_accuracy"],
            "slot_error_rate": expected["slot_error_rate"],
            "turns": 7372,
        }
        assert scores == pytest.approx(expected_scores), name
    assert score_files(corpus_directory / "dstc11/test_manifest.txt.gz", gold_path)[0]["jga"] == 100


@pytest.mark.parametrize(
    ("predicted_slots", "is_correct"),
    [
        ({"Leave At": " 06:23 AM ", "bookpeople": "2"}, True),
        ({"leaveat": "6:23 am", "book people": "2"}, True),
        ({"bookleaveat": "06:23 am", "people": "2"}, False),
        ({"leaveat": "6:23 am", "people": "2", "day": "none"}, False),
    ],
)
def test_predicted_states_are_normalized_as_in_challenge_scorer(tmp_path, predicted_slots, is_correct):
    gold_path = write_json(tmp_path / "gold.json", {"a": [{"train": {"leaveat": "6:23 am", "bookpeople": "2"}}]})
    submission_path = write_json(tmp_path / "submission.json", {"A.json": [{"state": {"train": predicted_slots}}]})
    state = {f"train-{slot}": value for slot, value in predicted_slots.items()}
    predictions_path = write_json(tmp_path / "predictions.jsonl", {"id": "a", "turns": [{"state": state}]})
    assert [score_files(gold_path, file)[0]["jga"] for file in (submission_path, predictions_path)] == [
        100 if is_correct else 0
    ] * 2


def test_submission_round_trips_and_missing_turns_count_as_errors(tmp_path):
    write_corpus(DIALOGUES, tmp_path / "gold.jsonl")
    write_corpus([DIALOGUES[0].with_turns(DIALOGUES[0].turns[:2])], tmp_path / "submission.json")
    first_entry = json.loads((tmp_path / "submission.json").read_text())["trip-0"][0]
    assert first_entry == {
        "state": {"train": {"destination": DIALOGUES[0].turns[0].state["train-destination"]}},
        "response": None,
        "active_domains": None,
    }
    assert score_files(tmp_path / "gold.jsonl", tmp_path / "submission.json")[0]["jga"] == pytest.approx(100 / 3)


@pytest.mark.parametrize("turn_ids", [(1, 3, 5), (1, 4, 10)])
@pytest.mark.parametrize("zipped", [False, True])
def test_text_gold_and_hdf5_files_merge_into_dialogues(tmp_path, turn_ids, zipped):
    (text := tmp_path / "test.txt").write_text(format_challenge_text(DIALOGUES, states=False))
    assert {turn.state for dialogue in read_dialogues(text) for turn in dialogue.turns} == {None}
    gold_path = write_json(
        tmp_path / "gold.json",
        {
            dialogue.id: [{"train": {s[6:]: v for s, v in t.state.items()}} for t in dialogue.turns]
            for dialogue in DIALOGUES
        },
    )
    audio = tmp_path / "audio"
    for voice in ("tpa", "tpb"):
        for dialogue in DIALOGUES:
            write_hdf5(
                audio / voice / f"{dialogue.id}.hd5", dialogue.id, [f"{voice} ⁇ noise> one", "two", b"three"], turn_ids
            )
    if zipped:
        with zipfile.ZipFile(tmp_path / "audio.zip", "w") as archive:
            for file in audio.rglob("*.hd5"):
                archive.write(file, file.relative_to(tmp_path))
    dialogues = {
        dialogue.id: dialogue.turns
        for dialogue in read_dialogues(audio.with_suffix(".zip" if zipped else ""), text, gold_path)
    }
    assert list(dialogues) == ["trip-0", "trip-1", "trip-0@tpb", "trip-1@tpb"]
    assert [turn.one_best for turn in dialogues["trip-1@tpb"]] == ["tpb one", "two", "three"]
    for name in ("trip-1", "trip-1@tpb"):
        assert [replace(t, asr={}) for t in dialogues[name]] == [replace(t, asr={}) for t in DIALOGUES[1].turns]


def test_invalid_challenge_file_error_reports_location_and_reason(tmp_path):
    (text := tmp_path / "dev.txt").write_text(format_challenge_text(DIALOGUES))
    with pytest.raises(RehearError, match=r"dialogue trip-0: 2 user turns, but .*dev.txt has 3"):
        read_dialogues(text, write_hdf5(tmp_path / "trip-0.hd5", "trip-0", ["a", "b"]))
    (tmp_path / "trip-0.hd5").write_bytes(b"<html>")
    with pytest.raises(RehearError, match="not readable as HDF5"):
        read_dialogues(tmp_path / "trip-0.hd5")
    with pytest.raises(RehearError, match="dialogue a, turn 1: a state must be"):
        read_dialogues(write_json(tmp_path / "gold.json", {"a": [{}, {"train": "x"}]}))
    lines = text.read_text().splitlines()
    text.write_text("\n".join(lines[:1] + lines[2:]))
    with pytest.raises(RehearError, match="line 2: dialogue trip-0: expected turn_id 2"):
        read_dialogues(text)


@pytest.mark.parametrize("layout", ["zip", "directory"])
def test_multiwoz_reader_parses_original_layout(tmp_path, layout):
    booking_slots = {"booked": [{"name": "x"}], "people": "2"}
    state = {
        "train": {
            "book": booking_slots,
            "semi": {"leaveAt": "17:15", "day": "not mentioned", "departure": "don't care"},
        }
    }
    log = [{"text": "A  train", "metadata": {}}, {"text": "When?", "metadata": state}, {"text": "Now", "metadata": {}}]
    files = {
        "data.json": json.dumps({f"MUL{n}.json": {"log": log} for n in range(3)}),
        "valListFile.txt": "MUL1.json\n",
        "testListFile.txt": "MUL2.json\n",
    }
    (tmp_path / "directory").mkdir()
    with zipfile.ZipFile(tmp_path / "corpus.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(f"MultiWOZ_2.1/{name}", content)
            archive.writestr(f"__MACOSX/MultiWOZ_2.1/._{name}", "metadata")
            (tmp_path / "directory" / name).write_text(content)
    dialogues = read_dialogues(tmp_path / ("corpus.zip" if layout == "zip" else "directory"))
    assert [(d.id, d.split) for d in dialogues] == [("mul0", "train"), ("mul1", "dev"), ("mul2", "test")]
    assert [(t.system, t.user, t.state) for t in dialogues[0].turns] == [
        ("", "A train", {"train-people": "2", "train-leaveat": "17:15", "train-departure": "dontcare"}),
        ("When?", "Now", None),
    ]


def test_multiwoz_original_layout_matches_dialogue_file_states(corpus_directory):
    expected_states = {
        d.id: [t.state for t in d.turns] for d in read_dialogues(corpus_directory / "multiwoz/mwoz21-dev.jsonl.gz")
    }
    dialogues = read_dialogues(corpus_directory / "multiwoz/original-layout-val.json.zip")
    assert len(dialogues) == 999
    assert sum([t.state for t in d.turns] == expected_states[d.id] for d in dialogues) >= 997
