"""`rehear api` and `rehear export`, as a user runs them."""

import shutil
import stat
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from rehear.models import Pipeline, RehearError, read_corpus
from rehear.models.serving.export import export_model_directory
from support.cli_process import finish_command, run_command, start_command, wait_until

DATA_DIRECTORY = Path(__file__).parent.parent / "data/format-1"


@contextmanager
def start_api(*arguments, **environment):
    process = start_command("api", *arguments, "--port", 0, **environment)
    try:
        with httpx.Client(base_url=process.stdout.readline().strip(), timeout=60) as client:
            yield client
    finally:
        process.terminate()
        stderr = finish_command(process).stderr
        assert "Traceback" not in stderr
        assert "old mill" not in stderr


@pytest.mark.parametrize("model_arguments", [pytest.param([], marks=pytest.mark.slow), [DATA_DIRECTORY / "t5-model"]])
def test_api_applies_changed_name_list_without_restart(tmp_path, model_arguments):
    (names_path := tmp_path / "names.csv").write_text("name,aliases\nRosepine,the old mill\n")
    with start_api(*model_arguments, "--names", names_path, REHEAR_API_TOKEN="secret") as client:

        def get_transcript():
            turn, headers = {"asr": "a train to the old mill"}, {"Authorization": "Bearer secret"}
            return client.post("/v1/turns", json=turn, headers=headers).raise_for_status().json()["transcript"]

        assert client.base_url.host == "127.0.0.1"
        assert client.get("/metrics").status_code == 401
        assert "Rosepine" in get_transcript()
        names_path.write_text("")
        wait_until(lambda: client.get("/health").json()["invalid_name_lists"] == 1)
        assert "Rosepine" in get_transcript()
        names_path.write_text("name\nNaturita\nZennor\n")
        wait_until(lambda: client.get("/health").json() == {"status": "ok", "name_count": 2, "invalid_name_lists": 0})
        assert "Rosepine" not in get_transcript()


def list_files(directory):
    return {path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()}


def predict_results(model_directory):
    return list(Pipeline.load(model_directory).iterate_results(read_corpus([DATA_DIRECTORY / "dialogues.jsonl"])))


@pytest.fixture
def model_copy(tmp_path):
    return shutil.copytree(DATA_DIRECTORY / "t5-model", tmp_path / "model")


@pytest.mark.parametrize("model_name", ["t5-model", "gpt2-model"])
def test_export_gives_same_results_without_transformers_weights(tmp_path, model_name):
    export_model_directory(DATA_DIRECTORY / model_name, tmp_path / "export")
    assert predict_results(tmp_path / "export") == predict_results(DATA_DIRECTORY / model_name)
    assert not list((tmp_path / "export").rglob("*.safetensors"))


def test_export_command_copies_only_inference_files_for_owner(tmp_path, model_copy):
    (model_copy / "calls.csv").write_text("private")
    assert run_command("export", model_copy, "--out", tmp_path / "export").returncode == 0
    files = list_files(tmp_path / "export")
    assert {name for name in files if "/" not in name} == {"pipeline.json", "names.json"}
    assert {name for name in files if name.startswith("tracker/") and "int8" not in name} == {
        f"tracker/{name}.json" for name in ("checksums", "rehear", "tokenizer", "tracker")
    }
    assert stat.S_IMODE((tmp_path / "export").stat().st_mode) == 0o700


def test_export_retains_weights_of_model_without_ctranslate2_export(tmp_path, model_copy):
    shutil.rmtree(model_copy / "tracker/int8")
    export_model_directory(model_copy, tmp_path / "export")
    assert list_files(tmp_path / "export/tracker") == {"checksums.json", *list_files(model_copy / "tracker")}
    assert not (tmp_path / "export/corrector/model.safetensors").exists()


def test_export_replaces_previous_export_and_retains_user_files(tmp_path):
    export_model_directory(DATA_DIRECTORY / "t5-model", tmp_path / "export")
    (tmp_path / "export/Dockerfile").write_text("FROM python")
    export_model_directory(DATA_DIRECTORY / "gpt2-model", tmp_path / "export")
    assert not (tmp_path / "export/tracker").exists()
    assert (tmp_path / "export/Dockerfile").read_text() == "FROM python"


@pytest.mark.parametrize("output_name", ["model", "model/tracker/export", ".", "other-model"])
def test_export_rejects_output_that_would_replace_other_files(tmp_path, model_copy, output_name):
    shutil.copytree(DATA_DIRECTORY / "gpt2-model", tmp_path / "other-model")
    files = list_files(tmp_path)
    with pytest.raises(RehearError, match="choose another path"):
        export_model_directory(model_copy, tmp_path / output_name)
    assert list_files(tmp_path) == files


def test_export_of_corrupt_model_writes_nothing(tmp_path, model_copy):
    (model_copy / "tracker/int8/model.bin").write_bytes(b"truncated")
    with pytest.raises(RehearError, match="model"):
        export_model_directory(model_copy, tmp_path / "export")
    assert not (tmp_path / "export").exists()
