"""Defines file names and JSON I/O inside artifacts. A table's file name is defined by its `TableFormat`."""

import json
from pathlib import Path
from typing import Any

SCORES_FILE = "scores.json"
COUNTS_FILE = "counts.json"
SLOTS_FILE = "slots.json"
TUNING_DECISIONS_FILE = "choices.json"
REVIEW_FILE = "review.csv"
DESCRIPTIONS_FILE = "descriptions.json"
CHARTS_FILE = "charts.json"
NAMES_FILE = "names.json"
ERROR_MODEL_FILE = "channel.json"
PAGE_FILE = "report.html"
METRICS_FILE = "metrics.json"
CONFIG_FILE = "config.toml"
TABLES_FILE = "tables.json"


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_json(value: Any, path: Path) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n")
