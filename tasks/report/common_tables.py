"""Builds the tables that several report types share."""

from collections.abc import Mapping
from typing import Any

from .tables import Cell, MetricCell, Table


def build_slot_table(slot_counts: Mapping[str, Mapping[str, int]], system_label: str) -> Table:
    rows: list[list[Cell]] = []
    for slot, counts in slot_counts.items():
        accuracy = 100 - 100 * (counts["wrong"] + counts["missing"]) / counts["values"] if counts["values"] else None
        rows.append([slot, *counts.values(), MetricCell(accuracy)])
    caption = (
        f"{system_label}, on the test split, worst slot first. An error counts in every turn in which it persists."
    )
    columns = ["Slot", "Reference values", "Wrong", "Missing", "Extra", "Accuracy, %"]
    return Table("slots", "Errors by slot", caption, columns, rows)


def build_training_table(training_runs: Mapping[str, Mapping[str, Any]]) -> Table:
    rows: list[list[Cell]] = [
        [name, run["precision"], run["pairs"], run["steps"], MetricCell(run["seconds"] / 60)]
        for name, run in training_runs.items()
    ]
    caption = "Training turns per model, including repeats, and wall-clock time."
    return Table("training", "Training", caption, ["Model", "Precision", "Turns", "Steps", "Minutes"], rows)
