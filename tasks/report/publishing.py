"""Publishes a rendered report. The task is uncached, because a cached task creates no artifacts in the Prefect UI."""

import filecmp
import json
import logging
import shlex
import shutil
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote

from prefect import task
from prefect.artifacts import create_image_artifact, create_markdown_artifact, create_table_artifact
from prefect.cache_policies import NO_CACHE

from ...data_contracts.artifacts import Artifact
from ...data_contracts.atomic_files import atomic_write
from ...data_contracts.output_paths import REPORT_DIRECTORY, prepare_output_path
from ...data_contracts.paths import get_home_directory
from ..execution.server_discovery import REPORTS_PATH, read_server_settings
from ..store.artifact_files import (
    CHARTS_FILE,
    DESCRIPTIONS_FILE,
    METRICS_FILE,
    PAGE_FILE,
    REVIEW_FILE,
    TABLES_FILE,
    read_json,
)
from .tables import escape_markdown

logger = logging.getLogger(__name__)

# These quote dialogues. They stay in the report, because other people may have access to the Prefect server.
_QUOTING_TABLES = ("repairs", "worst-names", "changed")
_QUOTING_METRICS_KEYS = ("repairs", "worst_names", "examples")


@task(task_run_name="publish", cache_policy=NO_CACHE, persist_result=False)
def publish_report(report: Artifact, name: str, output_directory: Path | None, *, summary: bool = False) -> Path:
    """Copy `report` out of the store and create its Prefect artifacts. With `summary`, log its results and verdict."""
    reports_directory = get_home_directory() / "reports"
    output_directory = (output_directory or reports_directory / f"{name}-{report.digest[:8]}").absolute()
    _copy_report(report.path, output_directory)
    if (report.path / REVIEW_FILE).exists():
        logger.info("turns to review: %s", _copy_review_file(report.path / REVIEW_FILE, output_directory))
    tables, descriptions = read_json(report.path / TABLES_FILE), read_json(report.path / DESCRIPTIONS_FILE)
    for table_name, records in tables.items():
        if table_name not in _QUOTING_TABLES:
            create_table_artifact(records, key=f"{name}-{table_name}", description=descriptions[table_name])
    for chart_name, data_uri in read_json(report.path / CHARTS_FILE).items():
        create_image_artifact(data_uri, key=f"{name}-{chart_name}", description=descriptions[chart_name])
    results = (report.path / "tables/results.md").read_text("utf-8") if "results" in tables else ""
    fields = json.loads((report.path / METRICS_FILE).read_bytes(), object_hook=_drop_quotes)
    metrics, verdict = json.dumps(fields, indent=1), "\n".join(filter(None, fields.get("summary", ())))
    results = f"{verdict}\n\n{results}".lstrip()
    is_served = read_server_settings() and output_directory.parent == reports_directory
    link = f"[Full report]({REPORTS_PATH}/{quote(output_directory.name)}/{PAGE_FILE})" if is_served else "Full report"
    create_markdown_artifact(
        f"{results}\n{link}:\n\n    {output_directory / PAGE_FILE}\n",
        key=f"{name}-report",
        description="The main results and the location of the full report.",
    )
    create_markdown_artifact(
        f"```json\n{metrics}\n```\n", key=f"{name}-metrics", description="The metrics of the report, as JSON."
    )
    if summary and "results" in tables:
        logger.info("\n%s\n", _format_terminal_table(tables["results"]))
    if summary and verdict:
        logger.info("%s\n", verdict)
    return output_directory / PAGE_FILE


def publish_model_location(model_directory: Path) -> None:
    logger.info("model: %s", model_directory)
    usage = f"rehear predict {shlex.quote(str(model_directory))} --say TEXT"
    create_markdown_artifact(
        f"The model is saved in:\n\n    {model_directory}\n\nTo try it:\n\n    {usage}\n",
        key="model",
        description=escape_markdown(f"The trained model is in {model_directory}"),
    )


def _drop_quotes(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value for key, value in fields.items() if not (key in _QUOTING_METRICS_KEYS and isinstance(value, list))
    }


def _copy_report(source_directory: Path, output_directory: Path) -> None:
    """Copy the report's entries with owner-only permissions, because they quote dialogues."""
    prepare_output_path(output_directory, (), REPORT_DIRECTORY)
    output_directory.mkdir(exist_ok=True)
    # A directory that also holds the user's files, such as the working directory, retains its mode.
    if all(REPORT_DIRECTORY.is_entry_name(p.name) or p.match("review*.csv") for p in output_directory.iterdir()):
        output_directory.chmod(0o700)
    entries = REPORT_DIRECTORY.list_entries(source_directory)
    # METRICS_FILE identifies a report directory, so it comes first: an interrupted copy can then be repeated.
    for entry in sorted(entries, key=lambda path: path.name != METRICS_FILE):
        for source in (entry, *sorted(entry.rglob("*"))):
            target = output_directory / source.relative_to(source_directory)
            if source.is_dir():
                target.mkdir(0o700, exist_ok=True)
            else:
                _copy_private_file(source, target)


def _copy_private_file(source: Path, target: Path) -> None:
    """Replace `target` by renaming, so that a file that it links to is not modified."""
    with atomic_write(target, private=True) as temporary_path:
        shutil.copyfile(source, temporary_path)


def _copy_review_file(source: Path, output_directory: Path) -> Path:
    """Copy `source` without overwriting a different review file, which may contain hours of manual transcription."""
    paths = (output_directory / (f"{source.stem}-{index}.csv" if index > 1 else source.name) for index in count(1))
    target = next(path for path in paths if not path.exists() or filecmp.cmp(source, path, shallow=False))
    _copy_private_file(source, target)
    return target


def _format_terminal_table(records: list[dict[str, str]]) -> str:
    """Format `records` with short headers and without confidence intervals, to fit the terminal width."""
    short_headers = {"System": "", "WER, numbers and times normalized": "norm. WER"}
    short_headers |= {"Frame accuracy": "frame acc.", "Joint goal accuracy": "JGA"}
    columns = [column for column in records[0] if column != "Slot error rate"]
    rows = [[short_headers.get(column, column) for column in columns]]
    rows += [[record[column].partition(" [")[0] for column in columns] for record in records]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)] for label, *cells in rows)
    return "\n".join(map("  ".join, lines))
