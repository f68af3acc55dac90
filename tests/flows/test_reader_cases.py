"""Runs the commands on the external reader cases in `REHEAR_DATA/../cases/files`, and tests `--encoding`."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from rehear.data_contracts.readers.corpus import read_corpus
from rehear.flows.cli import main

FORMAT_1_MODEL = Path(__file__).parents[1] / "data/format-1/t5-model"


@pytest.fixture
def run_cli(monkeypatch, capsys, caplog, tmp_path):
    """Return a function from a command to its exit code, its stdout, and its errors and warnings."""
    monkeypatch.chdir(tmp_path)

    def invoke_main(command):
        monkeypatch.setattr(sys, "argv", ["rehear", *command.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        stdout, stderr = capsys.readouterr()
        return exit_info.value.code or 0, stdout, stderr + caplog.text

    return invoke_main


@pytest.fixture
def run_case(run_cli, corpus_directory, tmp_path):
    if not (case_directory := corpus_directory.parent / "cases/files").is_dir():
        pytest.skip(f"{case_directory} does not exist")
    shutil.copytree(case_directory, tmp_path, dirs_exist_ok=True)
    shutil.copytree(corpus_directory / "release-1/model", tmp_path / "model")
    return run_cli


def read_dialogues(name):
    return list(read_corpus([Path(name)]))


def test_commands_read_the_given_encoding(run_cli):
    Path("a.csv").write_text("dialogue_id,asr,user\n1,café,café\n", "cp1252")
    Path("names.txt").write_text("Zoë\n", "cp1252")
    for command in ("score a.csv", f"predict {FORMAT_1_MODEL} a.csv --names names.txt", "ingest a.csv --out b.jsonl"):
        exit_code, _, messages = run_cli(command)
        assert (exit_code, "--encoding cp1252" in messages) == (1, True)
        assert run_cli(f"{command} --encoding cp1252")[0] == 0
    assert read_dialogues("b.jsonl")[0].turns[0].user == "café"


TABLE_CASES = ["asr-status.csv", "asr-confidence.csv", "total-row.csv", "excel.xlsx", "excel-utf16.txt"]
TABLE_CASES += ["excel-cp1252.csv --encoding cp1252", "transcript-column.csv --column user=Transcript"]
CHAT_CASES = ["chat-message-key.json", "chat-parts.json", "chat-system-role.json --column assistant=system"]
CHAT_CASES += ["livekit-hang-up", "livekit-no-items", "livekit-no-items.jsonl", "livekit-summary.json"]
CHAT_CASES += [f"pipecat-{name}.json" for name in ("tool-result", "thought", "summary", "markers")]


@pytest.mark.parametrize("arguments", TABLE_CASES + CHAT_CASES)
def test_case_is_read_like_the_clean_file(run_case, arguments):
    assert run_case(f"ingest {arguments} --out out.jsonl")[0] == 0
    [dialogue], [expected] = map(
        read_dialogues, ("out.jsonl", "clean.csv" if arguments in TABLE_CASES else "chat-clean.json")
    )
    assert dialogue.turns == expected.turns


@pytest.mark.parametrize(
    ("arguments", "metric", "expected"),
    [
        ("clean.csv", "wer", 42.86),
        ("pandas-nbest.csv", "oracle_wer", 0),
        ("pandas-scored-nbest.csv", "oracle_wer", 0),
        ("pandas-array.csv", "oracle_wer", 0),
        ("punctuation.csv", "wer", 0),
        ("turns-reference.csv turns-predictions.csv", "wer", 20),
    ],
)
def test_case_has_the_expected_score(run_case, arguments, metric, expected):
    assert json.loads(run_case(f"score {arguments} --json")[1])[metric] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("score turn-blank.csv", "line 4"),
        ("score turn-duplicate.csv", "duplicate turn 1"),
        ("score short-row.csv", "line 2"),
        ("score transcript-column.csv", "Transcript"),
        ("score excel-cp1252.csv", "--encoding cp1252"),
        ("score chat-system-role.json", "the role 'system'"),
        ("score nested.json", "nested deeper"),
        ("predict model --say lerwick --names names-tabs.txt", "tabs"),
    ],
)
def test_case_is_rejected_with_its_file_and_cause(run_case, command, cause):
    exit_code, _, messages = run_case(command)
    assert exit_code == 1
    assert command.split()[-1] in messages
    assert cause in messages


def test_cases_keep_slots_quotes_and_files(run_case):
    assert read_dialogues("state-commas.csv")[0].turns[0].state == {"branch": "Rosepine", "time": "6:00"}
    assert [turn.one_best for turn in read_dialogues("quotes.tsv")[0].turns] == ['"rose pine', 'yes please"']
    assert read_dialogues("quoted-word.tsv")[0].turns[0].one_best == '"rose pine" please'
    assert [h.score for h in read_dialogues("pandas-scored-nbest.csv")[0].turns[0].hypotheses] == [-0.2, -1.5]
    assert [dialogue.id for dialogue in read_dialogues("directory")] == ["1", "2"]


@pytest.mark.parametrize("output_name", ["out.csv", "out.jsonl", "out.parquet"])
def test_cases_keep_turn_numbers_and_silent_turns(run_case, output_name):
    for command in ("predict model", "ingest"):
        assert run_case(f"{command} turn-numbers.csv --out {output_name}")[0] == 0
        assert read_dialogues(output_name)[0].turn_ids == (2, 4)
    assert run_case(f"ingest silent-turn.jsonl --out {output_name}")[0] == 0
    assert json.loads(run_case(f"score {output_name} --json")[1])["wer"] == pytest.approx(200 / 3)
