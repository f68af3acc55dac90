"""Defines steps that tune and save a model directory. Weights remain in their artifacts until it is saved."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from prefect import task
from prefect.cache_policies import NO_CACHE

from ...data_contracts.artifacts import Artifact, Workspace
from ...data_contracts.model_directory import PipelineConfig
from ...data_contracts.output_paths import MODEL_DIRECTORY, prepare_output_path
from ...data_contracts.turns_table import load_dialogues
from ..execution.step import HeavyStep
from ..store.artifact_files import NAMES_FILE, TUNING_DECISIONS_FILE, read_json, write_json
from .inputs import ALIASES_FILE

if TYPE_CHECKING:
    from ...models.evaluation.harness import EvaluationHarness

ExportedModels = Mapping[str, tuple[Artifact, Artifact]]
"""Maps each model name to its trained artifact and its CTranslate2 export."""


@HeavyStep
def tune_pipeline(
    workspace: Workspace,
    models: ExportedModels,
    config: PipelineConfig,
    names: Sequence[Artifact],
    annotated: Sequence[Artifact],
    dev: Artifact,
    extra_annotated: Sequence[Artifact] = (),
) -> None:
    """Write a model directory's metadata files, with thresholds and confidence calibration tuned on `dev`.

    The names in `dev` are added only after tuning, because `dev` would otherwise have no unseen name. `extra_annotated`
    contributes only names, and may include the dialogues of `dev`.
    """
    from ...models.evaluation.alias_learning import adapt_names
    from ...models.evaluation.tuning import tune_config
    from ...models.pipeline.packaging import collect_model_names, write_vocabulary_maps
    from ...models.preprocessing.profiling import group_names_by_type

    model_directory = workspace.out / "model"
    dialogues = [dialogue for artifact in annotated for dialogue in load_dialogues(artifact.path)]
    model_directory.mkdir()
    names_by_type = group_names_by_type(name for artifact in names for name in read_json(artifact.path / NAMES_FILE))
    dev_dialogues = load_dialogues(dev.path)
    extra_dialogues = [dialogue for artifact in extra_annotated for dialogue in load_dialogues(artifact.path)]
    dev_ids = {dialogue.id for dialogue in dev_dialogues}
    without_dev = [*dialogues, *(dialogue for dialogue in extra_dialogues if dialogue.id not in dev_ids)]
    alias_paths = filter(Path.exists, (artifact.path / ALIASES_FILE for artifact in names))
    model_names = collect_model_names(names_by_type, without_dev, config.name_slots)
    model_names = model_names.add_aliases(pair for path in alias_paths for pair in read_json(path))
    model_names = adapt_names(model_names, config, dialogues, dev_dialogues)
    for directory in (model_directory, workspace.out):
        model_names.save(directory)
    is_beam = config.search.method == "beam"
    write_vocabulary_maps(
        _get_model_paths(models), dialogues, uses_beam_search=is_beam, output_directory=model_directory
    )
    config.model_copy(update={"networks": list(models)}).save(model_directory)
    tuned_config, decisions = tune_config(create_harness(models, model_directory, workspace), dev_dialogues)
    tuned_config.save(model_directory)
    with_dev = [*dialogues, *dev_dialogues, *extra_dialogues]
    all_names = collect_model_names(names_by_type, with_dev, config.name_slots)
    all_names.model_copy(update={"aliases": model_names.aliases}).save(model_directory)
    write_json(decisions, workspace.out / TUNING_DECISIONS_FILE)


@task(task_run_name="save the model", cache_policy=NO_CACHE, persist_result=False)
def save_model(models: ExportedModels, tuned: Artifact, model_card: Artifact, output_directory: Path) -> Path:
    from ...models.pipeline.packaging import assemble_model_directory, replace_model_directory

    prepare_output_path(output_directory := output_directory.resolve(), (), MODEL_DIRECTORY)
    with replace_model_directory(output_directory) as staging_directory:
        assemble_model_directory(
            _get_model_paths(models), [tuned.path / "model", model_card.path], staging_directory, shutil.copyfile
        )
    return output_directory


def _get_model_paths(models: ExportedModels) -> dict[str, tuple[Path, Path]]:
    return {name: (model.path, exported.path) for name, (model, exported) in models.items()}


def link_model_directory(models: ExportedModels, metadata_directory: Path, model_directory: Path) -> Path:
    """Assemble a model directory from symbolic links."""
    from ...models.pipeline.packaging import assemble_model_directory

    shutil.rmtree(model_directory, ignore_errors=True)
    assemble_model_directory(_get_model_paths(models), [metadata_directory], model_directory, _link_file)
    return model_directory


def _link_file(source: str, target: str) -> None:
    """Create a symbolic link, or a copy where links are not permitted, as by default on Windows."""
    try:
        Path(target).symlink_to(source)
    except OSError:
        Path(target).unlink(missing_ok=True)  # copying onto an existing link would modify an artifact
        shutil.copyfile(source, target)


def create_harness(models: ExportedModels, metadata_directory: Path, workspace: Workspace) -> EvaluationHarness:
    from ...models.evaluation.harness import EvaluationHarness

    return EvaluationHarness(link_model_directory(models, metadata_directory, workspace.scratch / "model"))
