"""Defines the steps that render the repair benchmark report and the dictionary comparison report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...data_contracts.artifacts import Artifact, Source, Workspace
from ...data_contracts.config.repair import DictionaryComparisonConfig, RepairExperiment
from ...data_contracts.results import ReportProvenance
from ..execution.step import Step
from ..store.artifact_files import SCORES_FILE, read_json
from .tables import Cell, MetricCell, Table

Records = Sequence[Mapping[str, Any]]

_OUTCOMES = ("correct", "good", "bad", "wrong")
_OUTCOME_COLUMNS = ["Names", "Accuracy, %", "Still correct", "Fixed", "Broken", "Still wrong"]
_NAME_OUTCOME_TITLES = {
    "said": "Reference names",
    "recovered": "Fixed",
    "lost": "Broken",
    "invented": "False insertions",
}


@Step
def render_repair_report(
    workspace: Workspace,
    experiment: RepairExperiment,
    sections: Mapping[str, Artifact],
    benchmarks: Sequence[tuple[str, Artifact]],
    templates: Source,
    provenance: ReportProvenance,
) -> None:
    """Write the HTML page, `metrics.json`, the tables and the config of the `repair` flow."""
    from .real_speech import build_real_speech_tables, plot_precision_recall
    from .rendering import write_report

    results = {"format_version": 1, "title": experiment.title, "notes": list(filter(None, experiment.notes.values()))}
    results |= {name: read_json(section.path / SCORES_FILE) for name, section in sections.items()}
    real_speech = {title: read_json(scores.path / SCORES_FILE) for title, scores in benchmarks}
    write_report(
        workspace.out,
        experiment,
        results | {"real_speech": real_speech},
        tables=[*build_real_speech_tables(real_speech), *build_repair_tables(results)],
        template_path=Path(templates.location, "repair.html"),
        provenance=provenance,
        chart=plot_precision_recall(real_speech),
    )


@Step
def render_comparison_report(
    workspace: Workspace,
    comparison: DictionaryComparisonConfig,
    scores: Artifact,
    templates: Source,
    provenance: ReportProvenance,
) -> None:
    """Write the HTML page, `metrics.json` and the tables that compare repair with two dictionary versions."""
    from ...models.scoring.metrics import METRICS
    from .rendering import write_report

    results = read_json(scores.path / SCORES_FILE)
    metrics = [metric for metric in ("wer", "jga") if metric in results["rows"]["After"]["metrics"]]
    rows: list[list[Cell]] = [
        [
            label,
            *(MetricCell(row["metrics"][metric], row["intervals"][metric]) for metric in metrics),
            *(row["names"].get(outcome, 0) for outcome in _NAME_OUTCOME_TITLES),
        ]
        for label, row in results["rows"].items()
    ]
    caption = (
        f"Percentages on {results['turns']:,} turns, with 95% bootstrap confidence intervals over dialogues; the "
        "interval of the difference is paired."
    )
    columns = ["System", *(METRICS[metric].title for metric in metrics), *_NAME_OUTCOME_TITLES.values()]
    tables = [Table("results", "Repair before and after the crawl", caption, columns, rows)]
    if results["examples"]:
        caption = f"The first {len(results['examples'])} of {results['changed']:,}."
        columns = ["Turn", "1-best", "Before", "After", "Reference"]
        tables.append(Table("changed", "Changed turns", caption, columns, results["examples"]))
    notes = [
        f"The new dictionary version adds {results['added']:,} names and removes {results['removed']:,}, which changes "
        f"{results['changed']:,} turns.",
        f"Measured on {comparison.dialogues}, "
        + (f"with the model {comparison.model}." if comparison.model else "with name and time repair only."),
    ]
    results = {"format_version": 1, "title": "Dictionary version comparison", "notes": notes, **results}
    template_path = Path(templates.location, "repair.html")
    write_report(workspace.out, comparison, results, tables=tables, template_path=template_path, provenance=provenance)


def build_repair_tables(results: Mapping[str, Any]) -> list[Table]:
    dev, names, times = results["dev"], results["names"], results["times"]
    methods = names["values"] | {"NameIndex, within sentences": names["sentences"]["outcomes"]}
    caption = (
        "Each name slot value of a test turn is located by aligning the reference transcript with the hypotheses. "
        f"Methods start from {dev['recogniser']}, the recogniser with the better dev score; within sentences, the name "
        "must also be detected. Fixed: wrong before repair and correct after it. Broken: the reverse."
    )
    method_rows: list[list[Cell]] = [[method, *_count_outcomes(records)] for method, records in methods.items()]
    coverage_rows: list[list[Cell]] = [
        [label, method, *_count_outcomes(records, in_dictionary=in_dictionary)]
        for in_dictionary, label in ((True, "inside"), (False, "outside"))
        for method, records in methods.items()
    ]
    slot_rows: list[list[Cell]] = [
        [slot, size, *_count_outcomes(methods["NameIndex"], slot=slot)]
        for slot, size in names["dictionary_sizes"].items()
    ]
    tuning_rows: list[list[Cell]] = [
        [method, MetricCell(decision["threshold"]), ", ".join(decision["slots"]) or "none"]
        for method, decision in dev["methods"].items()
    ]
    tuning_rows.append(["NameIndex, within sentences", MetricCell(dev["sentence_threshold"]), "any"])
    time_keys = ("as_heard", "values", "sentences")
    time_rows: list[list[Cell]] = [
        [recogniser, counts["times"], *(_build_percentage_cell(counts[key], counts["times"]) for key in time_keys)]
        for recogniser, counts in times.items()
    ]
    sentence_scores = {f"names, {dev['recogniser']}": names["sentences"]}
    sentence_scores |= {f"times, {recogniser}": scores for recogniser, scores in times.items()}
    sentence_rows: list[list[Cell]] = [
        [label, row["turns"], MetricCell(row["wer_before"]), MetricCell(row["wer_after"]), row["helped"], row["harmed"]]
        for label, row in sentence_scores.items()
    ]
    tables = [
        Table("results", "Names", caption, ["Method", *_OUTCOME_COLUMNS], method_rows),
        Table(
            "inside-outside",
            "Names inside and outside the dictionary",
            "Membership refers to the slot's dictionary. Within sentences, the names of all slots are searched.",
            ["Dictionary", "Method", *_OUTCOME_COLUMNS],
            coverage_rows,
        ),
        Table(
            "slots",
            "NameIndex by slot",
            "With all recognisers.",
            ["Slot", "Dictionary size", *_OUTCOME_COLUMNS],
            slot_rows,
        ),
        Table(
            "times",
            "Times",
            "Exact-match percentage against the slot value. Much of the gain is from formatting, not recognition.",
            ["Recogniser", "Times", "1-best", "Normalized as a slot value", "Normalized within the sentence"],
            time_rows,
        ),
        Table(
            "sentences",
            "Full sentences",
            "All test turns, including those without a name or a time.",
            ["Repair", "Turns", "WER before", "WER after", "Improved turns", "Degraded turns"],
            sentence_rows,
        ),
        Table(
            "dev-choices",
            "Settings tuned on dev",
            f"Tuned on {dev['names']:,} names, with the dev slot values excluded from the dictionary. One broken name "
            "costs as much as two fixed names, and NameIndex may break no more names than the paper's rules.",
            ["Method", "Threshold", "Slots"],
            tuning_rows,
        ),
    ]
    return [table for table in tables if table.rows]


def _count_outcomes(records: Records, **filters: object) -> list[Cell]:
    counts: Counter[str] = Counter()
    for record in records:
        if filters.items() <= record.items():
            counts[record["outcome"]] += record["count"]
    accuracy = _build_percentage_cell(counts["correct"] + counts["good"], counts.total())
    return [counts.total(), accuracy, *(counts[outcome] for outcome in _OUTCOMES)]


def _build_percentage_cell(count: int, total: int) -> MetricCell:
    return MetricCell(100 * count / total if total else None)
