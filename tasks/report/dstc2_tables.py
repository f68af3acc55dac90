"""Builds Table 1 of Qian et al. and its supporting tables."""

from collections.abc import Iterable
from statistics import fmean
from typing import Any

from ...models.scoring.metrics import METRICS
from .dstc2_results import Results
from .tables import Cell, MetricCell, Table


def build_dstc2_tables(results: Results) -> list[Table]:
    """Return the non-empty tables, starting with the results table."""
    tables = [_build_results_table(results), _build_top_k_table(results), _build_turn_outcome_table(results)]
    tables += [_build_tuning_table(results), _build_training_table(results), _build_data_table(results)]
    return [table for table in tables if table.rows]


def format_row_title(row: dict[str, Any]) -> str:
    return ": ".join(filter(None, (row["group"], row["label"])))


def _get_metric_titles(row_scores: Iterable[dict[str, float]]) -> dict[str, str]:
    present_metrics = {metric for scores in row_scores for metric in scores}
    return {metric: definition.title for metric, definition in METRICS.items() if metric in present_metrics}


def _build_results_table(results: Results) -> Table:
    rows = results["rows"].values()
    metrics = _get_metric_titles(row.get(key, {}) for row in rows for key in ("metrics", "published"))
    table_rows: list[list[Cell]] = []
    for row in rows:
        fields = [row.get(key, {}) for key in ("metrics", "intervals", "seed_deviation", "published")]
        cells = (MetricCell(*(field.get(metric) for field in fields)) for metric in metrics)
        table_rows.append([row["group"], row["label"], *cells, _format_row_note(row)])
    caption = (
        f"Percentages on {results['data']['test']['turns']:,} test turns, with a 95% bootstrap confidence interval "
        "over dialogues in square brackets and the published value in parentheses. Scoring ignores case and "
        "sentence punctuation, and counts apostrophes and accents."
    )
    if any(row.get("seed_deviation") for row in rows):
        caption += " A value with ± is the mean and standard deviation over seeds."
    return Table("results", "Table 1: results", caption, ["Task", "System", *metrics.values(), "Note"], table_rows)


def _format_row_note(row: dict[str, Any]) -> str:
    if "not_run" in row:
        return f"not run: {row['not_run']}"
    notes = dict.fromkeys(f"{decision['subject']}: {decision['chosen']}" for decision in row["choices"])
    if row["turns"]["missing"]:
        notes[f"{row['turns']['missing']:,.0f} turns have no prediction"] = None
    if any(step["pinned"] for step in row["steps"]):
        notes["pinned"] = None
    return "; ".join(notes)


def _build_top_k_table(results: Results) -> Table:
    rows = [row for row in results["rows"].values() if row.get("top_k")]
    metrics = _get_metric_titles(row["top_k"] for row in rows)
    table_rows: list[list[Cell]] = [
        [format_row_title(row), row["config"]["decoding"]["top_k"], *(MetricCell(row["top_k"].get(m)) for m in metrics)]
        for row in rows
    ]
    caption = "The same models and test turns, decoded by sampling from the k most probable tokens."
    return Table("top-k", "Top-k sampling", caption, ["System", "k", *metrics.values()], table_rows)


def _build_turn_outcome_table(results: Results) -> Table:
    rows: list[list[Cell]] = []
    for row in results["rows"].values():
        counts = row.get("turns", {})
        if counts.get("helped") or counts.get("harmed"):
            unchanged = counts["sentences"] - counts["helped"] - counts["harmed"]
            rows.append([format_row_title(row), round(counts["helped"]), round(counts["harmed"]), round(unchanged)])
    caption = "Test turns with fewer, more and as many word errors as the 1-best hypothesis."
    columns = ["System", "Improved", "Degraded", "Unchanged"]
    return Table("helped-harmed", "Improved and degraded turns", caption, columns, rows)


def _build_tuning_table(results: Results) -> Table:
    decisions = [(row, decision) for row in results["rows"].values() for decision in row.get("choices", [])]
    metrics = _get_metric_titles(scores for _, decision in decisions for scores in decision["options"].values())
    rows: list[list[Cell]] = [
        [
            *(format_row_title(row), decision["seed"], decision["subject"], option),
            *(MetricCell(scores.get(metric)) for metric in metrics),
            "selected" if option == decision["chosen"] else "",
        ]
        for row, decision in decisions
        for option, scores in decision["options"].items()
    ]
    caption = (
        f"Percentages on {results['data']['dev']['turns']:,} dev turns. The option with the lowest sum of "
        "WER and frame error rate is selected."
    )
    columns = ["System", "Seed", "Hyperparameter", "Option", *metrics.values(), "Result"]
    return Table("dev-choices", "Hyperparameters tuned on dev", caption, columns, rows)


def _build_training_table(results: Results) -> Table:
    rows: list[list[Cell]] = []
    for row in results["rows"].values():
        if runs := row.get("training"):
            pair_count, step_count, seconds = (fmean(run[key] for run in runs) for key in ("pairs", "steps", "seconds"))
            labels = format_row_title(row), row["config"]["base_model"], runs[0]["precision"]
            rows.append([*labels, round(pair_count), round(step_count), MetricCell(seconds / 60)])
    caption = (
        f"Training examples per model, sampled from {results['data']['train']['pairs']:,} training pairs, and "
        "wall-clock time. Rows with equal settings share one model."
    )
    columns = ["System", "Base model", "Precision", "Pairs", "Steps", "Minutes"]
    return Table("training", "Training", caption, columns, rows)


def _build_data_table(results: Results) -> Table:
    rows: list[list[Cell]] = [
        [name, split["dialogues"], split["turns"], *(MetricCell(split.get(m)) for m in ("wer", "ser", "oracle_wer"))]
        for name, split in results["data"].items()
    ]
    columns = ["Split", "Dialogues", "Turns", "1-best WER", "1-best sentence error rate", "Oracle WER"]
    return Table("data", "Data", "The splits used in this run, with the 1-best baseline.", columns, rows)
