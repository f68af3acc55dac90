"""Tests Table 3's baselines as rows of a user's own experiment, with a Prefect server and tiny models."""

import json
from dataclasses import replace

import pytest

from rehear.data_contracts.artifacts import Source
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.paths import get_home_directory
from rehear.data_contracts.readers.corpus import read_corpus, write_corpus
from rehear.flows.components.experiment import ExperimentContext
from rehear.flows.dstc11 import dstc11
from rehear.flows.dstc11_schema import check_d3st_base_model, load_slot_descriptions
from rehear.flows.experiments import load_dstc11
from rehear.models import Pipeline
from rehear.tasks.store.artifact_store import Store
from support.factories import make_train_booking_dialogues, write_encoder

CONFIG = """
inherit = false
name = "rail-line"
title = "Rail line"
headline = "plain"
baseline = "plain"
precision = "float32"
times_like = ["0:47 am"]
slots.train-destination = ["place"]
replaced_slots = []
slot_schema = {{ path = "schema.json", rename.destination = "train-destination" }}
data.written = "train.jsonl"
data.conditions.calls = {{ label = "calls", recognisers = "whisper", train = "train.jsonl", dev = "dev.jsonl", \
test = "test.jsonl" }}
first_stage.copies = 0
corrector = {{}}
correctors = {{}}

[tracker]
base_model = "{t5}"
text = "transcript"
copies = 0
model.output_tokens = 30
training = {{ learning_rate = 1e-2, dropout = 0.0, batch_tokens = 300, evaluations = 1 }}

[rows]
plain = {{ label = "Plain" }}
d3st = {{ label = "D3ST", table = 3, tracker = {{ model.format = "d3st", epochs = {d3st_epochs} }} }}
trippy = {{ label = "TripPy", table = 3, tracker = {{ architecture = "trippy", base_model = "bert", epochs = 12 }} }}
"""


def run_experiment(directory, base_model, *assignments, d3st_epochs, only):
    for split, count in (("train", 20), ("dev", 4), ("test", 5)):
        dialogues = [replace(d, split=None) for d in make_train_booking_dialogues(count, split)]
        write_corpus(dialogues, directory / f"{split}.jsonl")
    write_encoder(directory / "bert")
    slot = {"name": "destination", "description": "train to", "is_categorical": True, "possible_values": ["ely"]}
    (directory / "schema.json").write_text(json.dumps([{"slots": [slot]}]))
    (directory / "rail.toml").write_text(CONFIG.format(t5=base_model("t5"), d3st_epochs=d3st_epochs))
    page_path = dstc11(load_dstc11("quick", directory / "rail.toml", assignments), directory / "no-data", only)
    return page_path, json.loads(page_path.with_name("metrics.json").read_text())


@pytest.mark.slow
def test_own_corpus_runs_baselines_under_own_name(prefect_server, base_model, tmp_path):
    page_path, metrics = run_experiment(tmp_path, base_model, d3st_epochs=0.2, only=["d3st", "trippy"])
    assert page_path.parent.name.startswith("rail-line-")
    assert metrics["test_history"] == {"calls test": ""}
    assert not any(text in page_path.read_text() for text in ("MultiWOZ", "D3ST-XXL"))

    rows, tables = metrics["rows"], page_path.parent / "tables"
    assert rows["trippy"]["written_dev"]["metrics"]["jga"] == 100
    assert rows["trippy"]["scores"]["calls dev"]["metrics"]["jga"] < 100
    table = (tables / "table-3.md").read_text()
    for label in ("D3ST", "TripPy"):
        [line] = (line for line in table.splitlines() if line.startswith(f"| {label} |"))
        assert line.count("[") == 5
    assert "derived from the system's text" in table
    assert "TripPy" not in (tables / "results.md").read_text()
    tracker_path = Store().get_artifact_path(metrics["training"]["tracker of d3st"]["model"]) / "tracker.json"
    assert json.loads(tracker_path.read_text())["descriptions"] == [
        {"name": "train-destination", "description": "train to", "values": []},
        {"name": "train-leaveat", "description": "train leaveat", "values": ["0:47 am", "3:08 pm"]},
    ]


@pytest.mark.slow
def test_d3st_headline_learns_and_is_saved_as_model(prefect_server, base_model, tmp_path):
    _, metrics = run_experiment(tmp_path, base_model, "headline=d3st", d3st_epochs=60, only=["d3st"])
    assert metrics["rows"]["d3st"]["written_dev"]["metrics"]["jga"] > 30
    [model_directory] = get_home_directory().glob("models/rail-line-*")
    assert Pipeline.load(model_directory).start().hear("a train to uvalde").state == {"train-destination": "uvalde"}


@pytest.mark.parametrize(
    ("preset", "encoder"), [("quick", "distilbert"), ("cpu", "distilbert"), ("paper", "google-bert")]
)
def test_preset_has_baselines_of_table_3(preset, encoder):
    experiment = load_dstc11(preset)
    configs = [experiment.resolve_tracker_config(row) for row in experiment.rows.values() if row.table == 3]
    assert [(config.model.format, config.copies) for config in configs[:2]] == [("d3st", 0), ("d3st", 100)]
    assert (configs[2].architecture, configs[2].base_model.partition("/")[0]) == ("trippy", encoder)


def test_preset_schema_describes_every_multiwoz_slot(corpus_directory):
    experiment = load_dstc11("cpu")
    context = ExperimentContext(
        "t", corpus_directory, ["d3st"], False, None, None, lambda path: Source(str(corpus_directory / path), "")
    )
    values = {slot.name: slot.values for slot in load_slot_descriptions(experiment, context)}
    dialogues = read_corpus([corpus_directory / "spoken/train.jsonl.gz"])
    assert {slot for d in dialogues for turn in d.turns for slot in turn.state} <= values.keys()
    assert ("monday" in values["hotel-day"], values["train-departure"]) == (True, ())


def test_unsuitable_baseline_settings_are_rejected(base_model):
    with pytest.raises(RehearError, match="headline: 'trippy' has a TripPy tracker"):
        load_dstc11("quick", None, ["headline=trippy"])
    with pytest.raises(RehearError, match=r"format='d3st' requires .* got a gpt2 model"):
        check_d3st_base_model(Source(base_model("gpt2"), ""))
