"""Builds the tables and the precision-recall chart of name repair on real speech."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from ...models.evaluation.name_metrics import LOOKUP_METRICS, SENTENCE_METRICS
from .charts import CHART_STYLE, encode_data_uri
from .tables import Cell, MetricCell, Table

type BenchmarkResults = Mapping[str, Mapping[str, Any]]
"""The result of `evaluate_sentence_repair` or `evaluate_name_lookup`, by the benchmark's title."""

_INTERVAL_NOTE = "Percentages, with 95% bootstrap confidence intervals over calls."
_SENTENCE_CAPTION = (
    f"{_INTERVAL_NOTE} B-WER and U-WER are the error rates of listed and unlisted words (Le et al. 2021). Recall and "
    "precision count whole listed names. A row is improved or degraded if it has fewer or more word errors than the "
    "1-best. A tuned threshold minimizes WER on the benchmark's dev split."
)
_LOOKUP_CAPTION = (
    f"{_INTERVAL_NOTE} Each N-best list is matched to one name; the remainder are abstentions. A tuned threshold "
    "maximizes the right matches less twice the wrong ones on the benchmark's dev split."
)
_COLORS = {"rehear": "#b4451f", "rapidfuzz": "#5b7fb0", "asr-hotword": "#4d9a6a"}
_COLUMN_COUNT = 3


def build_real_speech_tables(benchmarks: BenchmarkResults) -> list[Table]:
    """Return one table for the sentence benchmarks and one for the lookup benchmarks, if there are any."""
    tables = []
    for kind, title, caption, metrics, count_keys in (
        ("sentences", "Names in real speech", _SENTENCE_CAPTION, SENTENCE_METRICS, ["improved", "degraded"]),
        ("lookup", "Name lookup in real speech", _LOOKUP_CAPTION, LOOKUP_METRICS, []),
    ):
        rows: list[list[Cell]] = [
            [
                f"{benchmark_title}, {benchmark['split']}",
                method,
                f"{setting}, {summary['threshold']:g}" if len(results["curve"]) > 1 else "",
                *(MetricCell(summary["metrics"].get(name), summary["intervals"].get(name)) for name in metrics),
                *(summary[key] for key in count_keys),
                MetricCell(1000 * results["cpu_seconds"] / benchmark["rows"]),
            ]
            for benchmark_title, benchmark in benchmarks.items()
            if benchmark["kind"] == kind
            for method, results in benchmark["methods"].items()
            for setting, summary in results["settings"].items()
        ]
        titles = [*(metric.title for metric in metrics.values()), *(f"Rows {key}" for key in count_keys)]
        if rows:
            columns = ["Benchmark", "Method", "Threshold", *titles, "CPU ms per row"]
            tables.append(Table(f"real-{kind}", title, caption, columns, rows))
    return tables


@matplotlib.rc_context(CHART_STYLE)
def plot_precision_recall(benchmarks: BenchmarkResults) -> str | None:
    """Plot one panel per benchmark, with a curve over each method's thresholds and a dot at its default."""
    if not benchmarks:
        return None
    row_count = ceil(len(benchmarks) / _COLUMN_COUNT)
    figure = Figure(figsize=(3.4 * _COLUMN_COUNT, 2.9 * row_count), layout="constrained")
    for index, (title, benchmark) in enumerate(benchmarks.items()):
        axes = figure.add_subplot(row_count, _COLUMN_COUNT, index + 1)
        for method, results in benchmark["methods"].items():
            color = _COLORS.get(method, "#1d2330")
            points = [_get_recall_and_precision(summary["metrics"]) for summary in results["curve"]]
            axes.plot(*zip(*points, strict=True), color=color, linewidth=1.3, label=method)
            if default := results["settings"].get("default"):
                axes.plot(*_get_recall_and_precision(default["metrics"]), "o", color=color, markersize=4)
        axes.set(xlabel="recall, %", ylabel="precision, %")
        axes.set_title(f"{title}, {benchmark['split']}", fontsize=9)
        axes.legend(frameon=False, loc="lower left")
    return encode_data_uri(figure)


def _get_recall_and_precision(metrics: Mapping[str, float]) -> tuple[float, float]:
    """Return NaN for an undefined value, which the chart omits."""
    if "right" not in metrics:
        return metrics.get("recall", float("nan")), metrics.get("precision", float("nan"))
    return metrics["right"], 100 * metrics["right"] / (metrics["right"] + metrics["wrong"] or float("nan"))
