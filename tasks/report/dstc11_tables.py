"""Builds Tables 1 to 6 of Jiang et al. and their supporting tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...data_contracts.config.dstc11 import Dstc11RowConfig
from ...models.scoring.extended_metrics import EXTENDED_METRICS
from .common_tables import build_slot_table, build_training_table
from .tables import Cell, MetricCell, Table

Results = Mapping[str, Any]

_STATE_METRICS = ("jga", "slot_error_rate")
_NOTATION_CAPTION = (
    "A 95% bootstrap confidence interval over dialogues is in square brackets, and the published value in parentheses."
)


def build_dstc11_tables(results: Results) -> list[Table]:
    """Return the non-empty tables, starting with Tables 1 to 6 in the paper's order."""
    specs = {
        "results": (
            "test",
            "tracking",
            _STATE_METRICS,
            "Table 4: contribution of each correction",
            "The rows share one tracker. The row without correction uses the recogniser with the lower dev WER. The "
            "gain is relative to that row, with a paired confidence interval.",
        ),
        "slot-groups": (
            "test",
            "tracking",
            ("name_accuracy", "time_accuracy", "other_accuracy", "slot_accuracy"),
            "Accuracy by slot type",
            "The percentage of reference values, over all turns, that the predicted state matches exactly. Slot "
            "accuracy counts every slot, including unset ones.",
        ),
        "table-5": (
            "dev",
            "correction",
            ("rouge1", "rouge2", "rougeL", "wer"),
            "Table 5: the correctors",
            "ROUGE is the mean F1 over turns. WER ignores case and sentence punctuation.",
        ),
        "table-6": (
            "dev",
            "tracking",
            ("jga", "slot_accuracy"),
            "Table 6: state tracking by input text",
            "One tracker decodes each input text, without name or time repair.",
        ),
    }
    main_table, slot_type_table, *dev_tables = (_build_rows_table(results, name, *spec) for name, spec in specs.items())
    headline = results["rows"][results["headline"]]
    slot_counts: dict[str, Any] = next(
        (scores["slots"] for condition_split, scores in headline["scores"].items() if condition_split.endswith("test")),
        {},
    )
    tables = [_build_dictionary_size_table(results), _build_name_source_table(results), _build_baselines_table(results)]
    tables += [main_table, *dev_tables, slot_type_table, build_slot_table(slot_counts, headline["label"])]
    tables += [_build_name_rule_table(results), _build_error_model_table(results), _build_data_table(results)]
    return [table for table in [*tables, build_training_table(results["training"])] if table.rows]


def build_ablation_panels(results: Results) -> dict[str, dict[str, MetricCell]]:
    """Return the panels of Table 4's bar chart, one per test condition."""
    rows = _select_rows(results, "test", "tracking")
    return {
        f"Joint goal accuracy, {label}": {
            row["label"]: _build_metric_cell(results, row, key, "jga") for row in rows if key in row["scores"]
        }
        for key, label in _get_condition_labels(results, "test").items()
    }


def _select_rows(results: Results, split: str, task: str) -> list[Mapping[str, Any]]:
    configs = ((row, Dstc11RowConfig(label=row["label"], table=row["table"])) for row in results["rows"].values())
    return [row for row, config in configs if (config.split, config.task) == (split, task) and config.table != 3]


def _get_condition_labels(results: Results, split: str) -> dict[str, str]:
    """Return the labels of the conditions that have `split`, keyed by "CONDITION SPLIT"."""
    labels = {f"{name} {split}": condition["label"] for name, condition in results["conditions"].items()}
    return {key: label for key, label in labels.items() if key in results["data"]}


def _get_published_metrics(results: Results, published: Mapping[str, Any], condition_split: str) -> Mapping[str, float]:
    condition, split = condition_split.split()
    return dict(published.get(f"{results['conditions'][condition]['published']} {split}", {}))


def _build_metric_cell(results: Results, row: Mapping[str, Any], condition_split: str, metric: str) -> MetricCell:
    scores = row["scores"].get(condition_split, {})
    if metric == "gain":
        return MetricCell(scores.get("gain"), scores.get("gain_interval"))
    published = _get_published_metrics(results, row["published"], condition_split).get(metric)
    return _build_measured_cell(scores, metric, published)


def _build_measured_cell(scores: Mapping[str, Any], metric: str, published: float | None = None) -> MetricCell:
    value, interval, deviation = (scores.get(key, {}).get(metric) for key in ("metrics", "intervals", "seed_deviation"))
    return MetricCell(value, interval, deviation, published)


def _build_rows_table(
    results: Results, name: str, split: str, task: str, metrics: Sequence[str], title: str, caption: str
) -> Table:
    labels = _get_condition_labels(results, split)
    titles = {m: EXTENDED_METRICS[m].title for m in metrics} | ({"gain": "Gain"} if name == "results" else {})
    rows = _select_rows(results, split, task)
    has_scores = any(row["scores"] for row in rows)
    table_rows: list[list[Cell]] = [
        [row["label"], *(_build_metric_cell(results, row, key, metric) for key in labels for metric in titles)]
        for row in rows
        if has_scores or name == "results"
    ]
    columns = ["System", *(f"{title}, {label}" for label in labels.values() for title in titles.values())]
    turn_counts = " and ".join(dict.fromkeys(f"{results['data'][key]['turns']:,}" for key in labels))
    notes = [f"Percentages on {turn_counts} {split} turns.", caption, _NOTATION_CAPTION]
    if any(len(row["scores"].keys() & labels.keys()) < len(labels) for row in rows):
        notes.append("A row without a measured value was not selected, or its recogniser is unavailable.")
    return Table(name, title, " ".join([*notes, *_list_synthetic_speech_notes(results)]), columns, table_rows)


def _list_synthetic_speech_notes(results: Results) -> list[str]:
    """Return the caveats that every caption repeats, because a table may be copied out of the report."""
    return [
        f"The {condition['label']} is not the challenge's audio, on which the published values were measured."
        for condition in results["conditions"].values()
        if condition["note"]
    ]


def _build_baselines_table(results: Results) -> Table:
    labels = {
        key: f"{label} {split}"
        for split in ("dev", "test")
        for key, label in _get_condition_labels(results, split).items()
    }
    column_keys = [(key, metric) for key in labels for metric in _STATE_METRICS]
    rows: list[list[Cell]] = []
    for name, published in results["quoted"].items():
        values = (_get_published_metrics(results, published, key).get(metric) for key, metric in column_keys)
        rows.append([f"{name}, quoted", *(MetricCell(published=value) for value in values), MetricCell()])
    systems = [row for name, row in results["rows"].items() if row["table"] == 3 and name != results["headline"]]
    systems.append(results["rows"][results["headline"]])
    for row in systems:
        cells = (_build_metric_cell(results, row, *column_key) for column_key in column_keys)
        rows.append([row["label"], *cells, _build_measured_cell(row.get("written_dev", {}), "jga")])
    columns = ["System", *(f"{EXTENDED_METRICS[metric].title}, {labels[key]}" for key, metric in column_keys)]
    columns.append(f"{EXTENDED_METRICS['jga'].title}, written dev")
    notes = [
        "The quoted rows are from the paper, and the others are rehear's runs.",
        "On written dev, a row's tracker reads the dev split's reference transcripts, without correction or repair.",
    ]
    if any(row.get("architecture") == "trippy" for row in systems):
        notes.append("TripPy's informed values are derived from the system's text, since rehear reads no system acts.")
    if not all(row["scores"] for row in systems):
        notes.append("A row without a measured value was not run.")
    caption = " ".join([*notes, _NOTATION_CAPTION, *_list_synthetic_speech_notes(results)])
    return Table("table-3", "Table 3: comparison with other systems", caption, columns, rows)


def _build_dictionary_size_table(results: Results) -> Table:
    sizes, published = results["dictionary"]["sizes"], results["published_sizes"]
    rows: list[list[Cell]] = [[slot, size, published.get(slot, "")] for slot, size in sizes.items()]
    caption = "Distinct names per slot at test time: the sources of Table 2, and the training and dev slot values."
    return Table("table-1", "Table 1: dictionary sizes", caption, ["Slot", "Names", "Published"], rows)


def _build_name_source_table(results: Results) -> Table:
    rows: list[list[Cell]] = [list(source) for source in results["dictionary"]["sources"]]
    caption = "The paper crawls pages of Wikipedia, Britannica, OpenTable and others, and gives no counts."
    return Table("table-2", "Table 2: name sources", caption, ["Entity type", "Source", "Licence", "Names"], rows)


def _build_name_rule_table(results: Results) -> Table:
    rows: list[list[Cell]] = [
        [row["label"], slot, rule["scorer"], MetricCell(100 * rule["threshold"]), "yes" if rule["spaces"] else "no"]
        for row in results["rows"].values()
        for slot, rule in row.get("name_rules", {}).items()
    ]
    caption = "Parameters that the paper's five rules do not specify, tuned per dictionary on the dev slot error rate."
    columns = ["System", "Slot", "Scorer", "Threshold", "Spaces count in rule ii"]
    return Table("name-rules", "Name rule parameters", caption, columns, rows)


def _build_error_model_table(results: Results) -> Table:
    rows: list[list[Cell]] = [
        [recogniser, category, MetricCell(rates["real"]), MetricCell(rates["channel"])]
        for recogniser, rates_by_category in results["channel"].items()
        for category, rates in rates_by_category.items()
    ]
    caption = (
        "Dev word error rates of each recogniser, and of the ASR error model fitted to its training hypotheses. A "
        "spelled-out time has more word errors than its slot value has words. 'times lost' is the percentage of times "
        "that do not parse to the reference time."
    )
    return Table("channel", "ASR error model", caption, ["Recogniser", "Category", "Observed", "Simulated"], rows)


def _build_data_table(results: Results) -> Table:
    rows: list[list[Cell]] = [[name, size["dialogues"], size["turns"]] for name, size in results["data"].items()]
    return Table("data", "Data", "The data sets used in this run.", ["Data set", "Dialogues", "Turns"], rows)
