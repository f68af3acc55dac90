"""Commands and flows replace no input, and expose no dialogue text."""

import csv
import json
import os
import shutil
import stat
import traceback
from pathlib import Path

import pytest
from prefect.client.orchestration import get_client

from rehear.data_contracts.config.train import TrainRequest
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.model_directory import ModelNames, PipelineConfig
from rehear.flows.cli import app
from rehear.flows.crawl import crawl
from rehear.flows.train import train

SECRETS = ["4111111111111111", "zebra7quartz", "jo.bloggs@example.org", "trustnoone"]
CALLS = "dialogue_id,asr,user\n1,to rose pine,to Rosepine\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    write_files({"calls.csv": CALLS, "logs/monday.csv": CALLS, "names.csv": "name\nRosepine\nNaturita\n"})
    Path("model").mkdir()
    PipelineConfig().save(Path("model"))
    ModelNames().save(Path("model"))
    umask = os.umask(0o022)
    yield
    os.umask(umask)


def write_files(contents):
    for name, content in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)


def read_files(directory="."):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def get_modes(*paths):
    return {stat.S_IMODE(Path(path).stat().st_mode) for path in paths}


def run_cli(command):
    app(command.split(), standalone_mode=False)


def run_training(out="new", report=None, names="names.csv"):
    return train(TrainRequest(dialogues=["calls.csv"], names=[names], out=out), report and Path(report))


@pytest.mark.parametrize(
    "command",
    [
        "predict model logs --out logs/monday.csv",
        "ingest logs --out logs/monday.csv",
        "transcribe logs --out logs/monday.csv",
        "speak logs --out logs/monday.csv",
        "predict model calls.csv --names names.csv --out names.csv",
        "predict model calls.csv --out model/names.json",
        "predict model calls.csv --out model/pipeline.json",
        "ingest calls.csv --out model/names.json",
        "run repair --out other",
        "run dstc2 --config report/config.toml --out report",
    ],
)
def test_command_rejects_output_and_changes_no_file(command):
    metrics = json.dumps({"format_version": 1, "title": "", "notes": []})
    write_files({"other/config.toml": "a = 1", "report/config.toml": "", "report/metrics.json": metrics})
    files = read_files()
    with pytest.raises(RehearError, match="choose another path"):
        run_cli(command)
    assert read_files() == files


@pytest.mark.parametrize("command", ["ingest", "predict model"])
@pytest.mark.parametrize(
    "file_name", ["out.csv", "existing.jsonl", "new/out.parquet", "logs/out.csv", "logs/out.jsonl"]
)
def test_output_file_is_private(command, file_name, capsys):
    write_files({"existing.jsonl": ""})
    run_cli(f"{command} logs --out {file_name}")
    assert get_modes(file_name) == {0o600}
    assert capsys.readouterr() == (f"{file_name}: 1 dialogues, 1 turns\n", "")


@pytest.mark.usefixtures("prefect_server")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"out": "project"}, "not a model directory"),
        ({"out": "model", "names": "model/names.json"}, "also an input"),
        ({"report": "project"}, "not a report directory"),
        ({"out": "model", "report": "model/report"}, "must be outside of --out"),
    ],
)
def test_train_rejects_output_and_changes_no_file(arguments, message):
    names = ("pipeline.json", "README.md", "tracker/issues.txt", "metrics.json", "config.toml")
    write_files({f"project/{name}": '{"stages": []}' for name in names} | {"model/names.json": '["Rosepine"]'})
    files = read_files()
    with pytest.raises(RehearError, match=message):
        run_training(**arguments)
    assert read_files() == files


def test_traceback_of_malformed_record_quotes_no_text():
    write_files({"bad.jsonl": json.dumps({"turns": [{"user": SECRETS[0]}]})})
    with pytest.raises(RehearError, match="id: Field required") as error_info:
        run_cli("ingest bad.jsonl --out out.jsonl")
    assert SECRETS[0][:8] not in "".join(traceback.format_exception(error_info.value))


@pytest.mark.usefixtures("prefect_server")
def test_crawl_rejects_output_that_is_a_source():
    write_files({"sources.toml": '[[source]]\nkind = "town"\npath = "list.parquet"', "list.parquet": "PAR1"})
    with pytest.raises(RehearError, match="also an input"):
        crawl(Path("sources.toml"), Path("list.parquet"))
    assert Path("list.parquet").read_text() == "PAR1"


@pytest.mark.usefixtures("prefect_server")
def test_train_exposes_no_secret_and_can_be_repeated_in_place(caplog):
    caplog.set_level("INFO", "rehear")
    text = f"to naturitta with {' and '.join(SECRETS)}"
    reference = text.replace("naturitta", "Naturita")
    rows = [(split, text, reference if split else "") for split in ("train", "train", "dev", "test", "")]
    with Path("calls.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("dialogue_id", "split", "asr", "user"), *((i, *r) for i, r in enumerate(rows))])
    Path("new").mkdir()
    Path("report").mkdir()
    run_training(report="report")
    for directory in map(Path, ("new", "report")):
        assert get_modes(*read_files(directory)) == {0o600}
        assert get_modes(directory, *filter(Path.is_dir, directory.rglob("*"))) == {0o700}

    with get_client(sync_client=True) as client:
        artifacts = [str(item.data) for item in client.read_artifacts() if (item.key or "").startswith("train-")]
    assert artifacts
    exposed_text = " ".join([*map(bytes.decode, read_files("new").values()), *artifacts, caplog.text]).lower()
    assert [secret for secret in SECRETS if secret in exposed_text] == []
    assert "naturitta" not in " ".join(artifacts)
    assert "naturitta" in Path("report/tables/repairs.md").read_text()

    # A file that a report entry links to, and the user's own files and links, survive.
    Path("report/report.html").unlink()
    Path("report/report.html").symlink_to("../logs/monday.csv")
    Path("new/logs").symlink_to("../logs")
    shutil.copy("names.csv", "new")
    assert run_training(report="report", names="new/names.csv").read_text().startswith("<!doctype html>")
    assert Path("logs/monday.csv").read_text() == CALLS
    assert (Path("new/logs").is_symlink(), Path("new/names.csv").exists()) == (True, True)
