"""Runs a crawl and measures the effect of the changed names on repair, without training."""

import logging
import os
from pathlib import Path

from prefect import flow

from ..data_contracts.config.repair import DictionaryComparisonConfig
from ..data_contracts.config.sources import NameSource
from ..data_contracts.errors import RehearError
from ..data_contracts.output_paths import prepare_output_path
from ..data_contracts.results import ReportProvenance
from ..tasks.report.code_version import get_code_version
from ..tasks.report.publishing import publish_report
from ..tasks.report.rendering import get_report_templates
from ..tasks.report.repair import render_comparison_report
from ..tasks.steps.data import ingest_corpus
from ..tasks.steps.evaluation import compare_names
from ..tasks.steps.inputs import collect_names, fetch_file, fetch_model_directory
from ..tasks.store.artifact_store import Store
from .components.data import fetch_name_lists
from .crawl import crawl_sources
from .demo_corpus import DEMO_DIALOGUES_PATH

logger = logging.getLogger(__name__)


@flow(name="crawl", persist_result=False)
def crawl_and_evaluate(
    sources: Path | None = None,
    output_path: Path | None = None,
    contact: str | None = None,
    accept_shrinking: bool = False,
    dialogues: Path | None = None,
    model: Path | None = None,
    encoding: str | None = None,
) -> Path:
    """Crawl, evaluate any changed names and return the dictionary path. A source failure is raised after evaluation."""
    if output_path:
        prepare_output_path(output_path, [dialogues, model])
    # Otherwise a mistyped path would go unnoticed until a name changes.
    if missing_path := next((path for path in (dialogues, model) if path and not path.exists()), None):
        raise RehearError(f"{missing_path}: no such file or directory")
    outcome = crawl_sources(
        sources, output_path, contact, accept_shrinking=accept_shrinking, is_evaluation_pending=True
    )
    versions = outcome.versions
    baseline_version = versions.find_baseline_version(outcome.version)
    old_paths = [versions.get_dictionary_path(baseline_version)] if baseline_version else []
    new_path = versions.get_dictionary_path(outcome.version)
    if versions.read_names(*old_paths) != versions.read_names(new_path):
        logger.info("comparing version %s with %s", outcome.version, baseline_version or "an empty dictionary")
        comparison = DictionaryComparisonConfig(
            old=str(old_paths[0]) if old_paths else None,
            new=str(new_path),
            dialogues=str(dialogues or _get_default_dialogues()),
            model=model and str(model),
            encoding=encoding,
        )
        logger.info("repair: %s", evaluate_names(comparison))
    versions.mark_evaluated(outcome.version)
    outcome.raise_for_failures()
    return outcome.dictionary_path


@flow(name="evaluate-names", persist_result=False)
def evaluate_names(comparison: DictionaryComparisonConfig) -> Path:
    """Repair the same dialogues with two dictionary versions, and return the path of the HTML report."""
    with Store().acquire_lease():
        old, new = (
            collect_names(fetch_name_lists({"": NameSource(type="dictionary", path=path)} if path else {}, Path()))
            for path in (comparison.old, comparison.new)
        )
        turns = ingest_corpus([fetch_file(comparison.dialogues, Path())], encoding=comparison.encoding)
        scores = compare_names(old, new, turns, fetch_model_directory(comparison.model) if comparison.model else None)
        report = render_comparison_report(
            comparison, scores, get_report_templates(), ReportProvenance(get_code_version())
        )
        return publish_report(report, "names", None, summary=True)


def _get_default_dialogues() -> Path:
    dev_path = Path(os.environ.get("REHEAR_DATA", ""), "spoken", "dev.jsonl.gz")
    return dev_path.absolute() if os.environ.get("REHEAR_DATA") and dev_path.exists() else DEMO_DIALOGUES_PATH
