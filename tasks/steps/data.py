"""Defines steps that ingest, split, merge and profile dialogues."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from ...data_contracts.artifacts import Artifact, Source, Workspace
from ...data_contracts.corpus_profile import CorpusProfile
from ...data_contracts.dialogues import take_dialogues
from ...data_contracts.errors import RehearError
from ...data_contracts.readers.corpus import read_corpus, select_dialogues
from ...data_contracts.turns_table import TURNS_TABLE, load_dialogues, write_turns
from ..execution.step import Step
from ..store.artifact_files import NAMES_FILE, read_json, write_json

_PROFILE_FILE = "survey.json"


@Step
def ingest_corpus(
    workspace: Workspace,
    files: Sequence[Source],
    check_acts: bool = True,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> None:
    """Read corpus files, or another system's predictions, into a turns table."""
    dialogues = read_corpus([Path(file.location) for file in files], check_acts, columns, encoding)
    write_turns(dialogues, workspace.out / TURNS_TABLE.file_name)


@Step
def ingest_batch_hypotheses(workspace: Workspace, files: Sequence[Source]) -> None:
    """Read DSTC2 dialogues with their batch hypotheses and `semantics.json`. Other files are ignored."""
    from ...data_contracts.readers.dstc2 import is_archive, list_dstc2_files, read_dstc2

    paths = [Path(file.location) for file in files]
    corpora = (path for path in paths if is_archive(path) or (path.is_dir() and list_dstc2_files(path)))
    dialogues = (dialogue for path in corpora for dialogue in read_dstc2(path, batch=True))
    write_turns((d for d in dialogues if any(turn.asr for turn in d.turns)), workspace.out / TURNS_TABLE.file_name)


@Step
def convert_to_text_input(workspace: Workspace, turns: Artifact) -> None:
    """Convert the dialogues to text input."""
    from ...data_contracts.dialogues import make_text_input_dialogue

    write_turns(map(make_text_input_dialogue, load_dialogues(turns.path)), workspace.out / TURNS_TABLE.file_name)


@Step
def select_split(
    workspace: Workspace, corpus: Artifact, name: str, recogniser: str | None, max_count: int | Literal["all"]
) -> None:
    """Select the split `name`, or a deterministic sample of up to `max_count` of its dialogues."""
    from ...models.preprocessing.splits import sample_dialogues

    dialogues = sample_dialogues(
        select_dialogues(load_dialogues(corpus.path), f"data.{name}", name, recogniser), max_count
    )
    if not any(turn.user is not None and turn.one_best.strip() for dialogue in dialogues for turn in dialogue.turns):
        raise RehearError(f"data.{name}: no turn has both hypotheses ('asr') and a transcript ('user')")
    write_turns(dialogues, workspace.out / TURNS_TABLE.file_name)


@Step
def check_splits(workspace: Workspace, splits: dict[str, Artifact]) -> None:
    """Reject splits that share a dialogue."""
    from ...models.preprocessing.splits import check_disjoint_splits

    check_disjoint_splits({name: load_dialogues(turns.path) for name, turns in splits.items()})


@Step
def select_condition_split(
    workspace: Workspace, corpus: Artifact, name: str, recognisers: Sequence[str], max_count: int | Literal["all"]
) -> None:
    """Select the split `name`, or a deterministic sample of it, with `recognisers` renamed to asr1, asr2 and so on."""
    from ...models.preprocessing.recognisers import assign_recogniser_roles
    from ...models.preprocessing.splits import sample_dialogues

    dialogues = sample_dialogues(select_dialogues(load_dialogues(corpus.path), name, name), max_count)
    annotated_turns = [turn for dialogue in dialogues for turn in dialogue.turns if turn.state is not None]
    # Held-out paraphrased speech has no transcripts, so only its states are scored.
    if not any(turn.user is not None or (turn.asr and name != "train") for turn in annotated_turns):
        raise RehearError(f"{name}: no turn has both a transcript ('user') and a state")
    write_turns(assign_recogniser_roles(dialogues, recognisers), workspace.out / TURNS_TABLE.file_name)


@Step
def split_corpus(workspace: Workspace, corpus: Artifact, split: str, max_turn_counts: Mapping[str, int]) -> None:
    """Write one split of `corpus`: train, dev, test or unlabelled."""
    from ...models.preprocessing.splits import split_dialogues

    splits = split_dialogues(load_dialogues(corpus.path), max_turn_counts)
    write_turns(splits[split], workspace.out / TURNS_TABLE.file_name)


@Step
def merge_dialogues(workspace: Workspace, tables: Sequence[Artifact]) -> None:
    """Merge the dialogues of `tables`. For a duplicate id, the later table takes precedence."""
    dialogues = {dialogue.id: dialogue for table in tables for dialogue in load_dialogues(table.path)}
    write_turns(dialogues.values(), workspace.out / TURNS_TABLE.file_name)


@Step
def filter_asr_dialogues(workspace: Workspace, turns: Artifact, turn_limit: int | None = None) -> None:
    """Select the dialogues that have hypotheses, truncated to about `turn_limit` turns if it is set."""
    dialogues = (d for d in load_dialogues(turns.path) if any(turn.asr for turn in d.turns))
    write_turns(
        take_dialogues(dialogues, turn_limit) if turn_limit else dialogues, workspace.out / TURNS_TABLE.file_name
    )


@Step
def profile_corpus(
    workspace: Workspace, train: Artifact, other_splits: Sequence[Artifact], names: Artifact, times_like: Sequence[str]
) -> None:
    """Compute the corpus profile: annotation counts, name and time slots, and turn lengths."""
    from ...models.preprocessing.profiling import compute_corpus_profile, group_names_by_type

    other_dialogues = [dialogue for split in other_splits for dialogue in load_dialogues(split.path)]
    profile = compute_corpus_profile(
        load_dialogues(train.path), other_dialogues, group_names_by_type(read_json(names.path / NAMES_FILE)), times_like
    )
    (workspace.out / _PROFILE_FILE).write_bytes(TypeAdapter(CorpusProfile).dump_json(profile))


def read_corpus_profile(profile: Artifact) -> CorpusProfile:
    return TypeAdapter(CorpusProfile).validate_json((profile.path / _PROFILE_FILE).read_bytes())


@Step
def generate_names(
    workspace: Workspace,
    names: Artifact,
    excluded_names: Artifact | None,
    train: Artifact,
    slots: Mapping[str, Sequence[str]],
    seed: int,
) -> None:
    """Generate each slot's replacement names from its values, dictionaries and splices, without `excluded_names`."""
    from ...data_contracts.slot_values import group_values_by_slot
    from ...models.augmentation.synthetic_names import generate_synthetic_names
    from ...models.repair.slot_dictionaries import list_replacement_names

    values = group_values_by_slot(load_dialogues(train.path))
    dictionaries = list_replacement_names(read_json(names.path / NAMES_FILE), slots)
    excluded = [name for _, name in read_json(excluded_names.path / NAMES_FILE)] if excluded_names else []
    entries = generate_synthetic_names({slot: [*values[slot], *dictionaries[slot]] for slot in slots}, excluded, seed)
    write_json(entries, workspace.out / NAMES_FILE)
