"""Collects the provenance of a report: its steps, pins and training runs."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow.parquet as pq

from ...data_contracts.artifacts import Artifact
from ...data_contracts.results import StepRecord
from ...data_contracts.turns_table import TURNS_TABLE
from ..store.artifact_files import read_json
from ..store.artifact_store import Store


def summarize_training_run(seed: int, model: Artifact) -> dict[str, Any]:
    history, manifest = read_json(model.path / "history.json"), Store().read_manifest(model.key)
    assert manifest  # The run's lease protects the artifact from garbage collection.
    return {
        "seed": seed,
        "model": model.key,
        "base_revision": manifest.inputs["base_model"],
        "precision": manifest.config["precision"],
        "pairs": history["examples"],
        "steps": history["steps"],
        "seconds": manifest.seconds,
        "losses": [(example_count, round(loss, 4)) for example_count, loss in history["losses"]],
        "dev_losses": [(example_count, round(loss, 4)) for example_count, loss in history["scores"]],
    }


def summarize_training_runs(steps: Iterable[StepRecord]) -> dict[str, dict[str, Any]]:
    """Summarize the `steps` labelled `[row/]seed/train_...:name`, keyed by name, plus the seed for a duplicate name."""
    runs = {}
    for step in steps:
        if step.artifact.step.startswith("train_"):
            prefix, _, name = step.label.partition(":")
            seed = int(prefix.split("/")[-2])
            runs[name if name not in runs else f"{name}, seed {seed}"] = summarize_training_run(seed, step.artifact)
    return runs


def count_dialogues_and_turns(turns: Artifact) -> dict[str, int]:
    dialogue_ids = pq.read_table(turns.path / TURNS_TABLE.file_name, columns=["dialogue_id"])["dialogue_id"]
    return {"dialogues": len(dialogue_ids.unique()), "turns": len(dialogue_ids)}


def serialize_step_record(step: StepRecord) -> dict[str, Any]:
    return {"label": step.label, "key": step.artifact.key, "digest": step.artifact.digest[:16], "pinned": step.pinned}


def partition_pins(pins: Mapping[str, str], steps: Iterable[StepRecord]) -> dict[str, Any]:
    used_labels = {step.label for step in steps}
    return {
        "pins": {label: key for label, key in pins.items() if label in used_labels},
        "unused_pins": [label for label in pins if label not in used_labels],
    }
