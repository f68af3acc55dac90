"""Defines steps that train and export models. Each imports torch only on a cache miss."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...data_contracts.artifacts import Artifact, Source, Workspace
from ...data_contracts.config.corrector import CorrectorConfig
from ...data_contracts.config.experiment import FinetuneConfig
from ...data_contracts.config.tracker import TrackerConfig
from ...data_contracts.config.training import MultitaskConfig, Precision, SamplingConfig, TrainingConfig
from ...data_contracts.dialogues import Dialogue, take_dialogues
from ...data_contracts.nbest_tables import NBEST_PAIRS_TABLE
from ...data_contracts.turns_table import TURNS_TABLE, read_turns
from ..execution.step import HeavyStep, TrainingStep

if TYPE_CHECKING:
    from ...models.modeling.loading import LoadedModel


@HeavyStep
def export_model(workspace: Workspace, model: Artifact) -> None:
    """Convert `model` to CTranslate2. The artifact is empty if the architecture is unsupported."""
    from ...models.decoding.export import export_to_ctranslate2

    export_to_ctranslate2(model.path, workspace.out)


@TrainingStep.with_name("train")
def train_multitask(
    workspace: Workspace,
    base_model: Source,
    pairs: Artifact,
    dev_pairs: Artifact,
    model: MultitaskConfig,
    sampling: SamplingConfig,
    training: TrainingConfig,
    precision: Precision,
    seed: int,
) -> None:
    """Fine-tune the multi-task model, resuming from the checkpoint of a previous attempt if one exists."""
    from ...models.multitask.prompts import MultitaskPrompts
    from ...models.multitask.training_setup import create_multitask_setup
    from ...models.training.finetune import finetune_model

    base = _load_base_model(base_model, training, precision, add_delimiters=True)
    prompts = MultitaskPrompts(base.tokenizer, model)
    train_path, dev_path = (table.path / NBEST_PAIRS_TABLE.file_name for table in (pairs, dev_pairs))
    setup = create_multitask_setup(prompts, train_path, dev_path, sampling, seed, workspace.scratch)
    finetune_model(base, setup, training, seed, workspace.out, workspace.scratch)
    prompts.save(workspace.out)


@TrainingStep
def train_corrector(
    workspace: Workspace,
    base_model: Source | Artifact,
    turns: Sequence[Artifact],
    dev: Artifact,
    model: CorrectorConfig,
    finetune: FinetuneConfig,
    precision: Precision,
    seed: int,
) -> None:
    """Fine-tune a base model, or a trained corrector, to generate a turn's transcript from its hypotheses."""
    from ...models.corrector.prompts import CorrectorPrompts
    from ...models.training.finetune import create_epoch_setup, finetune_model

    base = _load_base_model(base_model, finetune.training, precision)
    prompts = CorrectorPrompts(base.tokenizer, model)
    setup = create_epoch_setup(
        lambda rng: prompts.generate_examples((d for table in turns for d in _iterate_dialogues(table)), rng),
        lambda rng: prompts.generate_examples(take_dialogues(_iterate_dialogues(dev), finetune.dev_turns), rng),
        finetune.epochs,
        finetune.training,
        seed,
    )
    finetune_model(base, setup, finetune.training, seed, workspace.out, workspace.scratch)
    prompts.save(workspace.out)


@TrainingStep
def train_tracker(
    workspace: Workspace,
    base_model: Source | Artifact,
    turns: Sequence[tuple[Artifact, Artifact]],
    dev: tuple[Artifact, Artifact],
    model: TrackerConfig,
    finetune: FinetuneConfig,
    precision: Precision,
    seed: int,
) -> None:
    """Fine-tune a base model to generate a turn's state. `turns` and `dev` pair annotations with input transcripts."""
    from ...models.tracker.examples import fit_no_change_classifier, generate_tracker_examples
    from ...models.tracker.prompts import create_tracker_prompts
    from ...models.training.finetune import create_epoch_setup, finetune_model

    def read_dialogues(index: int) -> Iterator[Dialogue]:
        return (dialogue for pair in turns for dialogue in _iterate_dialogues(pair[index]))

    base = _load_base_model(base_model, finetune.training, precision)
    prompts = create_tracker_prompts(base.tokenizer, model, read_dialogues(0))
    dev_references, dev_transcripts = (take_dialogues(_iterate_dialogues(table), finetune.dev_turns) for table in dev)
    is_no_change = fit_no_change_classifier(read_dialogues(0)) if model.quiet_every > 1 else None
    setup = create_epoch_setup(
        lambda rng: generate_tracker_examples(prompts, read_dialogues(0), read_dialogues(1), is_no_change, rng=rng),
        lambda _: generate_tracker_examples(prompts, dev_references, dev_transcripts),
        finetune.epochs,
        finetune.training,
        seed,
    )
    finetune_model(base, setup, finetune.training, seed, workspace.out, workspace.scratch)
    prompts.save(workspace.out)


def _iterate_dialogues(turns: Artifact) -> Iterator[Dialogue]:
    return read_turns(turns.path / TURNS_TABLE.file_name)


def _load_base_model(
    base: Source | Artifact, training: TrainingConfig, precision: Precision, *, add_delimiters: bool = False
) -> LoadedModel:
    from ...models.modeling.loading import load_pretrained

    name = str(base.path) if isinstance(base, Artifact) else base.location
    revision = None if Path(name).is_dir() else base.digest
    return load_pretrained(
        name, revision, precision, training.pack_tokens, training.dropout, add_delimiters=add_delimiters
    )
