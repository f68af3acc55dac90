"""The `correct`, `keyterms` and `score` commands on vendors' responses."""

import json
from pathlib import Path

import pytest

from rehear.data_contracts.errors import RehearError
from rehear.flows.cli import app
from support.imports import list_imported_modules
from support.vendor_responses import make_deepgram_batch


@pytest.fixture(autouse=True)
def create_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    Path("in/call.json").write_text(json.dumps(make_deepgram_batch("A train to rose pine.")))
    Path("in/talk.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nA train to rose pine.\n")
    Path("names.txt").write_text("Lerwick\nRosepine\n")


def run_app(command):
    app(command.split(), standalone_mode=False)


def test_commands_run_without_the_training_and_parquet_libraries():
    commands = [
        ["correct", "in", "--names", "names.txt", "--out", "out"],
        ["keyterms", "in/call.json", "--names", "names.txt", "--vendor", "deepgram", "--out", "terms.json"],
    ]
    loaded = list_imported_modules(
        f"from rehear.flows.cli import app\nfor a in {commands}: app(a, standalone_mode=False)"
    )
    assert not loaded & {"torch", "transformers", "prefect", "scrapy", "pyarrow", "pandas"}
    assert Path("out/talk.srt").read_text().endswith("02,000\nA train to Rosepine.\n")
    assert Path("out/call.json").stat().st_mode & 0o777 == 0o600
    assert json.loads(Path("terms.json").read_text()) == {"keyterm": ["Rosepine"]}


def test_score_takes_a_response_as_predictions(capsys):
    Path("references.csv").write_text("dialogue_id,user\ncall,a train to rosepine\n")
    run_app("correct in/call.json --names names.txt --out out/")
    for path, expected_wer in [("in/call.json", 50), ("out/call.json", 0)]:
        run_app(f"score references.csv {path} --json")
        assert json.loads(capsys.readouterr().out.splitlines()[-1])["wer"] == expected_wer


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("correct in/call.json --names names.txt --out in", "also an input"),
        ("correct in --names names.txt --out in/out", "inside the input directory"),
        ("correct in/talk.srt --names names.txt --out talk.vtt", "same suffix"),
        ("correct in/talk.srt --out talk.srt", "pass --names"),
        ("keyterms in/call.json --names names.txt --vendor aws --out names.txt", "also an input"),
        ("keyterms in/call.json --names names.txt --vendor aws --recogniser other", "no hypotheses"),
    ],
)
def test_invalid_arguments_are_rejected_and_change_no_file(command, message):
    contents = {path: path.read_bytes() for path in Path().rglob("*.*")}
    with pytest.raises(RehearError, match=message):
        run_app(command)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == contents
