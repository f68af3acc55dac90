"""Loads the report that `--beside` names, so that the recipe can be compared with rows that are not retrained."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from ...data_contracts.artifacts import Artifact, Source
from ...data_contracts.config.base import flatten_keys
from ...data_contracts.config.experiment import RECIPE_NAME, BaseExperiment, get_baseline_file_name
from ...data_contracts.errors import RehearError
from ...data_contracts.readers.text_files import read_toml
from ...data_contracts.turns_table import load_dialogues
from ...data_contracts.validation import format_validation_error
from ...tasks.steps.data import ingest_corpus
from ...tasks.steps.inputs import fetch_file
from ...tasks.store.artifact_files import CONFIG_FILE, METRICS_FILE
from .step_runner import StepRunner

# These change no row's metrics.
_IGNORED_CONFIG_KEYS = {"best", "pins", "name", "title", "reference", "notes", "test_history"}
_IGNORED_SUFFIXES = (".note", ".label", ".skip")


@dataclass(frozen=True)
class PreviousReport:
    metrics: Source
    predictions: Mapping[str, Artifact]
    """The baseline row's predictions, by test set name."""


def load_previous_report(
    directory: Path, experiment: BaseExperiment, test_sets: Mapping[str, Artifact], runner: StepRunner
) -> PreviousReport:
    """Load a report, which must have the settings and test turns of `experiment`, since its metrics are reused."""
    config, metrics = (fetch_file(name, directory) for name in (CONFIG_FILE, METRICS_FILE))
    config_path = directory / CONFIG_FILE
    fields = {key: value for key, value in read_toml(Path(config.location)).items() if key != "inherit"}
    try:
        experiments = type(experiment).model_validate(fields), experiment
    except ValidationError as error:
        raise RehearError(f"{config_path}: {format_validation_error(error)}") from error
    previous, current = (flatten_keys(e.model_dump(mode="json", exclude=_IGNORED_CONFIG_KEYS)) for e in experiments)
    # A row that was added since then, and a setting that only such rows read, change no reused metric.
    shared_rows = experiment.rows.keys() & experiments[0].rows.keys()
    unused_keys = set(experiment.list_unused_keys(shared_rows))
    for key in previous | current:
        is_ignored = key.endswith(_IGNORED_SUFFIXES) or any(key.startswith(f"{unused}.") for unused in unused_keys)
        if previous.get(key) != current.get(key) and not is_ignored:
            raise RehearError(f"{config_path}: {key} is {previous.get(key)} there, and {current.get(key)} here")
    # A row that scores an external predictions file has predictions for the first test set only.
    names = [name for name in test_sets if name == RECIPE_NAME or (directory / get_baseline_file_name(name)).exists()]
    return PreviousReport(
        metrics, {name: _load_predictions(directory, name, test_sets[name], runner) for name in names}
    )


def _load_predictions(directory: Path, test_set_name: str, test: Artifact, runner: StepRunner) -> Artifact:
    file_name = get_baseline_file_name(test_set_name)
    predictions = runner.run(ingest_corpus, file_name, [fetch_file(file_name, directory)], check_acts=False)
    actual, expected = ({(d.id, len(d.turns)) for d in load_dialogues(turns.path)} for turns in (predictions, test))
    if actual != expected:
        dialogue_id, _ = min(actual ^ expected)
        raise RehearError(f"{directory / file_name}: it is for other test turns, as in dialogue {dialogue_id}")
    return predictions
