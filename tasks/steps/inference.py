"""Defines steps that decode and score with trained models. Each imports torch only on a cache miss."""

from typing import Literal

from ...data_contracts.artifacts import Artifact, Workspace
from ...data_contracts.config.decoding import InputTextSource, SearchConfig
from ...data_contracts.config.training import Precision
from ...data_contracts.nbest_tables import HYPOTHESIS_SCORES_TABLE
from ...data_contracts.turns_table import TURNS_TABLE, load_dialogues, read_turns, write_turns
from ..execution.step import HeavyStep

TurnsWithTranscripts = tuple[Artifact, Artifact]
"""Pairs a turns table with the predicted transcripts that substitute for its references."""


@HeavyStep
def decode_multitask(
    workspace: Workspace,
    model: Artifact,
    exported: Artifact | None,
    turns: Artifact,
    text_source: InputTextSource,
    search: SearchConfig,
    precision: Precision,
) -> None:
    """Generate each turn's transcript, dialogue acts or both."""
    from ...models.decoding.engine import load_engine
    from ...models.multitask.inference import generate_predictions
    from ...models.multitask.prompts import MultitaskPrompts

    engine = load_engine(model.path, exported.path if exported else None, precision)
    predictions = generate_predictions(
        MultitaskPrompts.load(model.path), engine, load_dialogues(turns.path), search, text_source
    )
    write_turns(predictions, workspace.out / TURNS_TABLE.file_name)


@HeavyStep
def score_hypotheses(
    workspace: Workspace,
    model: Artifact,
    turns: Artifact,
    head: Literal["language", "classifier"],
    precision: Precision,
) -> None:
    """Score every hypothesis of every turn with `head`."""
    from ...models.modeling.loading import load_language_model
    from ...models.multitask.hypothesis_scoring import compute_hypothesis_scores
    from ...models.multitask.prompts import MultitaskPrompts

    scorer = load_language_model(model.path, precision)
    scores = compute_hypothesis_scores(MultitaskPrompts.load(model.path), scorer, load_dialogues(turns.path), head)
    HYPOTHESIS_SCORES_TABLE.write(
        ({"ratings": turn} for turn in scores), workspace.out / HYPOTHESIS_SCORES_TABLE.file_name
    )


@HeavyStep
def correct_transcripts(
    workspace: Workspace, model: Artifact, exported: Artifact | None, turns: Artifact, precision: Precision
) -> None:
    """Predict each turn's transcript from its hypotheses."""
    from ...models.corrector.inference import correct_dialogues
    from ...models.corrector.prompts import CorrectorPrompts
    from ...models.decoding.engine import load_engine

    engine = load_engine(model.path, exported.path if exported else None, precision)
    prompts, dialogues = CorrectorPrompts.load(model.path), read_turns(turns.path / TURNS_TABLE.file_name)
    write_turns(correct_dialogues(prompts, engine, dialogues), workspace.out / TURNS_TABLE.file_name)


@HeavyStep
def track_states(
    workspace: Workspace, model: Artifact, exported: Artifact | None, turns: TurnsWithTranscripts, precision: Precision
) -> None:
    """Predict each turn's state from the previous predicted state."""
    from ...models.decoding.engine import load_engine
    from ...models.preprocessing.recognisers import substitute_transcripts
    from ...models.tracker.inference import track_dialogues
    from ...models.tracker.prompts import load_prompts

    engine = load_engine(model.path, exported.path if exported else None, precision)
    originals, transcripts = (read_turns(table.path / TURNS_TABLE.file_name) for table in turns)
    dialogues = list(map(substitute_transcripts, originals, transcripts, strict=True))
    write_turns(track_dialogues(load_prompts(model.path), engine, dialogues), workspace.out / TURNS_TABLE.file_name)
