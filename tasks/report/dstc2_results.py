"""Aggregates the artifacts of a DSTC2 run into the content of `metrics.json`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import pyarrow.parquet as pq

from ...data_contracts.artifacts import Artifact
from ...data_contracts.config.base import flatten_keys
from ...data_contracts.config.dstc2 import Dstc2Experiment
from ...data_contracts.dialogues import Dialogue
from ...data_contracts.nbest_tables import NBEST_PAIRS_TABLE
from ...data_contracts.results import RecipeResult, RowResult, StepRecord
from ...models.scoring.metrics import score_recogniser
from ...models.scoring.summary import group_by_metric, summarize_counts
from ..store.artifact_files import COUNTS_FILE, SCORES_FILE, read_json
from .provenance import partition_pins, serialize_step_record, summarize_training_run
from .recipe import collect_recipe_results

FORMAT_VERSION = 1
Results = dict[str, Any]


def collect_dstc2_results(
    experiment: Dstc2Experiment,
    splits: Mapping[str, Sequence[Dialogue]],
    pairs: Artifact,
    *,
    steps: Sequence[StepRecord],
    row_results: Mapping[str, Sequence[RowResult]],
    recipe: RecipeResult | None,
) -> Results:
    rows: dict[str, dict[str, Any]] = {}
    for name, row in experiment.rows.items():
        rows[name] = {"group": row.group, "label": row.label or name, "published": row.published}
        if name in row_results:
            rows[name] |= _aggregate_seeds(row_results[name]) | _collect_provenance(experiment, name, row_results[name])
        else:
            rows[name]["not_run"] = row.skip or "not selected"
    data = {
        name: {"dialogues": len(split), "turns": sum(len(d.turns) for d in split), **score_recogniser(split)}
        for name, split in splits.items()
    }
    data["train"]["pairs"] = pq.read_metadata(pairs.path / NBEST_PAIRS_TABLE.file_name).num_rows
    row_steps = (step for runs in row_results.values() for run in runs for step in run.steps)
    return {
        "format_version": FORMAT_VERSION,
        "title": experiment.title,
        "reference": experiment.reference,
        "data": data,
        "rows": rows,
        "best": collect_recipe_results(experiment.best, recipe),
        "differences": _list_setup_differences(experiment, rows, data),
        "notes": [note for note in experiment.notes.values() if note],
        "steps": list(map(serialize_step_record, steps)),
        **partition_pins(experiment.pins, [*steps, *(recipe.steps if recipe else ()), *row_steps]),
    }


def _aggregate_seeds(runs: Sequence[RowResult]) -> dict[str, Any]:
    scores_by_seed = {str(run.seed): read_json(run.scores.path / SCORES_FILE) for run in runs}
    summary = summarize_counts(*(read_json(run.scores.path / COUNTS_FILE) for run in runs))
    top_k_scores = [read_json(run.top_k_scores.path / SCORES_FILE) for run in runs if run.top_k_scores]
    return {
        # The mean differs from `summary.metrics` for slot F1, whose denominator depends on the seed.
        "metrics": _average_scores(list(scores_by_seed.values())),
        "intervals": summary.intervals,
        "seeds": scores_by_seed,
        "seed_deviation": summary.seed_deviation,
        "top_k": _average_scores(top_k_scores),
        "turns": {key: summary.totals[key] / len(runs) for key in ("sentences", "helped", "harmed", "missing")},
    }


def _average_scores(seed_scores: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {metric: fmean(values) for metric, values in group_by_metric(seed_scores).items()}


def _collect_provenance(experiment: Dstc2Experiment, row_name: str, runs: Sequence[RowResult]) -> dict[str, Any]:
    row = experiment.rows[row_name]
    config = row.model_dump(include={"predictions"} if row.predictions else {"system", "text"})
    if runs[0].model:
        _, system_config = experiment.expand_search_grid(row_name)[runs[0].grid_index]
        config |= system_config.model_dump(mode="json", exclude_none=True)
    return {
        "config": config,
        "choices": [{"seed": run.seed, **asdict(decision)} for run in runs for decision in run.choices],
        "training": [summarize_training_run(run.seed, run.model) for run in runs if run.model],
        "steps": [serialize_step_record(step) for run in runs for step in run.steps],
    }


def _list_setup_differences(experiment: Dstc2Experiment, rows: Mapping[str, Any], data: Mapping[str, Any]) -> list[str]:
    """Describe each sampled split, and each setting that differs from `experiment.published_setup`."""
    differences = [
        f"The {name} split is a sample of {max_dialogues:,} dialogues ({data[name]['turns']:,} turns)."
        for name, max_dialogues in experiment.data.dialogues.items()
        if max_dialogues == data[name]["dialogues"]
    ]
    configs = {name: flatten_keys(row["config"]) for name, row in rows.items() if row.get("training")}
    for key, published in flatten_keys(experiment.published_setup).items():
        names_by_value: dict[str, list[str]] = {}
        for name, config in configs.items():
            if config.get(key) != published:
                names_by_value.setdefault(str(config.get(key)), []).append(name)
        for value, names in names_by_value.items():
            scope = "every trained row" if len(names) == len(configs) else ", ".join(names)
            differences.append(f"{key} is {value} in {scope}; the published set-up has {published}.")
    return differences
