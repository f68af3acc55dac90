"""Which paths may be written, with links, input directories, models and reports."""

import os
import shutil
from pathlib import Path

import pytest

from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.model_directory import ModelNames, PipelineConfig
from rehear.data_contracts.output_paths import MODEL_DIRECTORY, REPORT_DIRECTORY, prepare_output_path

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (
        "calls.csv",
        "linked.csv",
        "old.csv",
        "logs/week/monday.csv",
        "model/notes.csv",
        "model/tracker/rehear.json",
    ):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)
    PipelineConfig().save(Path("model"))
    ModelNames().save(Path("model"))
    Path("hard.csv").hardlink_to("calls.csv")
    Path("hard-monday.csv").hardlink_to("logs/week/monday.csv")
    links = {"soft.csv": "calls.csv", "logs/link.csv": "../linked.csv", "alias": "logs", "latest": "model"}
    for link, target in (links | {"soft.json": "model/names.json"}).items():
        Path(link).symlink_to(target)


@pytest.mark.parametrize(
    ("output_path", "input_path"),
    [
        ("calls.csv", "calls.csv"),
        ("logs/../calls.csv", "calls.csv"),
        ("absent/../calls.csv", "calls.csv"),
        ("soft.csv", "calls.csv"),
        ("calls.csv", "soft.csv"),
        ("hard.csv", "calls.csv"),
        ("logs/week/monday.csv", "logs"),
        ("alias/week/monday.csv", "logs"),
        ("logs/week/monday.csv", "alias"),
        ("hard-monday.csv", "logs"),
        ("linked.csv", "logs"),
    ],
)
def test_output_file_that_is_an_input_is_rejected(output_path, input_path):
    with pytest.raises(RehearError, match="also an input"):
        prepare_output_path(Path(output_path), [None, "absent.csv", input_path])


@pytest.mark.parametrize(
    "output_path",
    ["model/names.json", "latest/pipeline.json", "soft.json", "model/tracker/new.json", "model/README.md"],
)
def test_part_of_any_model_is_rejected(output_path):
    with pytest.raises(RehearError, match="part of the model"):
        prepare_output_path(Path(output_path))


@pytest.mark.parametrize("output_path", ["old.csv", "new/a/b.csv", "logs/new.csv", "model/notes.csv", "names.json"])
def test_unrelated_or_new_output_file_is_accepted(output_path):
    prepare_output_path(Path(output_path), ["calls.csv", "logs", "model"])
    assert Path(output_path).parent.is_dir()


def test_output_file_that_is_a_directory_or_pipe_is_rejected():
    os.mkfifo("pipe.csv")
    for name in ("logs", "pipe.csv"):
        with pytest.raises(RehearError, match="not a regular file"):
            prepare_output_path(Path(name))


@pytest.mark.skipif(os.geteuid() == 0, reason="root ignores write protection")
def test_write_protected_output_file_is_rejected():
    Path("old.csv").chmod(0o400)
    with pytest.raises(RehearError, match="no write permission"):
        prepare_output_path(Path("old.csv"))


@pytest.mark.parametrize(
    ("directory_format", "file_name", "content"),
    [
        (MODEL_DIRECTORY, "pipeline.json", '{"stages": ["build"], "format_version": 1}'),
        (MODEL_DIRECTORY, "pipeline.json", "[" * 100_000),
        (MODEL_DIRECTORY, "notes.txt", ""),
        (REPORT_DIRECTORY, "metrics.json", '{"loss": 1}'),
        (REPORT_DIRECTORY, "config.toml", ""),
        (REPORT_DIRECTORY, "tables", ""),
    ],
    ids=lambda value: getattr(value, "name", None) or value[:20],
)
def test_directory_of_another_program_is_rejected(directory_format, file_name, content):
    Path("logs", file_name).write_text(content)
    with pytest.raises(RehearError, match=f"not a {directory_format.name} directory"):
        prepare_output_path(Path("logs"), (), directory_format)


def test_model_is_replaceable_unless_it_contains_an_input():
    prepare_output_path(Path("model"), ["model/notes.csv"], MODEL_DIRECTORY)
    for input_path in ("model/names.json", "soft.json", "model/tracker", "."):
        with pytest.raises(RehearError, match="also an input"):
            prepare_output_path(Path("model"), [input_path], MODEL_DIRECTORY)


def test_model_with_a_user_directory_of_a_reserved_name_is_rejected():
    shutil.copytree("logs", "model/corrector")
    with pytest.raises(RehearError, match="corrector: rehear did not write"):
        prepare_output_path(Path("model"), (), MODEL_DIRECTORY)


def test_format_1_model_is_replaceable_with_corrupt_config():
    shutil.copytree(ROOT / "tests/data/format-1/t5-model", "old")
    Path("old/pipeline.json").write_text("{")
    assert MODEL_DIRECTORY.is_instance(Path("old"))


def test_committed_reports_are_replaceable_and_consist_of_entries():
    directories = [path.parent for path in ROOT.glob("results/*/report.html")]
    assert directories
    for directory in directories:
        assert REPORT_DIRECTORY.is_instance(directory)
        assert REPORT_DIRECTORY.list_entries(directory) == sorted(directory.iterdir())
