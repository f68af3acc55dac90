"""Defines steps that train and run the TripPy tracker. Each imports torch only on a cache miss."""

from collections.abc import Iterator
from pathlib import Path

from ...data_contracts.artifacts import Artifact, Source, Workspace
from ...data_contracts.config.experiment import FinetuneConfig
from ...data_contracts.config.tracker import TrackerConfig
from ...data_contracts.config.training import Precision
from ...data_contracts.dialogues import Dialogue, take_dialogues
from ...data_contracts.turns_table import TURNS_TABLE, read_turns, write_turns
from ..execution.step import HeavyStep, TrainingStep


@TrainingStep
def train_trippy(
    workspace: Workspace,
    base_model: Source,
    turns: tuple[Artifact, Artifact],
    dev: tuple[Artifact, Artifact],
    model: TrackerConfig,
    finetune: FinetuneConfig,
    precision: Precision,
    seed: int,
) -> None:
    """Fine-tune an encoder as a TripPy tracker. `turns` and `dev` pair annotations with input transcripts."""
    from ...models.tracker.trippy.training import finetune_trippy

    finetune_trippy(
        base_model.location,
        None if Path(base_model.location).is_dir() else base_model.digest,
        workspace,
        read_train=lambda: _read_inputs(turns),
        dev=take_dialogues(_read_inputs(dev), finetune.dev_turns),
        config=model,
        finetune=finetune,
        precision=precision,
        seed=seed,
    )


@HeavyStep
def track_trippy_states(
    workspace: Workspace, model: Artifact, turns: tuple[Artifact, Artifact], precision: Precision
) -> None:
    """Predict each turn's state from the previous predicted state."""
    from ...models.tracker.trippy.inference import track_dialogues
    from ...models.tracker.trippy.model import load_trippy

    predictions = track_dialogues(*load_trippy(model.path, precision), list(_read_inputs(turns)))
    write_turns(predictions, workspace.out / TURNS_TABLE.file_name)


def _read_inputs(turns: tuple[Artifact, Artifact]) -> Iterator[Dialogue]:
    from ...models.preprocessing.recognisers import substitute_transcripts

    originals, transcripts = (read_turns(table.path / TURNS_TABLE.file_name) for table in turns)
    return map(substitute_transcripts, originals, transcripts, strict=True)
