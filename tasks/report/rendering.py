"""Writes a report directory: the HTML page, `metrics.json`, the tables, and a config that reproduces the run."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tomli_w
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from pydantic import BaseModel

from ...data_contracts.artifacts import Source
from ...data_contracts.results import ReportProvenance
from ..store.artifact_files import (
    CHARTS_FILE,
    CONFIG_FILE,
    DESCRIPTIONS_FILE,
    METRICS_FILE,
    PAGE_FILE,
    TABLES_FILE,
    write_json,
)
from ..store.hashing import hash_files
from .tables import MetricCell, Table, escape_markdown

_CHART_DESCRIPTIONS = {
    "chart": "The main metrics of the results table, with confidence intervals.",
    "curves": "The training and dev loss of each model.",
    "tradeoff": "Accuracy against latency per turn for each ablation.",
}


def get_report_templates() -> Source:
    """Return the template directory as a step input, because a cache key's code digest covers only Python files."""
    directory = Path(__file__).with_name("templates")
    return Source(str(directory), hash_files(directory, directory.glob("*.html")))


def write_report(
    output_directory: Path,
    config: BaseModel,
    results: Mapping[str, Any],
    *,
    tables: Sequence[Table],
    template_path: Path,
    provenance: ReportProvenance,
    **context: Any,
) -> None:
    """Write a report. The template's variables are `tables` and the keys of `results` and `context`."""
    results = {**results, **asdict(provenance)}
    environment = Environment(
        loader=FileSystemLoader(template_path.parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["metric_cell"] = lambda cell: isinstance(cell, MetricCell)
    environment.filters["toml"] = tomli_w.dumps
    environment.filters["anchor_headings"] = _anchor_headings
    # A saved experiment config is complete, so `inherit = false` stops it from being merged with a preset.
    header = {"inherit": False} if hasattr(config, "title") else {}
    files = {
        PAGE_FILE: environment.get_template(template_path.name).render(results, tables=tables, **context),
        CONFIG_FILE: tomli_w.dumps(header | config.model_dump(mode="json", exclude_none=True)),
    }
    for table in tables:
        formats = {"md": table.format_markdown(), "csv": table.format_csv(), "tex": table.format_latex()}
        files |= {f"tables/{table.name}.{suffix}": text for suffix, text in formats.items()}
    (output_directory / "tables").mkdir()
    for file_name, text in files.items():
        (output_directory / file_name).write_text(text, encoding="utf-8")
    write_json(results, output_directory / METRICS_FILE)
    write_json({table.name: table.build_records() for table in tables}, output_directory / TABLES_FILE)
    charts = {name: context[name] for name in _CHART_DESCRIPTIONS if context.get(name)}
    write_json(charts, output_directory / CHARTS_FILE)
    descriptions = {table.name: escape_markdown(f"{table.title}. {table.caption}") for table in tables}
    write_json(_CHART_DESCRIPTIONS | descriptions, output_directory / DESCRIPTIONS_FILE)


def _anchor_headings(content: Markup) -> tuple[Markup, dict[str, str]]:
    """Give each `<h2>` of the rendered `content` an id, and return the new content and the heading text by id."""
    headings: dict[str, str] = {}

    def add_anchor(match: re.Match[str]) -> str:
        headings[anchor := f"section-{len(headings) + 1}"] = Markup(match[1]).striptags()
        return f'<h2 id="{anchor}">{match[1]}</h2>'

    return Markup(re.sub("<h2>(.*?)</h2>", add_anchor, str(content), flags=re.DOTALL)), headings
