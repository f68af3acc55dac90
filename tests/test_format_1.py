"""Files that format version 1 wrote still open, and give the same results."""

import json
import runpy
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
from safetensors import safe_open

from rehear.data_contracts.name_dictionary import read_dictionary
from rehear.data_contracts.readers.corpus import read_corpus
from rehear.data_contracts.readers.dialogue_file import serialize_dialogue
from rehear.data_contracts.turns_table import load_dialogues
from rehear.models import Pipeline
from rehear.models.augmentation.asr_simulation import read_error_models, simulate_hypotheses
from rehear.models.modeling.loading import load_language_model
from rehear.models.pipeline.turn_processor import TurnProcessor
from rehear.models.scoring.score_files import score_files
from rehear.models.training.checkpoint import TrainerState
from rehear.tasks.store.artifact_store import Store

FIXTURES = Path(__file__).parent / "data/format-1"


def read_fixture(name):
    return list(read_corpus([FIXTURES / name]))


@pytest.mark.parametrize("has_export", [True, False])
@pytest.mark.parametrize("name", ["t5-model", "gpt2-model"])
def test_model_directory_gives_the_recorded_predictions(tmp_path, name, has_export):
    ignore = None if has_export else shutil.ignore_patterns("int8")
    pipeline = Pipeline.load(shutil.copytree(FIXTURES / name, tmp_path / name, ignore=ignore))
    # Release 1 applied every edit, including the multi-task model's wrong ones.
    config = pipeline.processor.config.model_copy(update={"correction": 0})
    pipeline.processor = TurnProcessor(config, pipeline.processor.models)
    predictions = list(pipeline.predict(read_fixture("dialogues.jsonl")))
    assert predictions == read_fixture(f"{name}.predictions.jsonl")


@pytest.mark.parametrize("name", ["t5-model/corrector", "t5-model/tracker", "gpt2-model/corrector"])
def test_tensor_names_match_the_stored_ones(name):
    parameter_names = set(load_language_model(FIXTURES / name).state_dict())
    for prefix in ("model", "heads"):
        with safe_open(FIXTURES / name / f"{prefix}.safetensors", "pt") as file:
            stored_names = {f"{prefix}.{key}" for key in file.keys()}  # noqa: SIM118 (not a dict)
        assert stored_names
        assert stored_names <= parameter_names


def test_saved_dialogue_resumes_with_its_state_and_names():
    saved = (FIXTURES / "saved-dialogue.json").read_text()
    conversation = Pipeline.load(FIXTURES / "t5-model").resume(saved)
    assert json.loads(conversation.to_json()).items() >= json.loads(saved).items()
    assert conversation.hear("what's the dress").state == json.loads(saved)["state"] != {}


def test_error_models_give_the_recorded_hypotheses():
    expected = read_fixture("simulated.jsonl")
    assert list(simulate_hypotheses(expected, read_error_models(FIXTURES / "channel.json"), 0)) == expected


def test_trainer_state_keeps_its_fields():
    fields = json.loads((FIXTURES / "history.json").read_text())
    assert asdict(TrainerState(**fields)) == fields


def test_artifact_passes_verification(store_directory):
    shutil.copytree(FIXTURES / "store", store_directory)
    [key] = Store().list_keys()
    assert len(list(load_dialogues(Store().verify_artifact(key).artifact.path))) == 10


@pytest.fixture
def expected(corpus_directory, tmp_path, monkeypatch):
    """Return the results of release 1, with a copy of its files as the working directory."""
    directory = shutil.copytree(corpus_directory / "release-1", tmp_path / "release-1")
    monkeypatch.chdir(directory)
    return json.loads((directory / "expected.json").read_text())


def replay_case(conversation, case):
    result = conversation.hear(case["hypotheses"])
    stages = [repair.stage for repair in result.repairs]
    return case | {"transcript": result.transcript, "state": result.state, "repair_stages": stages}


def test_release_1_model_gives_the_recorded_results(expected):
    pipeline = Pipeline.load("model")
    assert [replay_case(pipeline.start(), case) for case in expected["hear"]] == expected["hear"]


def test_release_1_dialogue_resumes(expected):
    conversation = Pipeline.load("model").resume(Path("saved-dialogue.json").read_text())
    assert [replay_case(conversation, case) for case in expected["resume"]] == expected["resume"]


def test_release_1_turns_table_opens(expected):
    dialogues = read_corpus([Path("turns.parquet")])
    assert [json.loads(serialize_dialogue(dialogue)) for dialogue in dialogues] == expected["turns_dialogues"]
    assert score_files(Path("turns.parquet"), None)[0] == pytest.approx(expected["turns_score"], abs=0.005)


def test_release_1_dictionary_opens(expected):
    entries = read_dictionary(Path("names.parquet"))
    rows = json.loads(json.dumps([entry._asdict() for entry in entries], default=str))
    assert [{key: row[key] for key in expected["dictionary_rows"][0]} for row in rows] == expected["dictionary_rows"]
    pipeline = Pipeline.load("model")
    pipeline.add_names(entry.name for entry in entries)
    transcripts = expected["dictionary_transcripts"]
    assert {text: pipeline.start().hear(text).transcript for text in transcripts} == transcripts


@pytest.mark.parametrize("name", ["pipeline.py", "repair_names.py", "repair_times.py"])
def test_release_1_program_gives_the_recorded_values(expected, name):
    variables, values = runpy.run_path(f"programs/{name}"), expected["programs"][name]
    assert {expression: eval(expression, variables) for expression in values} == values
