"""Defines steps that generate training data: N-best pairs, slot replacement and ASR error simulation."""

from collections.abc import Mapping, Sequence
from typing import Literal

from ...data_contracts.artifacts import Artifact, Workspace
from ...data_contracts.nbest_tables import NBEST_PAIRS_TABLE
from ...data_contracts.turns_table import TURNS_TABLE, load_dialogues, write_turns
from ..execution.step import Step
from ..store.artifact_files import ERROR_MODEL_FILE, NAMES_FILE, SCORES_FILE, read_json, write_json


@Step
def build_nbest_pairs(workspace: Workspace, turns: Artifact) -> None:
    """Pair each hypothesis with the reference transcript of its turn."""
    from ...models.multitask.nbest_pairs import generate_nbest_pairs

    pairs = generate_nbest_pairs(load_dialogues(turns.path))
    NBEST_PAIRS_TABLE.write(pairs, workspace.out / NBEST_PAIRS_TABLE.file_name)


@Step
def replace_slots(
    workspace: Workspace,
    turns: Artifact,
    names: Artifact,
    slots: Mapping[str, Sequence[str]],
    times_like: Sequence[str],
    copy_indices: Sequence[int],
    seed: int,
) -> None:
    """Write one Parquet shard per index in `copy_indices`, with replaced names and shifted times."""
    from ...models import hardware
    from ...models.augmentation.slot_replacement import SlotReplacer
    from ...models.repair.slot_dictionaries import find_time_slots, list_replacement_names
    from ...models.text.time_normalization import TimeStyle

    dialogues, style = load_dialogues(turns.path), TimeStyle.like(times_like) if times_like else TimeStyle()
    names_by_slot = list_replacement_names(read_json(names.path / NAMES_FILE), slots)
    SlotReplacer(dialogues, names_by_slot, find_time_slots(dialogues), style).write_shards(
        workspace.out, copy_indices, seed, hardware.get_thread_count()
    )


@Step
def generate_clean_turns(
    workspace: Workspace, turns: Artifact, name_slots: Sequence[str], turn_count: int, seed: int
) -> None:
    """Write `turn_count` training turns that need no correction: half unfamiliar, half extensions of `turns`."""
    from ...models.augmentation.clean_turns import generate_extended_dialogues, generate_unfamiliar_dialogues

    dialogues = load_dialogues(turns.path)
    unfamiliar = generate_unfamiliar_dialogues(dialogues, "train", turn_count // 2, seed)
    extended = generate_extended_dialogues(dialogues, name_slots, "train", turn_count // 2, seed)
    write_turns([*unfamiliar, *extended], workspace.out / TURNS_TABLE.file_name)


@Step
def fit_error_model(workspace: Workspace, turns: Artifact, recognisers: Sequence[str] = ()) -> None:
    """Fit an ASR error model on observed pairs for each of `recognisers`, or for all if it is empty."""
    from ...models.augmentation.asr_simulation import fit_error_models, write_error_models

    models = fit_error_models(load_dialogues(turns.path))
    write_error_models({name: models[name] for name in recognisers or models}, workspace.out / ERROR_MODEL_FILE)


@Step
def validate_error_model(
    workspace: Workspace, error_model: Artifact, turns: Artifact, name_slots: Sequence[str]
) -> None:
    """Compare the simulated error rates of `error_model` with the observed rates in `turns`."""
    from ...models.augmentation.asr_simulation import compare_error_rates, read_error_models
    from ...models.repair.slot_dictionaries import find_time_slots

    error_models, dialogues = read_error_models(error_model.path / ERROR_MODEL_FILE), load_dialogues(turns.path)
    error_rates = compare_error_rates(error_models, dialogues, name_slots, find_time_slots(dialogues))
    write_json(error_rates, workspace.out / SCORES_FILE)


@Step
def simulate_asr(
    workspace: Workspace, copies: Sequence[Artifact], error_model: Artifact, turn_count: int | Literal["all"], seed: int
) -> None:
    """Sample about `turn_count` turns from `copies` and add hypotheses simulated by `error_model`."""
    from ...models.augmentation.asr_simulation import read_error_models, simulate_hypotheses
    from ...models.augmentation.slot_replacement import sample_shards

    shard_paths = [file for artifact in copies for file in sorted(artifact.path.glob("*.parquet"))]
    dialogues = sample_shards(shard_paths, turn_count, seed)
    error_models = read_error_models(error_model.path / ERROR_MODEL_FILE)
    write_turns(simulate_hypotheses(dialogues, error_models, seed), workspace.out / TURNS_TABLE.file_name)
