"""Defines the steps that write a model card and a training report."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ...data_contracts.artifacts import Artifact, Source, Workspace
from ...data_contracts.model_directory import FORMAT_VERSION, MODEL_CARD_FILE, PipelineConfig
from ...data_contracts.results import ReportProvenance, StepRecord
from ...data_contracts.turns_table import load_dialogues, read_turns
from ..execution.step import Step
from ..store.artifact_files import REVIEW_FILE, SCORES_FILE, TUNING_DECISIONS_FILE, read_json

_USAGE_SECTION = """## Usage

```python
from rehear.models import Pipeline

conversation = Pipeline.load("path/to/this/directory").start()
result = conversation.hear("ASR hypothesis", system="preceding system utterance")
```
"""


@Step
def write_model_card(
    workspace: Workspace, title: str, notes: Sequence[str], tuned: Artifact, scores: Artifact | None
) -> None:
    """Write the README of a model directory."""
    from .model_tables import build_stage_table, build_tuning_table, list_disabled_stages
    from .tables import escape_markdown

    results = _load_results(tuned, scores)
    items = [
        *filter(None, results["summary"]),
        f"A rehear model directory, format {FORMAT_VERSION}.",
        *filter(None, notes),
        *list_disabled_stages(results),
    ]
    items += [f"`{name}/` also loads in unmodified transformers." for name in results["settings"]["networks"]]
    if not results["settings"]["confidence"]:
        items.append("The confidence is not calibrated: the dev split had too few labelled turns.")
    if not scores:
        items.append("This card has no scores on held-out turns.")
    tables = [
        table.format_markdown() for table in (build_stage_table(results), build_tuning_table(results)) if table.rows
    ]
    bullet_list = "\n".join(f"- {item if item.startswith('`') else escape_markdown(item)}" for item in items)
    text = "\n".join([f"# {escape_markdown(title)}\n\n{bullet_list}\n", _USAGE_SECTION, *tables])
    (workspace.out / MODEL_CARD_FILE).write_text(text, encoding="utf-8")


@Step
def render_model_report(
    workspace: Workspace,
    title: str,
    notes: Sequence[str],
    request: BaseModel,
    turns: Mapping[str, Artifact],
    tuned: Artifact,
    scores: Artifact | None,
    review: Artifact | None,
    steps: Sequence[StepRecord],
    templates: Source,
    provenance: ReportProvenance,
) -> None:
    """Write the HTML page, `metrics.json`, the tables and the review file."""
    from ...models.evaluation.stages import FULL_PIPELINE_KEY, SINGLE_HYPOTHESIS_KEY, get_row_title
    from .charts import plot_bar_chart, plot_learning_curves
    from .examples import diff_correction, select_example_dialogues
    from .model_tables import build_model_tables, list_disabled_stages
    from .provenance import count_dialogues_and_turns, serialize_step_record, summarize_training_runs
    from .rendering import write_report
    from .tables import MetricCell

    results = {"format_version": 1, "title": title, **_load_results(tuned, scores)}
    empty_review = {"turns": 0, "changed": 0, "to_review": 0, "repairs": []}
    results |= {
        "notes": [*notes, *list_disabled_stages(results)],
        "data": {name: count_dialogues_and_turns(split) for name, split in turns.items()},
        "review": read_json(review.path / SCORES_FILE) if review else empty_review,
        "training": summarize_training_runs(steps),
        "steps": list(map(serialize_step_record, steps)),
    }
    if review and (review.path / REVIEW_FILE).exists():
        shutil.copy(review.path / REVIEW_FILE, workspace.out)
    dialogues = {}
    if scores:
        baselines, predictions = (list(read_turns(scores.path / f"{name}.parquet")) for name in ("alone", "whole"))
        dialogues = select_example_dialogues(load_dialogues(turns["test"].path), baselines, predictions, predictions)
    panels = {
        axis_title: {
            get_row_title(label): MetricCell(row["metrics"][metric], row["intervals"][metric])
            for label, row in results["rows"].items()
            if label != SINGLE_HYPOTHESIS_KEY and metric in row["metrics"]
        }
        for metric, axis_title in (("wer", "WER, %"), ("jga", "Joint goal accuracy, %"))
    }
    write_report(
        workspace.out,
        request,
        results,
        tables=build_model_tables(results),
        template_path=Path(templates.location, "model.html"),
        provenance=provenance,
        chart=plot_bar_chart(panels),
        curves=plot_learning_curves({name: [run] for name, run in results["training"].items()}),
        dialogues=dialogues,
        diff=diff_correction,
        full_pipeline_key=FULL_PIPELINE_KEY,
    )


def _load_results(tuned: Artifact, scores: Artifact | None) -> dict[str, Any]:
    from .model_verdict import format_harm_summary, format_verdict

    empty_scores = {"rows": {}, "slots": {}, "worst_names": [], "calibration": [], "test": {"dialogues": 0, "turns": 0}}
    results: dict[str, Any] = {
        "verdict": None,
        "harm": None,
        "settings": PipelineConfig.load(tuned.path / "model").model_dump(mode="json", exclude={"ordinary_words"}),
        "choices": read_json(tuned.path / TUNING_DECISIONS_FILE),
        **(read_json(scores.path / SCORES_FILE) if scores else empty_scores),
    }
    return {"summary": [format_verdict(results["verdict"]), format_harm_summary(results)], **results}
