"""Defines steps that tune, apply and evaluate name and time repair."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from ...data_contracts.artifacts import Artifact, Source, Workspace
from ...data_contracts.config.sources import NameSource
from ...data_contracts.dialogues import Dialogue
from ...data_contracts.turns_table import TURNS_TABLE, load_dialogues, write_turns
from ..execution.step import Step
from ..store.artifact_files import NAMES_FILE, SCORES_FILE, read_json, write_json


@Step
def tune_names(
    workspace: Workspace,
    names: Artifact,
    train: Artifact,
    dev: Artifact,
    slots: Mapping[str, Sequence[str]],
    jiang_slots: Sequence[str],
) -> None:
    """Select the primary recogniser, and each method's threshold and slots, on `dev`."""
    from ...models.evaluation.repair_benchmark import tune_name_repair

    hyperparameters = tune_name_repair(
        read_json(names.path / NAMES_FILE), load_dialogues(train.path), load_dialogues(dev.path), slots, jiang_slots
    )
    write_json(hyperparameters, workspace.out / SCORES_FILE)


@Step
def score_names(
    workspace: Workspace,
    names: Artifact,
    turns: Mapping[str, Artifact],
    slots: Mapping[str, Sequence[str]],
    tuned: Artifact,
) -> None:
    """Evaluate each name repair method on the test split."""
    from ...models.evaluation.repair_benchmark import evaluate_name_repair

    train, dev, test = (load_dialogues(turns[split].path) for split in ("train", "dev", "test"))
    dictionary, hyperparameters = read_json(names.path / NAMES_FILE), read_json(tuned.path / SCORES_FILE)
    write_json(evaluate_name_repair(dictionary, train + dev, test, slots, hyperparameters), workspace.out / SCORES_FILE)


@Step
def score_times(workspace: Workspace, train: Artifact, test: Artifact, times_like: Sequence[str]) -> None:
    """Measure time accuracy on the test split before and after rewriting."""
    from ...models.evaluation.repair_benchmark import evaluate_time_repair

    results = evaluate_time_repair(load_dialogues(train.path), load_dialogues(test.path), times_like)
    write_json(results, workspace.out / SCORES_FILE)


@Step
def score_real_speech(workspace: Workspace, kind: str, files: Mapping[str, Source], has_peers: bool) -> None:
    """Compare the methods on one benchmark. `files` has the keys `dev`, and optionally `test` and `names`."""
    from ...data_contracts.readers.name_benchmarks import read_benchmark_names, read_lookup_rows, read_sentence_rows
    from ...models.evaluation.real_speech_benchmark import evaluate_name_lookup, evaluate_sentence_repair

    paths = {key: Path(source.location) for key, source in files.items()}
    names = read_benchmark_names(paths["names"]) if "names" in paths else []
    read_rows = partial(read_lookup_rows, first_attempts_only=True) if kind == "lookup" else read_sentence_rows
    dev, test = (read_rows(paths[split]) if split in paths else [] for split in ("dev", "test"))
    if kind == "lookup":
        results = evaluate_name_lookup(dev, test, names)
    else:
        results = evaluate_sentence_repair(dev, test, names, has_peers=has_peers)
    write_json(results, workspace.out / SCORES_FILE)


@Step
def tune_rules(
    workspace: Workspace,
    dev: Artifact,
    predictions: Artifact,
    names: Artifact,
    annotated: Sequence[Artifact],
    slots: Mapping[str, Sequence[str]],
    repaired_slots: Sequence[str],
) -> None:
    """Tune the options that the name rules of Jiang et al. leave unspecified, on a tracker's `predictions`."""
    from ...models.repair.jiang_rules import build_slot_rules, tune_rule_options

    rules = build_slot_rules(_load_slot_names(names, _load_all_dialogues(annotated), slots), repaired_slots)
    options = tune_rule_options(load_dialogues(dev.path), load_dialogues(predictions.path), rules)
    write_json(options, workspace.out / SCORES_FILE)


@Step
def repair_states(
    workspace: Workspace,
    turns: Artifact,
    predictions: Artifact,
    names: Artifact,
    annotated: Sequence[Artifact],
    slots: Mapping[str, Sequence[str]],
    rules: Artifact | None,
    times_like: Sequence[str] | None,
) -> None:
    """Repair predicted names if `rules` is set, and predicted times if `times_like` is set."""
    from ...models.repair.jiang_rules import StateRepair, build_slot_rules
    from ...models.repair.slot_dictionaries import find_time_slots
    from ...models.text.time_normalization import TimeStyle

    dialogues = _load_all_dialogues(annotated)
    options = read_json(rules.path / SCORES_FILE) if rules else {}
    styles = {} if times_like is None else dict.fromkeys(find_time_slots(dialogues), TimeStyle.like(times_like))
    repair = StateRepair(build_slot_rules(_load_slot_names(names, dialogues, slots), list(options)), options, styles)
    repaired = repair.repair_dialogues(load_dialogues(turns.path), load_dialogues(predictions.path))
    write_turns(repaired, workspace.out / TURNS_TABLE.file_name)


@Step
def describe_names(
    workspace: Workspace,
    name_lists: Sequence[tuple[NameSource, Source]],
    names: Artifact,
    annotated: Sequence[Artifact],
    slots: Mapping[str, Sequence[str]],
) -> None:
    """Count the names in each slot's dictionary and in each source."""
    from ...crawlers.local_sources import count_names_by_source
    from ...models.text.normalization import normalize_text

    names_by_slot = _load_slot_names(names, _load_all_dialogues(annotated), slots)
    sizes = {slot: len(set(map(normalize_text, slot_names))) for slot, slot_names in names_by_slot.items()}
    sources = [row for source, file in name_lists for row in count_names_by_source(source, Path(file.location))]
    write_json({"sizes": sizes, "sources": sources}, workspace.out / SCORES_FILE)


def _load_all_dialogues(tables: Sequence[Artifact]) -> list[Dialogue]:
    return [dialogue for table in tables for dialogue in load_dialogues(table.path)]


def _load_slot_names(
    names: Artifact, annotated: Sequence[Dialogue], slots: Mapping[str, Sequence[str]]
) -> dict[str, tuple[str, ...]]:
    from ...models.repair.slot_dictionaries import build_case_matched_dictionaries

    return build_case_matched_dictionaries(read_json(names.path / NAMES_FILE), annotated, slots)
