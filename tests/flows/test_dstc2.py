"""Tests the DSTC2 flow end to end, with a Prefect server and tiny models."""

import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter

from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.paths import get_home_directory
from rehear.data_contracts.readers.corpus import write_corpus
from rehear.flows.dstc2 import dstc2
from rehear.flows.experiments import load_experiment
from rehear.models import Pipeline
from rehear.models.scoring.score_files import score_files
from rehear.tasks.store.artifact_store import Store
from support.cli_process import finish_command, start_command
from support.factories import make_restaurant_dialogues, write_archive, write_dstc2

TINY_OVERRIDES = [
    "training.learning_rate=1e-2",
    "training.batch_tokens=100",
    "sampling.epochs=3",
    "precision=float32",
    "best.skip=enabled per test",
]
SCORING_AND_REPORT_STEPS = {
    "score_predictions",
    "render_dstc2_report",
    "tune_pipeline",
    "evaluate_pipeline",
    "write_model_card",
}


class ExperimentFixture:
    def __init__(self, directory, base_model):
        self.directory, self.base_overrides = directory, [*TINY_OVERRIDES, f"base_model={base_model}"]

    def run(self, *overrides, only=None, config=None, beside=None):
        """Run the flow and return its metrics. Set `computed_steps` to the steps that were not cached."""
        initial_artifacts = self._list_artifacts()
        experiment = load_experiment("dstc2", "quick", config, [] if config else [*self.base_overrides, *overrides])
        self.state = dstc2(experiment, self.directory / "data", only, beside=beside, return_state=True)
        self.page_path = self.state.result()
        self.computed_steps = sorted(step for step, _ in self._list_artifacts() - initial_artifacts)
        return json.loads((self.page_path.parent / "metrics.json").read_text())

    def _list_artifacts(self):
        manifests = filter(None, map(Store().verify_artifact, Store().list_keys()))
        return {(manifest.step, manifest.created) for manifest in manifests}


@pytest.fixture(scope="module")
def initial_run(prefect_server, base_model, tmp_path_factory):
    experiment = ExperimentFixture(tmp_path_factory.mktemp("first"), base_model("gpt2"))
    (experiment.directory / "data/dstc2").mkdir(parents=True)
    for name, corpus in (
        ("traindev", make_restaurant_dialogues(24, "train") + make_restaurant_dialogues(4, "dev")),
        ("test", make_restaurant_dialogues(5, "test")),
    ):
        write_archive(
            write_dstc2(corpus, experiment.directory / name), experiment.directory / f"data/dstc2/dstc2_{name}.tar.gz"
        )
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("REHEAR_STORE", str(experiment.directory / "store"))
        experiment.metrics = experiment.run()
    return experiment


@pytest.fixture
def experiment(initial_run, base_model, tmp_path):
    """Return an experiment with a copy of the data and the store of `initial_run`."""
    shutil.copytree(initial_run.directory, tmp_path, dirs_exist_ok=True)
    return ExperimentFixture(tmp_path, base_model("gpt2"))


def get_step_key(metrics, row, label):
    return next(step["key"] for step in metrics["rows"][row]["steps"] if step["label"] == f"{row}/0/{label}")


def test_recipe_is_compared_with_baseline_row(experiment, base_model):
    recipe_override = f"best={{base_model='{base_model('t5')}', tokens=6000, f1_tokens=3000}}"
    metrics = experiment.run(recipe_override, only=["best", "joint-multitask"])
    test_sets, report_directory = metrics["best"]["tests"], experiment.page_path.parent
    assert experiment.computed_steps.count("train_corrector") == 2
    assert test_sets["best"]["paper_method"] == metrics["rows"]["joint-multitask"]["metrics"]
    low, high = test_sets["best"]["paired_intervals"]["wer"]
    assert low <= test_sets["best"]["metrics"]["wer"] - test_sets["best"]["paper_method"]["wer"] <= high
    assert test_sets["best-batch"]["metrics"].keys() == {"triple_f1"}
    scores, _ = score_files(experiment.directory / "data/dstc2/dstc2_test.tar.gz", report_directory / "best.jsonl.gz")
    assert scores == test_sets["best"]["metrics"] | {"turns": test_sets["best"]["turns"]}
    assert "87.9 (WCN-BERT)" in experiment.page_path.read_text()

    merged_metrics = experiment.run(recipe_override, beside=report_directory)
    assert (merged_metrics["rows"], merged_metrics["best"]["tests"]) == (metrics["rows"], test_sets)
    with pytest.raises(RehearError, match=r"config.toml: sampling.epochs is 3.0 there, and 4.0 here"):
        experiment.run(recipe_override, "sampling.epochs=4", beside=report_directory)
    write_corpus(make_restaurant_dialogues(4, "test"), report_directory / "paper-method.jsonl.gz")
    with pytest.raises(RehearError, match="it is for other test turns, as in dialogue"):
        experiment.run(recipe_override, beside=report_directory)


def test_flow_renders_table_1_from_archives(initial_run):
    rows, report_directory = initial_run.metrics["rows"], initial_run.page_path.parent
    assert initial_run.computed_steps.count("train") == 7
    assert [name for name, row in rows.items() if "not_run" in row] == ["semantic-truth-medium", "semantic-truth-large"]
    assert len({row["training"][0]["pairs"] for row in rows.values() if row.get("training")}) == 1
    assert rows["semantic-truth"]["metrics"].keys() == {"act_accuracy", "slot_f1", "frame_accuracy"}
    assert rows["semantic-oracle"]["metrics"]["wer"] == 0
    assert rows["asr"]["metrics"].keys() == rows["asr"]["top_k"].keys() == {"wer", "ser"}
    joint = rows["joint-multitask"]
    assert joint["metrics"]["wer"] < rows["no-apostrophes"]["metrics"]["wer"]
    assert joint["intervals"]["wer"][0] <= joint["metrics"]["wer"] <= joint["intervals"]["wer"][1]
    assert joint["choices"][0]["options"].keys() == {"greedy", "beam", "top-k"}

    predictions = report_directory / "predictions/joint-multitask.jsonl.gz"
    assert score_files(initial_run.directory / "test", predictions)[0] == joint["metrics"] | {"turns": 15}
    assert json.loads(gzip.decompress(predictions.read_bytes()).splitlines()[0])["turns"][0].keys() == {"user", "acts"}
    page = initial_run.page_path.read_text()
    for text in (
        "(24.11)",
        "not run: it belongs to the paper preset",
        "model.history is 2",
        'class="substitute">',
        "at least three times",
    ):
        assert text in page
    assert get_step_key(initial_run.metrics, "joint", "train") in page
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data"]
    pipeline = Pipeline.load(next(get_home_directory().glob("models/dstc2-*")))
    assert pipeline.start().hear("Thank ewe.", "it is on mill road").acts is not None
    assert {path.suffix for path in report_directory.glob("tables/results.*")} == {".md", ".csv", ".tex"}


def test_second_run_is_cached_in_store_and_prefect(experiment, initial_run):
    assert experiment.run() == initial_run.metrics
    assert experiment.computed_steps == []
    run_filter = FlowRunFilter(id={"any_": [experiment.state.state_details.flow_run_id]})
    with get_client(sync_client=True) as client:
        # Poll, because task states reach the server asynchronously, as events.
        for _ in range(120):
            states = {run.name: run.state_name for run in client.read_task_runs(flow_run_filter=run_filter)}
            if states.get("publish") == "Completed":
                break
            time.sleep(0.5)
        artifact_keys = {artifact.key for artifact in client.read_artifacts(flow_run_filter=run_filter)}
    assert states["joint/0/train"] == "Cached"
    assert {name.split()[0] for name, state in states.items() if state != "Cached"} == {"fetch", "publish"}
    assert {"dstc2-results", "dstc2-report", "dstc2-metrics"} <= artifact_keys


def test_saved_config_reproduces_run(experiment, initial_run):
    assert experiment.run(config=initial_run.page_path.parent / "config.toml") == initial_run.metrics
    assert experiment.computed_steps == []


@pytest.mark.slow
def test_changed_setting_recomputes_dependent_steps(experiment):
    experiment.run("decoding.beams=2", only=["joint"])
    assert "decode_multitask" in experiment.computed_steps
    assert set(experiment.computed_steps) <= {"decode_multitask", *SCORING_AND_REPORT_STEPS}
    experiment.run("training.weight_decay=0.5", only=["joint"])
    assert experiment.computed_steps.count("train") == 1
    assert not {"ingest_corpus", "build_nbest_pairs"} & set(experiment.computed_steps)


@pytest.mark.slow
def test_changed_input_file_recomputes_dependent_steps(experiment):
    write_archive(
        write_dstc2(make_restaurant_dialogues(6, "test", 1), experiment.directory / "new"),
        experiment.directory / "data/dstc2/dstc2_test.tar.gz",
    )
    assert experiment.run(only=["joint"])["data"]["test"]["turns"] == 18
    assert "train" not in experiment.computed_steps
    dialogues = make_restaurant_dialogues(24, "train", 1) + make_restaurant_dialogues(4, "dev")
    write_archive(
        write_dstc2(dialogues, experiment.directory / "newer"),
        experiment.directory / "data/dstc2/dstc2_traindev.tar.gz",
    )
    experiment.run(only=["joint"])
    assert experiment.computed_steps.count("build_nbest_pairs") == experiment.computed_steps.count("train") == 1


def test_deleted_or_corrupt_artifact_is_rebuilt(experiment, initial_run):
    experiment.run(only=["joint"])
    store = Store()
    shutil.rmtree(store.get_artifact_path(get_step_key(initial_run.metrics, "joint", "train")))
    predictions_key = get_step_key(initial_run.metrics, "joint", "decode_multitask:test")
    (store.get_artifact_path(predictions_key) / "turns.parquet").write_bytes(b"PAR1")
    (store.root / "receipts" / get_step_key(initial_run.metrics, "joint", "export_model")).write_text("{")
    assert experiment.run(only=["joint"])["rows"]["joint"]["metrics"] == initial_run.metrics["rows"]["joint"]["metrics"]
    assert experiment.computed_steps == ["decode_multitask", "train"]


@pytest.mark.parametrize(
    "architecture", ["t5", *(pytest.param(name, marks=pytest.mark.slow) for name in ("llama", "bloom"))]
)
def test_new_row_with_other_architecture_trains_one_model(experiment, base_model, architecture):
    row = f"rows.custom={{base_model='{base_model(architecture)}', model={{acts_weight=1, ranking_weight=1}}}}"
    rows = experiment.run(row, "rows.custom.label=<script>", only=["joint", "custom"])["rows"]
    assert experiment.computed_steps.count("train") == 1
    assert rows["custom"]["metrics"]["act_accuracy"] > 60
    assert rows["asr"]["not_run"] == "not selected"
    assert "<script>" not in experiment.page_path.read_text()


def test_invalid_last_row_fails_before_training(experiment):
    initial_keys = Store().list_keys()
    with pytest.raises(RehearError, match="base_model /no/such/model"):
        experiment.run("training.warmup=0.5", "rows.last.base_model=/no/such/model")
    assert Store().list_keys() == initial_keys


@pytest.mark.slow
def test_added_seed_trains_one_model_and_reports_deviation(experiment):
    row = experiment.run("seeds=[0,1]", only=["reranking"])["rows"]["reranking"]
    assert experiment.computed_steps.count("train") == 1
    first_wer, second_wer = (row["seeds"][seed]["wer"] for seed in "01")
    assert row["training"][0]["losses"] != row["training"][1]["losses"]
    assert row["metrics"]["wer"] == pytest.approx((first_wer + second_wer) / 2)
    assert row["seed_deviation"]["wer"] == pytest.approx(abs(first_wer - second_wer) / 2**0.5)


@pytest.mark.slow
def test_grid_search_selects_on_dev_and_reuses_cached_model(experiment, initial_run):
    overrides = "training.learning_rate=1", "search.training.learning_rate=[1e-7,1e-2]"
    row = experiment.run(*overrides, only=["joint"])["rows"]["joint"]
    assert experiment.computed_steps.count("train") == 1
    assert row["config"]["training"]["learning_rate"] == 0.01
    assert row["choices"][-1]["chosen"] == "training.learning_rate=0.01"
    assert row["metrics"] == initial_run.metrics["rows"]["joint"]["metrics"]
    assert sum(step["label"].endswith("decode_multitask:test") for step in row["steps"]) == 1


def test_pin_reuses_model_and_appears_in_report(experiment, initial_run):
    key = get_step_key(initial_run.metrics, "joint", "train")
    metrics = experiment.run("training.warmup=0.5", f'pins."joint/0/train"={key}', only=["joint"])
    assert not {"train", "decode_multitask"} & set(experiment.computed_steps)
    assert metrics["pins"] == {"joint/0/train": key}
    assert "joint/0/train is <code>train-" in experiment.page_path.read_text()
    for label, message in (("jiont/0/train", "row/seed/step"), ("joint/0/export_model", "output of the step 'train'")):
        with pytest.raises(RehearError, match=message):
            experiment.run(f'pins."{label}"={key}')


@pytest.mark.slow
def test_flow_accepts_custom_data_and_external_predictions(experiment):
    files = {split: experiment.directory / f"{split}.jsonl" for split in ("train", "dev", "test", "external")}
    for split, path in files.items():
        write_corpus([replace(dialogue, split=None) for dialogue in make_restaurant_dialogues(4, split)], path)
    write_corpus(make_restaurant_dialogues(3, "test"), files["external"])
    data_overrides = [f"data.{split}={files[split]}" for split in ("train", "dev", "test")]
    rows = experiment.run(
        *data_overrides, f"rows.external.predictions={files['external']}", only=["external", "rescoring"]
    )["rows"]
    assert (rows["external"]["metrics"]["frame_accuracy"], rows["external"]["turns"]["missing"]) == (75, 3)
    assert rows["rescoring"]["training"][0]["pairs"] == 4 * 3 * 2 * 3
    with pytest.raises(RehearError, match=r"dialogue train-0 is in both data\.train and data\.test"):
        experiment.run(*data_overrides, f"data.test={files['train']}")


@pytest.mark.parametrize("only", [["one-best"], pytest.param(None, marks=pytest.mark.slow)])
def test_documented_config_runs_own_corpus_under_own_name(prefect_server, base_model, tmp_path, only):
    page = (Path(__file__).parents[2] / "docs/experiments.md").read_text()
    (tmp_path / "own.toml").write_text(re.search(r"(?s)```toml\n(# support-line.*?)```", page)[1])
    for split in ("train", "dev", "test"):
        dialogues = make_restaurant_dialogues(4, split)
        renamed = [d.with_turns(replace(t, asr={"whisper": t.hypotheses}) for t in d.turns) for d in dialogues]
        write_corpus(renamed, tmp_path / f"calls/{split}.jsonl")
    experiment = load_experiment("dstc2", "quick", tmp_path / "own.toml", [f"base_model={base_model('gpt2')}"])
    page_path = dstc2(experiment, only=only)
    metrics = json.loads(page_path.with_name("metrics.json").read_text())
    assert page_path.parent.name.startswith("support-line-")
    assert [name for name, row in metrics["rows"].items() if "metrics" in row] == (only or ["one-best", "corrected"])
    assert (metrics["test_history"], "DSTC2" in page_path.read_text()) == ({"test": ""}, False)
    assert only or list(get_home_directory().glob("models/support-line-*"))


def start_dstc2(experiment, *arguments, **environment):
    flags = [argument for override in experiment.base_overrides for argument in ("--set", override)]
    return start_command("run", "dstc2", *flags, *arguments, cwd=experiment.directory, **environment)


def run_dstc2(experiment, *arguments, **environment):
    return finish_command(start_dstc2(experiment, *arguments, **environment))


@pytest.mark.slow
def test_changed_module_recomputes_importing_steps(experiment):
    source_copy = experiment.directory / "source/rehear"
    for directory in ("crawlers", "data_contracts", "flows", "models", "tasks"):
        shutil.copytree(Path(__file__).parents[2] / directory, source_copy / directory)
    for module, addition in (("scoring/metrics.py", "CHANGED = 1"), ("training/trainer.py", "# only a comment")):
        with (source_copy / "models" / module).open("a") as file:
            file.write(addition + "\n")
    process = run_dstc2(experiment, "--data", "data", "--only", "joint", PYTHONPATH=str(source_copy.parent))
    assert set(re.findall(r"running +(?:\S+/)?(\w+)", process.stderr)) == SCORING_AND_REPORT_STEPS, process.stderr
    assert "cached   joint/0/train" in process.stderr
    assert Path(process.stdout.strip()).is_file()


@pytest.mark.slow
def test_command_starts_server_and_prints_single_line_error(experiment):
    process = run_dstc2(experiment, REHEAR_DATA=str(experiment.directory / "absent"), PREFECT_API_URL="")
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (1, "", 1), process.stderr
    assert "absent/dstc2: not found; put dstc2_traindev.tar.gz" in process.stderr


def test_sigint_stops_run_without_traceback(experiment):
    process = start_dstc2(
        experiment, "--data", "data", "--only", "asr", "--set", "sampling.epochs=999", PREFECT_API_URL=""
    )
    assert any(line.startswith("running  asr/0/train") for line in process.stderr)
    os.killpg(process.pid, signal.SIGINT)
    _, stderr = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in stderr) == (130, False), stderr


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_during_task_setup_stops_run_without_traceback(prefect_server, tmp_path, signal_number):
    script = f"""
import signal
from rehear.flows.cli import main
import rehear.tasks, prefect.task_engine
signal.signal(signal.SIGINT, signal.default_int_handler)
prefect.task_engine.collect_task_run_inputs_sync = lambda _: signal.raise_signal({int(signal_number)})
main()
"""
    process = subprocess.run(
        [sys.executable, "-c", script, "run", "dstc2", "--data", tmp_path], capture_output=True, text=True
    )
    assert (process.returncode, "Traceback" in process.stderr) == (128 + signal_number, False), process.stderr
    assert "Stopped." in process.stderr
