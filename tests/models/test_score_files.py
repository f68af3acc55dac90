"""Pairing of prediction files with references, and the memory use of `score` and `predict`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rehear.data_contracts.errors import RehearError
from rehear.models.scoring.counts import count_word_errors
from rehear.models.scoring.score_files import score_files

REFERENCES = "dialogue_id,turn,user\na,1,hello\na,2,north pier\na,3,thank you\nb,1,hello\nb,2,bye\n"


@pytest.fixture
def score_texts(tmp_path):
    def write_and_score(predictions, references=REFERENCES):
        (tmp_path / "gold.csv").write_text(references)
        (tmp_path / "predictions.csv").write_text(predictions)
        return score_files(tmp_path / "gold.csv", tmp_path / "predictions.csv")

    return write_and_score


def test_predictions_are_paired_by_dialogue_and_turn_id(score_texts):
    scores, warnings = score_texts("dialogue_id,turn,user\nb,2,bye\nc,1,x\na,3,thank you\na,2,north pier\n")
    assert scores == pytest.approx({"wer": 200 / 7, "ser": 40, "turns": 5})
    assert [warning[:21] for warning in warnings] == ["2 turns have no predi", "1 predicted dialogues"]


def test_complete_predictions_without_turn_ids_are_paired_in_order(score_texts):
    scores, [warning] = score_texts(re.sub(r",(\d|turn)", "", REFERENCES))
    assert scores["wer"] == 0
    assert warning.startswith("2 dialogues have different turn ids")


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        ("dialogue_id,turn,user\na,4,x\n", REFERENCES, "dialogue a: the predicted turn 4 has no reference"),
        ("dialogue_id,user\na,x\n", REFERENCES, "dialogue a: the predicted turn 0 has no reference"),
        ("dialogue_id,user\nc,x\n", REFERENCES, r"the predictions share no dialogue id .*first id: a"),
        ("dialogue_id,turn,user\na,1,x\nb,1,x\n", "dialogue_id,user\na,x\nb,x\nb,y\n", "the turns are numbered diff"),
    ],
)
def test_unpairable_predictions_are_rejected(score_texts, predictions, references, message):
    with pytest.raises(RehearError, match=f"predictions.csv: {message}"):
        score_texts(predictions, references)


def test_json_predictions_stay_utf8_under_another_encoding(tmp_path):
    (tmp_path / "gold.csv").write_text("dialogue_id,user\na,café\n", "cp1252")
    (tmp_path / "out.jsonl").write_text('{"id": "a", "turns": [{"user": "café"}]}', "utf-8")
    assert score_files(tmp_path / "gold.csv", tmp_path / "out.jsonl", encoding="cp1252")[0]["wer"] == 0


@pytest.mark.parametrize(
    ("token", "error_count"), [*((mark, 0) for mark in "-—–/*(')…"), ("--", 0), ("&", 1), ("$", 1)]
)
def test_lone_punctuation_is_not_a_word_but_a_spoken_symbol_is(token, error_count):
    assert count_word_errors("a b", f"a {token} b") == count_word_errors(f"a {token} b", "a b") == error_count


def measure_peak_memory(*arguments):
    """Return the peak resident kilobytes of a command. `ru_maxrss` would include those of the parent process."""
    script = "import sys; from rehear.flows.cli import app; app(sys.argv[1:], standalone_mode=False)\n"
    script += "print(open('/proc/self/status').read())"
    output = subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)], text=True)
    return int(re.search(r"VmHWM:\s*(\d+)", output)[1])


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs /proc")
@pytest.mark.parametrize(
    ("command", "row_count"), [("score", 2_500), pytest.param("predict", 5_000, marks=pytest.mark.slow)]
)
def test_ten_times_the_rows_take_at_most_one_and_a_half_times_the_memory(tmp_path, command, row_count):
    path, model_directory = tmp_path / "calls.csv", tmp_path / "model"
    model_directory.mkdir()
    (model_directory / "pipeline.json").write_text(json.dumps({"format_version": 1}))
    (model_directory / "names.json").write_text(json.dumps({"listed": {"": ["Rosepine"]}, "labels": {}}))
    arguments = [path, path] if command == "score" else [model_directory, path, "--out", tmp_path / "out.csv"]
    peaks = []
    for count in (row_count, 10 * row_count):
        # The dialogues are interleaved, so that none is complete before the last quarter of the file.
        rows = (f"{n % (count // 4)},{'Where to? ' * 80},to rose pine {n},to rose pine {n}\n" for n in range(count))
        path.write_text("dialogue_id,system,asr,user\n" + "".join(rows))
        peaks.append(measure_peak_memory(command, *arguments))
    assert peaks[1] <= 1.5 * peaks[0]
