import os
import tempfile
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from support.factories import write_base_model
from support.http_server import serve_http

# Set before anything imports Prefect, so that no test uses the developer's state or server.
_HOME_DIRECTORY = tempfile.TemporaryDirectory(prefix="rehear-tests-")
for name in [name for name in os.environ if name.startswith("PREFECT_")]:
    del os.environ[name]
os.environ["REHEAR_HOME"] = _HOME_DIRECTORY.name
# Tiny models run faster on one thread.
os.environ["OMP_NUM_THREADS"] = "1"
_DATA_DIRECTORY = os.environ.get("REHEAR_DATA")

import rehear.tasks  # noqa: E402, F401 (configures Prefect)

settings.register_profile("quick", max_examples=150, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def store_directory(tmp_path, monkeypatch):
    monkeypatch.delenv("REHEAR_DATA", raising=False)  # it is also the default of --data
    monkeypatch.setenv("REHEAR_STORE", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture
def http_server():
    with serve_http() as server:
        yield server


@pytest.fixture(scope="session")
def corpus_directory():
    if not _DATA_DIRECTORY:
        pytest.skip("REHEAR_DATA is not set")
    return Path(_DATA_DIRECTORY).absolute()


@pytest.fixture(scope="session")
def base_model(tmp_path_factory):
    """Return a function from an architecture to the directory of a tiny model."""
    return cache(lambda architecture: str(write_base_model(architecture, tmp_path_factory.mktemp(architecture))))


@pytest.fixture(scope="session")
def prefect_server():
    """Run a real Prefect server for the test session. Subprocesses use it too."""
    from prefect.settings import get_current_settings
    from prefect.testing.utilities import prefect_test_harness

    with prefect_test_harness(server_startup_timeout=180), pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_API_URL", get_current_settings().api.url)
        yield


@pytest.fixture(scope="session")
def model_directory(base_model, tmp_path_factory):
    """Return a model directory with a tiny corrector and tracker, trained on restaurant dialogues."""
    from rehear.data_contracts.artifacts import Source
    from rehear.data_contracts.config.corrector import CorrectorConfig
    from rehear.data_contracts.config.experiment import FinetuneConfig
    from rehear.data_contracts.config.tracker import TrackerConfig
    from rehear.data_contracts.config.training import TrainingConfig
    from rehear.data_contracts.model_directory import PipelineConfig
    from rehear.data_contracts.readers.corpus import write_corpus
    from rehear.tasks.report.model import write_model_card
    from rehear.tasks.steps.data import ingest_corpus
    from rehear.tasks.steps.evaluation import evaluate_pipeline
    from rehear.tasks.steps.packaging import save_model, tune_pipeline
    from rehear.tasks.steps.training import export_model, train_corrector, train_tracker
    from support.factories import add_states, make_restaurant_dialogues, run_step

    directory, base = tmp_path_factory.mktemp("model"), Source(base_model("t5"), "")
    training = TrainingConfig(learning_rate=1e-2, batch_tokens=300, dropout=0.0, evaluations=1)
    finetune = FinetuneConfig(epochs=25, dev_turns=50, training=training)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REHEAR_STORE", str(directory / "store"))
        turns = {}
        for split, count in (("train", 40), ("dev", 10)):
            write_corpus(add_states(make_restaurant_dialogues(count, split)), directory / f"{split}.jsonl")
            turns[split] = run_step(ingest_corpus, [Source(str(directory / f"{split}.jsonl"), split)])
        train, dev = turns.values()
        model = CorrectorConfig(("live",), 2, context=True, acts=True, single_source=0.4)
        trained = {
            "corrector": run_step(train_corrector, base, [train], dev, model, finetune, "float32", 0),
            "tracker": run_step(
                train_tracker, base, [(train, train)], (dev, dev), TrackerConfig(), finetune, "float32", 0
            ),
        }
        models = {name: (artifact, run_step(export_model, artifact)) for name, artifact in trained.items()}
        tuned = run_step(tune_pipeline, models, PipelineConfig(recognisers={"live": "live"}), [], [train], dev)
        scores = run_step(evaluate_pipeline, models, tuned, dev, None)
        return save_model.fn(models, tuned, run_step(write_model_card, "Calls", [], tuned, scores), directory / "model")
