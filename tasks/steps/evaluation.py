"""Defines steps that predict, evaluate and ablate with `Pipeline`."""

from collections.abc import Mapping

from ...data_contracts.artifacts import Artifact, Source, Workspace
from ...data_contracts.dialogues import take_dialogues
from ...data_contracts.model_directory import ModelNames
from ...data_contracts.turns_table import TURNS_TABLE, load_dialogues, read_turns, write_turns
from ..execution.step import HeavyStep
from ..store.artifact_files import NAMES_FILE, REVIEW_FILE, SCORES_FILE, read_json, write_json
from .packaging import ExportedModels, create_harness, link_model_directory


@HeavyStep
def evaluate_pipeline(
    workspace: Workspace, models: ExportedModels, tuned: Artifact, test: Artifact, turn_limit: int | None
) -> None:
    """Write per-stage metrics on `test`, and the predictions of the 1-best baseline and the full pipeline."""
    from ...models.evaluation.stage_metrics import evaluate_stages
    from ...models.evaluation.stages import FULL_PIPELINE_KEY, ONE_BEST_KEY

    dialogues = load_dialogues(test.path)
    dialogues = dialogues if turn_limit is None else take_dialogues(dialogues, turn_limit)
    metrics, predictions = evaluate_stages(create_harness(models, tuned.path / "model", workspace), dialogues)
    test_size = {"dialogues": len(dialogues), "turns": sum(len(dialogue.turns) for dialogue in dialogues)}
    write_json(metrics | {"test": test_size}, workspace.out / SCORES_FILE)
    for name, label in (("alone", ONE_BEST_KEY), ("whole", FULL_PIPELINE_KEY)):
        write_turns(predictions[label], workspace.out / f"{name}.parquet")


@HeavyStep
def predict_dialogues(workspace: Workspace, models: ExportedModels, tuned: Artifact, turns: Artifact) -> None:
    """Write the predictions of `Pipeline.predict` for `turns`."""
    from ...models.pipeline.pipeline import Pipeline

    pipeline = Pipeline.load(link_model_directory(models, tuned.path / "model", workspace.scratch / "model"))
    write_turns(pipeline.predict(read_turns(turns.path / TURNS_TABLE.file_name)), workspace.out / TURNS_TABLE.file_name)


@HeavyStep
def run_ablation(
    workspace: Workspace, models: ExportedModels, tuned: Artifact, dev: Artifact, variants: Mapping[str, ExportedModels]
) -> None:
    """Write the error categories on `dev`, and metrics and latency per ablation and per entry of `variants`."""
    from ...models.evaluation.ablation import measure_ablations
    from ...models.pipeline.name_registry import IndexedNames, NameRegistry

    model_directory, *variant_directories = (
        link_model_directory({**models, **variant}, tuned.path / "model", workspace.scratch / str(index))
        for index, variant in enumerate([{}, *variants.values()])
    )
    names_without_dev = NameRegistry(IndexedNames(ModelNames.load(tuned.path)))
    results = measure_ablations(
        model_directory,
        dict(zip(variants, variant_directories, strict=True)),
        names_without_dev,
        load_dialogues(dev.path),
    )
    write_json(results, workspace.out / SCORES_FILE)


@HeavyStep
def select_review_turns(
    workspace: Workspace, models: ExportedModels, tuned: Artifact, turns: Artifact, corpus: Artifact, turn_limit: int
) -> None:
    """Summarize the pipeline's edits to untranscribed turns, and write the lowest-confidence turns as a CSV file."""
    from ...models.evaluation.review_queue import write_review_queue

    harness = create_harness(models, tuned.path / "model", workspace)
    transcribed_ids = {
        d.id for d in read_turns(corpus.path / TURNS_TABLE.file_name) if all(turn.user is not None for turn in d.turns)
    }
    dialogues = take_dialogues(read_turns(turns.path / TURNS_TABLE.file_name), turn_limit)
    results = write_review_queue(
        harness.build_pipeline(harness.config), dialogues, transcribed_ids, workspace.out / REVIEW_FILE
    )
    write_json(results, workspace.out / SCORES_FILE)


@HeavyStep
def compare_names(
    workspace: Workspace, old_names: Artifact, new_names: Artifact, turns: Artifact, model: Source | None
) -> None:
    """Compare two dictionary versions on the same dialogues, using `model` or, without one, name repair only."""
    from ...models.evaluation.stage_metrics import compare_dictionary_versions
    from ...models.pipeline.loading import PipelineModels
    from ...models.pipeline.name_registry import NameRegistry
    from ...models.pipeline.pipeline import Pipeline
    from ...models.pipeline.turn_processor import TurnProcessor
    from ...models.preprocessing.profiling import compute_corpus_profile
    from ...models.repair.slot_dictionaries import list_name_variants

    dialogues = load_dialogues(turns.path)
    dialogues = [dialogue for dialogue in dialogues if dialogue.split == "dev"] or dialogues
    if model:
        pipeline = Pipeline.load(model.location)
    else:
        profile = compute_corpus_profile(dialogues, [], {}, [])
        config = profile.pipeline_config.model_copy(update={"ordinary_words": []})
        pipeline = Pipeline(TurnProcessor(config, PipelineModels()), NameRegistry(None))
    versions = (
        [variant for _, name in read_json(version.path / NAMES_FILE) for variant in list_name_variants(name)]
        for version in (old_names, new_names)
    )
    write_json(
        compare_dictionary_versions(pipeline, next(versions), next(versions), dialogues), workspace.out / SCORES_FILE
    )
