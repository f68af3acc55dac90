"""Plots charts and returns each as an SVG data URI."""

import base64
import io
from collections.abc import Mapping, Sequence
from math import ceil
from textwrap import fill
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from . import tables

CHART_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "rehear",
}
CHART_STYLE |= {"axes.spines.top": False, "axes.spines.right": False}
_PRIMARY_COLOR, _ACCENT_COLOR = "#8fa6c4", "#b4451f"


@matplotlib.rc_context(CHART_STYLE)
def plot_learning_curves(runs_by_model: Mapping[str, Sequence[Mapping[str, Any]]]) -> str | None:
    """Plot one panel per model, with one curve per seed."""
    if not runs_by_model:
        return None
    column_count = min(len(runs_by_model), 4)
    row_count = ceil(len(runs_by_model) / column_count)
    figure = Figure(figsize=(3 * column_count, 2.4 * row_count), layout="constrained")
    for index, (title, runs) in enumerate(runs_by_model.items()):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        for run in runs:
            axes.plot(*zip(*run["losses"], strict=True), color=_PRIMARY_COLOR, linewidth=1)
            axes.plot(*zip(*run["dev_losses"], strict=True), "o-", color=_ACCENT_COLOR, markersize=4)
        # Exclude the first 5 training losses from the y-axis range: they are large enough to compress the curve.
        losses = [loss for run in runs for _, loss in run["losses"][5:] + run["dev_losses"]]
        axes.set(xlabel="training examples", ylabel="loss per example", ylim=(0, 1.2 * max(losses) or 1))
        axes.set_title(fill(title, 36), fontsize=9)
        axes.locator_params(nbins=4)
        if not index:
            axes.legend(["training", "dev"], frameon=False)
    return encode_data_uri(figure)


@matplotlib.rc_context(CHART_STYLE)
def plot_bar_chart(panels: Mapping[str, Mapping[str, tables.MetricCell]]) -> str | None:
    """Plot one bar per label in each panel, with its confidence interval and a marker at the published value."""
    if not (panels := {title: cells for title, cells in panels.items() if cells}):
        return None
    height = 1 + 0.36 * max(map(len, panels.values()))
    figure = Figure(figsize=(2 + 4.5 * min(len(panels), 2), height * ceil(len(panels) / 2)), layout="constrained")
    for index, (title, cells) in enumerate(panels.items()):
        axes = figure.add_subplot(ceil(len(panels) / 2), min(len(panels), 2), index + 1)
        values = [cell.value or 0 for cell in cells.values()]
        axes.barh(list(cells), values, 0.6, color=_PRIMARY_COLOR, label="measured")
        for y, cell in enumerate(cells.values()):
            if cell.value is not None:  # the label is outside the axes, where no interval or marker can cross it
                axes.text(1.02, y, f"{cell.value:.1f}", transform=axes.get_yaxis_transform(), va="center")
            axes.plot(cell.interval or [], [y] * len(cell.interval or []), color="#1d2330", linewidth=1)
        if published := [(cell.published, y) for y, cell in enumerate(cells.values()) if cell.published is not None]:
            axes.plot(*zip(*published, strict=True), "D", color=_ACCENT_COLOR, markersize=5, label="published")
            axes.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
        axes.invert_yaxis()
        if index % 2 and list(cells) == list(list(panels.values())[index - 1]):
            axes.tick_params(labelleft=False)  # the left panel has the same labels
        axes.set_xlabel(title)
    return encode_data_uri(figure)


def plot_accuracy_vs_latency(points: Mapping[str, tuple[float, float]], metric_title: str) -> str | None:
    """Plot (latency in ms, metric value) `points` as two panels. In a scatter plot, close points' labels overlap."""
    return plot_bar_chart(
        {
            metric_title: {label: tables.MetricCell(value) for label, (_, value) in points.items()},
            "Latency per turn, ms": {label: tables.MetricCell(latency) for label, (latency, _) in points.items()},
        }
    )


def encode_data_uri(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
