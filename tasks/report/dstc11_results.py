"""Aggregates the artifacts of a DSTC11 run into the content of `metrics.json`."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import pyarrow.parquet as pq

from ...data_contracts.artifacts import Artifact
from ...data_contracts.config.base import flatten_keys
from ...data_contracts.config.dstc11 import Dstc11Experiment
from ...data_contracts.results import RecipeResult, RowResult, StepRecord
from ...models.scoring.extended_metrics import EXTENDED_METRICS
from ...models.scoring.summary import MetricSummary, summarize_counts
from ..store.artifact_files import COUNTS_FILE, SCORES_FILE, SLOTS_FILE, read_json
from .provenance import count_dialogues_and_turns, partition_pins, serialize_step_record, summarize_training_runs
from .recipe import collect_recipe_results

FORMAT_VERSION = 1


def collect_dstc11_results(
    experiment: Dstc11Experiment,
    turns: Mapping[str, Artifact],
    row_results: Sequence[RowResult],
    *,
    sections: Mapping[str, Artifact],
    recipe: RecipeResult | None,
    steps: Sequence[StepRecord],
) -> dict[str, Any]:
    """Return the content of `metrics.json`. The keys of `turns` and of each row's `scores` are "CONDITION SPLIT"."""
    rows: dict[str, dict[str, Any]] = {
        name: {
            "label": row.label,
            "table": row.table,
            "published": row.published,
            "scores": {},
            "architecture": experiment.resolve_tracker_config(row).architecture,
        }
        for name, row in experiment.rows.items()
    }
    baselines: dict[str, MetricSummary] = {}
    groups = groupby(row_results, lambda run: (run.row, f"{run.condition} {run.split}", run.is_text_input))
    for (name, condition_split, is_text_input), group in groups:
        runs, row = list(group), experiment.rows[name]
        counts_by_seed = [read_json(run.scores.path / COUNTS_FILE) for run in runs]
        baseline = baselines.get(condition_split) if row.table == 4 and not is_text_input else None
        summary = summarize_counts(*counts_by_seed, baseline=baseline, definitions=EXTENDED_METRICS)
        scores = summary.to_dict() | {
            "seed_deviation": summary.seed_deviation,
            "turns": {key: summary.totals[key] / len(runs) for key in ("helped", "harmed", "missing")},
        }
        if is_text_input:
            rows[name]["written_dev"] = scores
            continue
        rows[name]["scores"][condition_split] = scores
        if name == experiment.baseline:
            baselines[condition_split] = summary
        elif baseline:
            scores |= {"gain": summary.paired_differences["jga"], "gain_interval": summary.paired_intervals["jga"]}
        if name == experiment.headline:
            scores["slots"] = read_json(runs[0].scores.path / SLOTS_FILE)
        if runs[0].rules:
            rows[name]["name_rules"] = read_json(runs[0].rules.path / SCORES_FILE)

    conditions = {name: experiment.data.conditions[name] for name in (key.split()[0] for key in turns)}
    return {
        "format_version": FORMAT_VERSION,
        "title": experiment.title,
        "reference": experiment.reference,
        "headline": experiment.headline,
        "conditions": {
            name: condition.model_dump(include={"label", "published", "recognisers", "note"})
            for name, condition in conditions.items()
        },
        "data": {key: count_dialogues_and_turns(split) for key, split in turns.items()} | _count_augmented_data(steps),
        "rows": rows,
        "best": collect_recipe_results(experiment.best, recipe),
        "quoted": experiment.quoted,
        "published_sizes": experiment.published_sizes,
        **{name: read_json(section.path / SCORES_FILE) for name, section in sections.items()},
        "training": summarize_training_runs(steps),
        "differences": _list_setup_differences(experiment),
        "notes": [note for note in experiment.notes.values() if note],
        "steps": list(map(serialize_step_record, steps)),
        **partition_pins(experiment.pins, [*steps, *(recipe.steps if recipe else ())]),
    }


def _count_augmented_data(steps: Sequence[StepRecord]) -> dict[str, dict[str, int]]:
    """Count the dialogues and turns of each augmented data set, for the first seed that has augmentation steps."""
    steps = [step for step in steps if step.artifact.step in ("replace_slots", "simulate_asr")]
    sizes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for step in (step for step in steps if step.label.partition("/")[0] == steps[0].label.partition("/")[0]):
        copies_label = step.label.partition(":")[2].split()[0]
        if step.artifact.step == "simulate_asr":
            name = f"sample of {copies_label}, through the channel"
            size = count_dialogues_and_turns(step.artifact)
            # Models with different budgets sample the same copies separately.
            sizes[f"{name}, {size['turns']:,} turns" if name in sizes else name] = Counter(size)
        else:
            shards = list(step.artifact.path.glob("*.parquet"))
            dialogue_ids = pq.read_table(shards[0], columns=["dialogue_id"])["dialogue_id"]
            sizes[f"written, with {copies_label}"].update(
                dialogues=len(dialogue_ids.unique()) * len(shards), turns=len(dialogue_ids) * len(shards)
            )
    return {name: dict(sizes[name]) for name in sorted(sizes, reverse=True)}


def _list_setup_differences(experiment: Dstc11Experiment) -> list[str]:
    config = flatten_keys(experiment.model_dump(mode="json", include=set(experiment.published_setup)))
    sample_notes = [
        f"Of the {name} dialogues, at most {max_dialogues:,} are used."
        for name, max_dialogues in experiment.data.dialogues.items()
        if max_dialogues != "all"
    ]
    return sample_notes + [
        f"{key} is {config.get(key)}; the published set-up has {published}."
        for key, published in flatten_keys(experiment.published_setup).items()
        if config.get(key) != published
    ]
