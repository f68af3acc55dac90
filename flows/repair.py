"""Evaluates name and time repair on spoken dialogues, and name repair on benchmarks of real speech."""

import logging
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from prefect import flow

from ..data_contracts.artifacts import Artifact
from ..data_contracts.config.repair import RealSpeechBenchmark, RepairExperiment
from ..data_contracts.output_paths import REPORT_DIRECTORY, prepare_output_path
from ..data_contracts.paths import get_data_directory
from ..data_contracts.results import ReportProvenance
from ..tasks.report.code_version import get_code_version
from ..tasks.report.publishing import publish_report
from ..tasks.report.rendering import get_report_templates
from ..tasks.report.repair import render_repair_report
from ..tasks.steps.inputs import collect_names, fetch_file
from ..tasks.steps.repair import score_names, score_real_speech, score_times, tune_names
from ..tasks.store.artifact_store import Store
from .components.data import fetch_name_lists, load_splits
from .components.step_runner import StepRunner

logger = logging.getLogger(__name__)


@flow(name="repair", persist_result=False)
def repair(experiment: RepairExperiment, data: Path | None = None, out: Path | None = None) -> Path:
    """Tune each method on dev, score it on test, and return the path of the report's page."""
    if out:
        prepare_output_path(out, (), REPORT_DIRECTORY)
    code_version = get_code_version()
    with Store().acquire_lease():
        fetch = cache(lambda name: fetch_file(name, data, experiment.data.downloads))
        turns = load_splits(experiment.data, fetch, StepRunner({}))
        names = collect_names(fetch_name_lists(experiment.names, get_data_directory(data)))
        slots = {slot: entity_types for slot, entity_types in experiment.slots.items() if entity_types}
        thresholds = tune_names(names, turns["train"], turns["dev"], slots, experiment.paper_slots)
        results = {
            "dev": thresholds,
            "names": score_names(names, turns, slots, thresholds),
            "times": score_times(turns["train"], turns["test"], experiment.times_like),
        }
        benchmarks = _score_benchmarks((b for b in experiment.benchmarks.values() if b is not False), data)
        test_paths = {b.title: [b.test] for b in experiment.benchmarks.values() if b and b.test}
        test_paths = {title: test_paths[title] for title, _ in benchmarks if title in test_paths}
        test_paths["test"] = experiment.data.test
        history = {label: experiment.get_test_history(paths) for label, paths in test_paths.items()}
        provenance = ReportProvenance(code_version, history)
        report = render_repair_report(experiment, results, benchmarks, get_report_templates(), provenance)
        return publish_report(report, "repair", out)


def _score_benchmarks(benchmarks: Iterable[RealSpeechBenchmark], data: Path | None) -> list[tuple[str, Artifact]]:
    """Score each benchmark whose files are present. The preset names corpora that a user may not have."""
    scores, has_peers = [], find_spec("hotword") is not None
    for benchmark in benchmarks:
        file_names = benchmark.model_dump(include={"dev", "test", "names"}, exclude_none=True)
        paths = (get_data_directory(data) / name for name in file_names.values())
        if missing_path := next((path for path in paths if not path.exists()), None):
            logger.warning("skipped the benchmark %s: %s is missing", benchmark.title, missing_path)
            continue
        files = {key: fetch_file(name, data) for key, name in file_names.items()}
        scores.append((benchmark.title, score_real_speech(benchmark.kind, files, has_peers=has_peers)))
    return scores
