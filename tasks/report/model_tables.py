"""Builds the tables of the training report and the model card."""

from collections.abc import Mapping
from typing import Any

from ...models.evaluation.stages import STAGES, get_row_title
from ...models.scoring.metrics import METRICS
from .common_tables import build_slot_table, build_training_table
from .tables import Cell, MetricCell, Table

Results = Mapping[str, Any]

_METRIC_TITLES = {"wer": "WER", "normalised_wer": "WER, numbers and times normalized"}
_METRIC_TITLES |= {name: METRICS[name].title for name in ("frame_accuracy", "jga", "slot_error_rate")}
_SETTING_TITLES = {field: stage.title for field, stage in STAGES.items()} | {"tracking": "The tracker"}


def build_model_tables(results: Results) -> list[Table]:
    """Return the non-empty tables of the training report."""
    tables = [build_stage_table(results), _build_outcome_table(results), build_tuning_table(results)]
    tables += [_build_repair_table(results), build_slot_table(results["slots"], "The full pipeline")]
    tables += [_build_name_error_table(results), _build_calibration_table(results), _build_data_table(results)]
    return [table for table in [*tables, build_training_table(results["training"])] if table.rows]


def list_disabled_stages(results: Results) -> list[str]:
    return [
        f"{_SETTING_TITLES[decision['setting']]} did not improve the dev score and is disabled in the saved model."
        for decision in results["choices"]
        if decision["chosen"] is None or decision["chosen"] is False
    ]


def build_stage_table(results: Results) -> Table:
    rows = {get_row_title(label): row for label, row in results["rows"].items() if row["metrics"]}
    metrics = [name for name in _METRIC_TITLES if any(name in row["metrics"] for row in rows.values())]
    table_rows: list[list[Cell]] = [
        [label, *(MetricCell(row["metrics"].get(name), row["intervals"].get(name)) for name in metrics)]
        for label, row in rows.items()
    ]
    caption = (
        f"Percentages on {results['test']['turns']:,} held-out turns of {results['test']['dialogues']:,} dialogues, "
        "with a 95% bootstrap confidence interval over dialogues. Each row adds a stage to the previous row. "
        "Scoring ignores case and sentence punctuation, and counts apostrophes and accents."
    )
    caption += " The same tracker decodes each row's transcripts." if "jga" in metrics else ""
    caption += " Acts are predicted from the hypotheses in every row." if "frame_accuracy" in metrics else ""
    columns = ["System", *(_METRIC_TITLES[name] for name in metrics)]
    return Table("results", "Results by pipeline stage", caption, columns, table_rows)


def build_tuning_table(results: Results) -> Table:
    rows: list[list[Cell]] = []
    for decision in results["choices"]:
        stage, value = decision["setting"], decision["chosen"]
        slot_metrics = [name for name in ("slot_error_rate", "frame_accuracy") if name in decision["off"]]
        is_slot_stage = stage == "tracking" or not STAGES[stage].cumulative_key
        metric = slot_metrics[0] if slot_metrics and is_slot_stage else "wer"
        setting = "off" if value is None or value is False else "on" if value is True else f"on, threshold {value}"
        cells = (MetricCell(decision[key].get(metric)) for key in ("off", "on"))
        rows.append([_SETTING_TITLES[stage], setting, _METRIC_TITLES[metric], *cells])
    caption = "Each setting was tuned on the dev split. A stage that had no effect on it retains its default."
    columns = ["Stage", "Setting", "Metric", "Disabled", "Enabled"]
    return Table("dev-choices", "Settings tuned on dev", caption, columns, rows)


def _build_outcome_table(results: Results) -> Table:
    titles = {"said": "Reference names", "kept": "Still correct", "recovered": "Fixed", "lost": "Broken"}
    titles |= {"invented": "False insertions"}
    rows: list[list[Cell]] = [
        [get_row_title(label), turns["helped"], turns["harmed"], *(row["names"].get(key, 0) for key in titles)]
        for label, row in results["rows"].items()
        if (turns := row["turns"])["sentences"]
    ]
    caption = (
        "Relative to the 1-best hypothesis: turns with fewer and with more word errors, and the outcome of each "
        "reference name. A name is broken if it was correct in the 1-best only. A false insertion is a name that is in "
        "neither the 1-best nor the reference."
    )
    columns = ["System", "Improved turns", "Degraded turns", *titles.values()]
    return Table("helped-harmed", "Turn and name outcomes", caption, columns, rows)


def _build_name_error_table(results: Results) -> Table:
    caption = "The names with the most errors in the full pipeline. A name that is in no dictionary cannot be repaired."
    return Table("worst-names", "Errors by name", caption, ["Name", "Occurrences", "Errors"], results["worst_names"])


def _build_calibration_table(results: Results) -> Table:
    rows: list[list[Cell]] = [
        [f"{low} to {high}", turn_count, MetricCell(mean_confidence), MetricCell(accuracy)]
        for low, high, turn_count, mean_confidence, accuracy in results["calibration"]
    ]
    caption = "Percentages on held-out turns. A turn is correct if its transcript, acts and state changes are correct."
    columns = ["Confidence", "Turns", "Mean confidence", "Accuracy"]
    return Table("confidence", "Confidence calibration", caption, columns, rows)


def _build_repair_table(results: Results) -> Table:
    review = results["review"]
    caption = (
        f"The model changed {review['changed']:,} of {review['turns']:,} turns that have no reference transcript. "
        "These are the most frequent edits; they have not been verified."
    )
    columns = ["Stage", "Hypothesis", "Replacement", "Count"]
    return Table("repairs", "Edits to untranscribed turns", caption, columns, review["repairs"])


def _build_data_table(results: Results) -> Table:
    rows: list[list[Cell]] = [
        [name, size["dialogues"], size["turns"]] for name, size in results["data"].items() if size["turns"]
    ]
    config = results["settings"]
    slot_notes = [
        f"{title}: {', '.join(config[key])}."
        for title, key in (("Name slots", "name_slots"), ("Time slots", "time_slots"))
        if config[key]
    ]
    caption = " ".join(["Split by dialogue.", *slot_notes, f"Time format: {config['times_like'][-1]}."])
    return Table("data", "Data", caption, ["Data set", "Dialogues", "Turns"], rows)
