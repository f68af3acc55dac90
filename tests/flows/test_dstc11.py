"""Tests the DSTC11 flow end to end, with a Prefect server and tiny models."""

import gzip
import json
import shutil
from dataclasses import replace

import pytest

from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.paths import get_home_directory
from rehear.data_contracts.readers.corpus import read_corpus, write_corpus
from rehear.flows.dstc11 import dstc11
from rehear.flows.experiments import load_dstc11
from rehear.models import Pipeline, speech
from rehear.models.scoring.score_files import score_files
from rehear.tasks.store.artifact_store import Store
from support.factories import (
    TOWNS,
    format_challenge_text,
    make_train_booking_dialogues,
    write_dstc11_experiment,
    write_hdf5,
)


class ExperimentFixture:
    def __init__(self, directory):
        self.directory = directory

    def run(self, *overrides, only=None, config=None, beside=None):
        initial_keys = set(Store().list_keys())
        experiment = load_dstc11("quick", config or self.directory / "tiny.toml", overrides)
        self.page_path = dstc11(experiment, self.directory / "data", only, beside=beside)
        self.computed_steps = sorted(key.rpartition("-")[0] for key in set(Store().list_keys()) - initial_keys)
        return json.loads((self.page_path.parent / "metrics.json").read_text())


@pytest.fixture(scope="module")
def initial_run(prefect_server, base_model, tmp_path_factory):
    experiment = ExperimentFixture(write_dstc11_experiment(tmp_path_factory.mktemp("dstc11"), base_model("t5")))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("REHEAR_STORE", str(experiment.directory / "store"))
        experiment.metrics = experiment.run()
    return experiment


@pytest.fixture
def experiment(initial_run, tmp_path):
    shutil.copytree(initial_run.directory, tmp_path, dirs_exist_ok=True)
    return ExperimentFixture(tmp_path)


def test_flow_renders_tables_1_to_6_from_files(initial_run):
    rows, report_directory = initial_run.metrics["rows"], initial_run.page_path.parent
    assert all(row["scores"] for row in rows.values() if row["table"] != 3)
    assert rows["all-corrections"]["written_dev"] == rows["transcript-states"]["scores"]["stand-in dev"]
    assert [initial_run.computed_steps.count(step) for step in ("train_corrector", "train_tracker")] == [5, 1]
    labels = [step["label"] for step in initial_run.metrics["steps"]]
    assert sum(label.startswith("0/track_states:") and label.endswith("test") for label in labels) == 2
    assert (
        rows["corrector-4-text"]["scores"]["stand-in dev"]["metrics"]["rouge1"]
        > rows["asr2-text"]["scores"]["stand-in dev"]["metrics"]["rouge1"]
    )
    headline, baseline = (rows[name]["scores"]["stand-in test"] for name in ("all-corrections", "no-correction"))
    assert headline["gain"] == pytest.approx(headline["metrics"]["jga"] - baseline["metrics"]["jga"])
    assert {"name_accuracy", "time_accuracy", "slot_accuracy"} < headline["metrics"].keys()

    for name in ("all-corrections.jsonl.gz", "submission.json"):
        scores, _ = score_files(
            initial_run.directory / "data/spoken/test.jsonl.gz", report_directory / "predictions/stand-in" / name
        )
        assert scores["jga"] == headline["metrics"]["jga"]
    predictions_path = report_directory / "predictions/stand-in/all-corrections.jsonl.gz"
    dialogue = json.loads(gzip.decompress(predictions_path.read_bytes()).splitlines()[0])
    assert (dialogue.keys(), dialogue["turns"][0].keys()) == ({"id", "turns"}, {"state"})
    page = initial_run.page_path.read_text()
    for text in (
        *(f"Table {n}: " for n in range(1, 7)),
        "(37.49)",
        "D3ST-XXL (100x), quoted",
        "stands in for the challenge",
        "<ins>",
        "its states at least",
    ):
        assert text in page
    assert "not the challenge" in (report_directory / "tables/table-6.md").read_text()
    pipeline = Pipeline.load(next(get_home_directory().glob("models/dstc11-*")))
    assert pipeline.start().hear({"whisper": "Thank you."}).transcript == "Thank you."


def test_recipe_predictions_match_saved_model(experiment, initial_run):
    # Start from the trained tracker: a short run from random weights does not learn state tracking.
    base_model_override = (
        f"best.base_model={Store().get_artifact_path(initial_run.metrics['training']['tracker']['model'])}"
    )
    initial_models = set(get_home_directory().glob("models/dstc11-*"))
    metrics = experiment.run(base_model_override, only=["best", "all-corrections"])
    recipe, report_directory = metrics["best"], experiment.page_path.parent
    [model_directory] = set(get_home_directory().glob("models/dstc11-*")) - initial_models
    pipeline = Pipeline.load(model_directory)
    references = list(read_corpus([experiment.directory / "data/spoken/test.jsonl.gz"]))
    input_builders = {
        "best": lambda turn: {name: hypotheses[0].text for name, hypotheses in turn.asr.items()},
        "best-written": lambda turn: {"typed": turn.user},
    }
    for name, build_input in input_builders.items():
        saved_turns = {d.id: d.turns for d in read_corpus([report_directory / f"{name}.jsonl.gz"])}
        for dialogue in references:
            conversation = pipeline.start()
            live_states = [conversation.hear(build_input(turn), turn.system).state for turn in dialogue.turns]
            assert live_states == [turn.state for turn in saved_turns[dialogue.id]]
        assert recipe["tests"][name]["paired_intervals"].keys() == {"jga", "slot_error_rate"}
    assert "the paper method's tracker" in recipe["dev"]["rows"]
    for text in ("Recipe errors by category", "against latency per turn", "the speech differs"):
        assert text in experiment.page_path.read_text()

    merged_metrics = experiment.run(base_model_override, beside=report_directory)
    assert (merged_metrics["rows"], merged_metrics["best"]["tests"]) == (metrics["rows"], recipe["tests"])
    for text in ("from a previous run of the same config", "Example dialogues"):
        assert text in experiment.page_path.read_text()
    write_corpus(make_train_booking_dialogues(2, "other"), report_directory / "paper-method-written.jsonl.gz")
    with pytest.raises(RehearError, match=r"paper-method-written\.jsonl\.gz: it is for other test turns"):
        experiment.run(base_model_override, beside=report_directory)


def test_saved_config_reproduces_run_from_cache(experiment, initial_run):
    assert experiment.run(config=initial_run.page_path.parent / "config.toml") == initial_run.metrics
    assert experiment.computed_steps == []


def test_row_with_tracker_override_trains_only_tracker(experiment):
    row = "rows.custom={label='custom', table=6, text='transcript', tracker={epochs=0.1, model={history=3}}}"
    assert experiment.run(row, only=["custom"])["rows"]["custom"]["scores"].keys() == {"stand-in dev"}
    assert [step for step in experiment.computed_steps if step.startswith("train")] == ["train_tracker"]


def test_challenge_files_add_test_conditions(experiment, monkeypatch):
    monkeypatch.setattr(speech, "is_extra_installed", lambda _: False)
    dialogues, directory = make_train_booking_dialogues(2, "official"), experiment.directory / "data/dstc11"
    for name in (
        "test-dstc11-tts-verbatim.2022-09-21",
        "test-dstc11.human-verbatim",
        "test-dstc11.human-paraphrased.2022-10-17",
    ):
        for dialogue in dialogues:
            write_hdf5(
                directory / name / f"{dialogue.id}.hd5",
                dialogue.id,
                [turn.asr["whisper"][0].text + " please" * ("paraphrased" in name) for turn in dialogue.turns],
            )
    (directory / "test-dstc11.2022-09-21.txt").write_text(format_challenge_text(dialogues, states=False))
    reference_states = {
        d.id: [{"train": {slot[6:]: value for slot, value in t.state.items()}} for t in d.turns] for d in dialogues
    }
    (directory / "test-dstc11.2022-1102.gold.json").write_text(json.dumps(reference_states))
    scores = experiment.run(only=["asr-correction"])["rows"]["asr-correction"]["scores"]
    assert list(scores) == [
        f"{name} test" for name in ("stand-in", "tts-verbatim", "human-verbatim", "human-paraphrased")
    ]
    transcript_scores = experiment.run("rows.x={label='x', text='transcript'}", only=["x"])["rows"]["x"]["scores"]
    assert list(transcript_scores) == list(scores)[:3]
    assert ["wer" in condition["metrics"] for condition in scores.values()] == [True, True, True, False]
    assert not [step for step in experiment.computed_steps if step.startswith("train")]
    assert all(
        text in experiment.page_path.read_text() for text in ("(27.40)", "Joint goal accuracy, human-paraphrased")
    )


@pytest.mark.slow
def test_new_crawl_reruns_repair_without_retraining(experiment):
    from rehear.flows.crawl import crawl

    (experiment.directory / "towns.txt").write_text("\n".join(TOWNS))
    (experiment.directory / "sources.toml").write_text('[[source]]\nkind = "place"\npath = "towns.txt"')
    override = f"names.towns={{type='dictionary', kind='place', path='{crawl(experiment.directory / 'sources.toml')}'}}"
    sizes = experiment.run(override, only=["name-correction"])["dictionary"]["sizes"]
    (experiment.directory / "towns.txt").write_text("\n".join([*TOWNS, "Kinnelon"]))
    crawl(experiment.directory / "sources.toml")
    assert (
        experiment.run(override, only=["name-correction"])["dictionary"]["sizes"]["train-destination"]
        == sizes["train-destination"] + 1
    )
    assert "repair_states" in experiment.computed_steps
    assert not {"replace_slots", "train_corrector", "train_tracker", "track_states"} & set(experiment.computed_steps)


def test_missing_files_and_unknown_names_are_rejected(experiment):
    with pytest.raises(RehearError, match=r"rows\.x\.text: 'corector-4' is not one of better, transcript"):
        experiment.run("rows.x={label='x', text='corector-4'}")
    (experiment.directory / "data/spoken/train.jsonl.gz").unlink()
    with pytest.raises(RehearError, match="no condition has its training, dev and test files here"):
        experiment.run()


@pytest.mark.slow
def test_condition_is_downloaded_and_transcribed(http_server, tmp_path, monkeypatch, prefect_server):
    from prefect import flow

    from rehear.data_contracts.config.dstc11 import Dstc11DataConfig
    from rehear.data_contracts.turns_table import load_dialogues
    from rehear.flows.components.experiment import ExperimentContext
    from rehear.flows.components.step_runner import StepRunner
    from rehear.flows.dstc11_data import ConditionSplit, _load_conditions

    monkeypatch.setenv("REHEAR_HOME", str(tmp_path))
    files = {}
    for split in ("train", "dev", "test"):
        [dialogue] = make_train_booking_dialogues(1, split)
        write_hdf5(tmp_path / split / f"{dialogue.id}.hd5", dialogue.id, ["a", "b", "c"])
        http_server.pages[f"/{split}.txt"] = format_challenge_text([dialogue])
        with open(shutil.make_archive(tmp_path / split, "zip", tmp_path / split), "rb") as archive:  # noqa: PTH123
            http_server.pages[f"/{split}.zip"] = archive.read()
        files[split] = [f"dstc11/{split}.txt", f"dstc11/{split}.zip"]
    condition = {"label": "x", "url": f"{http_server.url}/", "recognisers": ["wav2vec2", "challenge"], **files}
    config = Dstc11DataConfig(written="x", conditions={"tts": condition})
    context = ExperimentContext(
        "t", None, [], is_recipe_selected=False, runner=StepRunner({}), fetch_model=None, fetch_file=None
    )
    turns = flow(lambda: _load_conditions(config, context), name="t")()
    [transcribed] = load_dialogues(turns[ConditionSplit("tts", "test")].path)
    assert [replace(turn, asr={}) for turn in transcribed.turns] == [replace(turn, asr={}) for turn in dialogue.turns]
    assert {name: hypotheses[0].text for name, hypotheses in transcribed.turns[1].asr.items()} == {
        "asr1": "",
        "asr2": "b",
    }
