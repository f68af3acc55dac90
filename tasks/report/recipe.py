"""Builds the default recipe's section of an experiment report."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...data_contracts.artifacts import Artifact, Source
from ...data_contracts.config.experiment import RECIPE_NAME, RecipeConfig, get_baseline_file_name
from ...data_contracts.dialogues import Dialogue, Turn
from ...data_contracts.model_directory import PipelineConfig
from ...data_contracts.readers.corpus import write_corpus
from ...data_contracts.results import RecipeResult, RecipeTestSet, TestSetResult
from ...data_contracts.turns_table import load_dialogues
from ...models.evaluation.stages import get_row_title
from ...models.scoring.counts import count_errors
from ...models.scoring.extended_metrics import EXTENDED_METRICS, count_triple_metrics
from ...models.scoring.summary import summarize_counts
from ..store.artifact_files import SCORES_FILE, TUNING_DECISIONS_FILE, read_json
from .charts import plot_accuracy_vs_latency
from .common_tables import build_training_table
from .model_tables import build_tuning_table
from .provenance import serialize_step_record, summarize_training_runs
from .tables import Cell, MetricCell, Table

_ABLATION_METRICS = ("wer", "frame_accuracy", "jga")


def collect_recipe_results(config: RecipeConfig | None, recipe: RecipeResult | None) -> dict[str, Any]:
    """Return the `best` entry of `metrics.json`, which is empty if the recipe was not run."""
    if not config or not recipe:
        return {}
    pipeline_config = PipelineConfig.load(recipe.tuned.path / "model")
    return {
        "note": config.note,
        "base_model": config.base_model,
        "tests": {
            result.test_set.name: _score_test_set(result)
            | {"published": config.published.get(result.test_set.name, {})}
            for result in recipe.test_results
        },
        "dev": read_json(recipe.ablation.path / SCORES_FILE),
        "settings": pipeline_config.model_dump(mode="json", exclude={"ordinary_words"}),
        "choices": read_json(recipe.tuned.path / TUNING_DECISIONS_FILE),
        "training": summarize_training_runs(recipe.steps),
        "steps": list(map(serialize_step_record, recipe.steps)),
    }


def merge_previous_results(results: dict[str, Any], previous_metrics: Source | None) -> dict[str, Any]:
    """Override `previous_metrics`, if provided, with only the recipe's entry and the pins of `results`."""
    if not previous_metrics:
        return results | {"beside_earlier": False}
    previous: dict[str, Any] = read_json(Path(previous_metrics.location))
    pins = {label: key for label, key in previous["pins"].items() if not label.startswith(f"{RECIPE_NAME}/")}
    overrides = {"best": results["best"], "pins": pins | results["pins"], "unused_pins": results["unused_pins"]}
    # The rows of a report that itself reused rows are from the code that first computed them.
    rows_version = previous.get("rows_code_version" if previous.get("beside_earlier") else "code_version")
    return previous | overrides | {"beside_earlier": True, "rows_code_version": rows_version}


def write_recipe_predictions(recipe: RecipeResult | None, output_directory: Path) -> None:
    """Write the scored fields of the recipe's and the baseline's predictions for each test set."""
    for result in recipe.test_results if recipe else ():
        test_set = result.test_set
        predictions = _load_scored_fields(result.predictions, test_set)
        write_corpus(predictions, output_directory / f"{test_set.name}.jsonl.gz")
        if result.baseline_predictions:
            predictions = _load_scored_fields(result.baseline_predictions, test_set)
            write_corpus(predictions, output_directory / get_baseline_file_name(test_set.name))


def build_recipe_tables(results: Mapping[str, Any]) -> list[Table]:
    if not results:
        return []
    tuning, training = build_tuning_table(results), build_training_table(results["training"])
    tables = [
        _build_scores_table(results),
        _build_error_category_table(results["dev"]),
        _build_ablation_table(results["dev"]),
        replace(tuning, name="best-choices", title="Recipe settings tuned on dev"),
        replace(training, name="best-training", title=f"Recipe training, from {results['base_model']}"),
    ]
    return [table for table in tables if table.rows]


def plot_recipe_ablation(results: Mapping[str, Any]) -> str | None:
    rows = results["dev"]["rows"] if results else {}
    metric = next((m for m in reversed(_ABLATION_METRICS) if any(m in row["metrics"] for row in rows.values())), None)
    if not metric:
        return None
    points = {get_row_title(label): (row["milliseconds"], row["metrics"][metric]) for label, row in rows.items()}
    return plot_accuracy_vs_latency(points, f"{EXTENDED_METRICS[metric].title} on dev")


def _load_scored_fields(predictions: Artifact, test_set: RecipeTestSet) -> list[Dialogue]:
    """Load only the fields that `test_set` scores. States are empty if tuning disabled the model's tracker."""

    def select_fields(turn: Turn) -> Turn:
        return Turn(state=turn.state or {}) if "jga" in test_set.metrics else Turn(user=turn.user, acts=turn.acts)

    return [Dialogue(d.id, tuple(map(select_fields, d.turns))) for d in load_dialogues(predictions.path)]


def _score_test_set(result: TestSetResult) -> dict[str, Any]:
    test_set = result.test_set
    references = load_dialogues(test_set.turns.path)
    metrics = {name: EXTENDED_METRICS[name] for name in test_set.metrics}
    count_function = count_triple_metrics if "triple_f1" in metrics else count_errors
    counts = count_function(references, _load_scored_fields(result.predictions, test_set))
    baseline = None
    if result.baseline_predictions:
        baseline_counts = count_errors(references, load_dialogues(result.baseline_predictions.path))
        baseline = summarize_counts(baseline_counts, definitions=metrics)
    summary = summarize_counts(counts, baseline=baseline, definitions=metrics)
    comparison = {"paper_method": baseline.metrics, "paired_intervals": summary.paired_intervals} if baseline else {}
    return {"label": test_set.label, "turns": summary.totals["turns"], **summary.to_dict(), **comparison}


def _build_scores_table(results: Mapping[str, Any]) -> Table:
    rows: list[list[Cell]] = []
    for test in results["tests"].values():
        for metric, value in test["metrics"].items():
            baseline = test.get("paper_method", {}).get(metric)
            published = "; ".join(f"{score} ({source})" for source, score in test["published"].get(metric, {}).items())
            delta = MetricCell() if baseline is None else MetricCell(value - baseline, test["paired_intervals"][metric])
            cells = MetricCell(value, test["intervals"][metric]), MetricCell(baseline), delta
            rows.append([test["label"], test["turns"], EXTENDED_METRICS[metric].title, *cells, published])
    caption = (
        "Percentages, with 95% bootstrap confidence intervals over dialogues; the interval of the difference is "
        f"paired. The reproduction is rehear's run of the paper's method. {results['note']}"
    )
    columns = ["Test set", "Turns", "Metric", "Default recipe", "Reproduction", "Difference", "Published"]
    return Table("best", "rehear's default recipe", caption.strip(), columns, rows)


def _build_error_category_table(ablation: Mapping[str, Any]) -> Table:
    rows: list[list[Cell]] = [
        [output, category, MetricCell(turn_count), MetricCell(100 * turn_count / sum(turn_counts.values()))]
        for output, turn_counts in ablation["causes"].items()
        for category, turn_count in turn_counts.items()
    ]
    caption = f"Errors in {ablation['turns']:,} dev turns, categorized by rules."
    if "state" in ablation["causes"]:
        caption += (
            " A turn with several categories is split equally among them. A state error persists until its slot "
            "changes, so states are counted twice: by the errors that are new in a turn, and by all current errors."
        )
    columns = ["Output", "Error category", "Turns", "Percentage"]
    return Table("best-errors", "Recipe errors by category", caption, columns, rows)


def _build_ablation_table(ablation: Mapping[str, Any]) -> Table:
    full_metrics = next(iter(ablation["rows"].values()))["metrics"]
    metrics = [metric for metric in _ABLATION_METRICS if metric in full_metrics]

    def build_cells(row: Mapping[str, Any], metric: str) -> list[Cell]:
        value = row["metrics"].get(metric)
        if value is None or row["metrics"] is full_metrics:
            return [MetricCell(value), MetricCell()]
        return [MetricCell(value), MetricCell(value - full_metrics[metric], row["changes"][metric])]

    rows: list[list[Cell]] = [
        [index, get_row_title(key), *(c for m in metrics for c in build_cells(row, m)), MetricCell(row["milliseconds"])]
        for index, (key, row) in enumerate(ablation["rows"].items(), 1)
    ]
    caption = (
        f"Percentages on {ablation['turns']:,} dev turns, which were also used for tuning. Each row changes one "
        "component without retraining; its change has a paired 95% confidence interval. Latency is the mean per turn "
        "on one core."
    )
    titles = (f"{EXTENDED_METRICS[metric].title}{suffix}" for metric in metrics for suffix in ("", ", change"))
    return Table("best-ablation", "Ablations", caption, ["Row", "Model", *titles, "Latency, ms"], rows)
