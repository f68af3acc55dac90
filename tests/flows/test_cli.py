import json
import sys

import pytest

from rehear.data_contracts.artifacts import CacheKeyInputs
from rehear.data_contracts.readers.corpus import write_corpus
from rehear.flows.cli import main
from rehear.tasks.store.artifact_store import Store
from support.factories import make_restaurant_dialogues, write_archive, write_dstc2


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def invoke_main(command):
        monkeypatch.setattr(sys, "argv", ["rehear", *command.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or 0, *capsys.readouterr()

    return invoke_main


@pytest.mark.parametrize(
    "command",
    [
        "",
        "run",
        "crawl",
        "ingest",
        "score",
        "train",
        "predict",
        "speak",
        "transcribe",
        "serve",
        "store",
        "store ls",
        "store show",
        "store gc",
    ],
)
def test_help_lists_examples_for_every_command(run_cli, command):
    exit_code, stdout, _ = run_cli(f"{command} --help")
    assert exit_code == 0
    assert f"Examples:\n    rehear {command}" in stdout


def test_score_is_identical_for_a_corpus_and_its_ingested_formats(run_cli, tmp_path):
    write_archive(
        write_dstc2(make_restaurant_dialogues(2, "train") + make_restaurant_dialogues(3, "dev"), tmp_path / "corpus"),
        tmp_path / "a.tar.gz",
    )
    assert run_cli("ingest a.tar.gz --split dev --out dev.parquet") == (0, "dev.parquet: 3 dialogues, 9 turns\n", "")
    assert run_cli("ingest dev.parquet --out dev.jsonl.gz")[0] == 0
    references = ("a.tar.gz --split dev", "corpus --split dev", "dev.parquet", "dev.jsonl.gz")
    [output] = {run_cli(f"score {reference} --json")[1] for reference in references}
    assert json.loads(output).keys() == {"wer", "ser", "oracle_wer", "turns"}
    assert (json.loads(output)["oracle_wer"], json.loads(output)["turns"]) == (0, 9)


def test_score_reports_missing_predictions_on_stderr(run_cli, tmp_path):
    write_corpus(make_restaurant_dialogues(4), tmp_path / "gold.jsonl")
    write_corpus(make_restaurant_dialogues(3), tmp_path / "partial.jsonl")
    exit_code, stdout, stderr = run_cli("score gold.jsonl partial.jsonl --json")
    assert (exit_code, json.loads(stdout)["frame_accuracy"], json.loads(stdout)["ser"]) == (0, 75, 25)
    assert stderr == "3 turns have no prediction and count as errors.\n"
    assert "Frame accuracy           75.00" in run_cli("score gold.jsonl partial.jsonl")[1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("score absent.jsonl", "absent.jsonl: no such file"),
        ("score text.jsonl", "requires hypotheses ('asr') and transcripts"),
        ("score text.jsonl acts.jsonl", "acts.jsonl: shares none of"),
        ("score", "Missing argument"),
        ("ingest text.jsonl --out a.xlsx", "must end in .parquet"),
        ("ingest text.jsonl --out text.jsonl", "also an input"),
        ("run dstc3", "'dstc3' is not one of"),
        ("run dstc2 --only nothing", "no row 'nothing'; the rows are semantic-truth,"),
        ("run dstc2 --config absent.toml", "absent.toml: No such file"),
        ("run dstc2 --config text.jsonl", "text.jsonl: not valid TOML"),
        ("store show x", "no artifacts"),
    ],
)
def test_cli_error_prints_one_line_and_exits_non_zero(run_cli, tmp_path, command, message):
    (tmp_path / "text.jsonl").write_text('{"id": "a", "turns": [{"user": "hello"}]}')
    (tmp_path / "acts.jsonl").write_text('{"id": "a", "turns": [{"acts": "hello()"}]}')
    exit_code, stdout, stderr = run_cli(command)
    assert (exit_code > 0, stdout, stderr.count("\n")) == (True, "", 1)
    assert message in stderr


def test_store_commands_list_verify_and_delete_artifacts(run_cli):
    key_inputs = CacheKeyInputs(step="greet", config={"seed": 4}, inputs={}, code="c")
    artifact = Store().build_artifact(key_inputs, lambda workspace: (workspace.out / "a").write_text("hello")).artifact
    assert artifact.key in run_cli("store ls --step greet")[1]
    assert artifact.key not in run_cli("store ls --step train")[1]
    assert json.loads(run_cli("store show greet")[1])["config"] == {"seed": 4}
    (artifact.path / "a").write_text("jello")
    assert "corrupt" in run_cli("store ls")[1]
    assert run_cli("store show greet")[0] == 1
    assert run_cli("store gc")[1] == "Freed 0 bytes\n"
    assert artifact.key in run_cli("store gc --days 0")[1]
    assert Store().list_keys() == []
