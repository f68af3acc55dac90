"""Defines steps that run no model: baselines, N-best rescoring and metrics."""

from collections.abc import Sequence

from ...data_contracts.artifacts import Artifact, Workspace
from ...data_contracts.config.decoding import InputTextSource
from ...data_contracts.nbest_tables import HYPOTHESIS_SCORES_TABLE
from ...data_contracts.turns_table import TURNS_TABLE, load_dialogues, write_turns
from ..execution.step import Step
from ..store.artifact_files import COUNTS_FILE, SCORES_FILE, SLOTS_FILE, write_json


@Step
def predict_baseline(workspace: Workspace, turns: Artifact, text_source: InputTextSource) -> None:
    """Write the ASR output that `text_source` selects as the prediction."""
    from ...models.scoring.baselines import build_baseline_predictions

    predictions = build_baseline_predictions(load_dialogues(turns.path), text_source)
    write_turns(predictions, workspace.out / TURNS_TABLE.file_name)


@Step
def select_one_best(workspace: Workspace, turns: Artifact, recogniser: str) -> None:
    """Write the 1-best of `recogniser` as the prediction."""
    from ...models.preprocessing.recognisers import predict_one_best

    write_turns(predict_one_best(load_dialogues(turns.path), recogniser), workspace.out / TURNS_TABLE.file_name)


@Step
def rank_recognisers(workspace: Workspace, turns: Artifact) -> None:
    """Compute the word error rate of each recogniser."""
    from ...data_contracts.readers.corpus import list_recognisers
    from ...models.preprocessing.recognisers import predict_one_best
    from ...models.scoring.metrics import compute_metrics

    reference = load_dialogues(turns.path)
    error_rates = {
        name: compute_metrics(reference, predict_one_best(reference, name)).get("wer", 0)
        for name in list_recognisers(reference)
    }
    write_json(error_rates, workspace.out / SCORES_FILE)


@Step
def sweep_lm_weights(workspace: Workspace, turns: Artifact, scores: Artifact, weights: Sequence[float]) -> None:
    """Compute the rescoring metrics for each language model weight in `weights`."""
    from ...models.multitask.rescoring import select_hypotheses
    from ...models.scoring.metrics import compute_metrics

    reference, turn_scores = load_dialogues(turns.path), _read_hypothesis_scores(scores)
    metrics = [compute_metrics(reference, select_hypotheses(reference, turn_scores, weight)) for weight in weights]
    write_json(metrics, workspace.out / SCORES_FILE)


@Step
def rerank_hypotheses(workspace: Workspace, turns: Artifact, scores: Artifact, weight: float | None) -> None:
    """Select the highest-scoring hypothesis of each turn."""
    from ...models.multitask.rescoring import select_hypotheses

    predictions = select_hypotheses(load_dialogues(turns.path), _read_hypothesis_scores(scores), weight)
    write_turns(predictions, workspace.out / TURNS_TABLE.file_name)


@Step
def score_predictions(workspace: Workspace, reference: Artifact, predictions: Artifact) -> None:
    """Write the metrics and the per-dialogue counts for bootstrap confidence intervals."""
    from ...models.scoring.counts import count_errors
    from ...models.scoring.metrics import compute_rates, sum_counts

    counts = count_errors(load_dialogues(reference.path), load_dialogues(predictions.path))
    write_json(compute_rates(sum_counts(counts)), workspace.out / SCORES_FILE)
    write_json(counts, workspace.out / COUNTS_FILE)


@Step
def score_texts(workspace: Workspace, reference: Artifact, predictions: Artifact) -> None:
    """Write the per-dialogue counts for WER and ROUGE."""
    from ...models.scoring.extended_metrics import count_transcript_metrics

    counts = count_transcript_metrics(load_dialogues(reference.path), load_dialogues(predictions.path))
    write_json(counts, workspace.out / COUNTS_FILE)


@Step
def score_states(
    workspace: Workspace,
    reference: Artifact,
    predictions: Artifact,
    name_slots: Sequence[str],
    extra_slots: Sequence[str],
    schema: Artifact,
) -> None:
    """Write per-dialogue state metric counts and per-slot errors. The dialogues in `schema` define the slots."""
    from ...data_contracts.slot_values import group_values_by_slot
    from ...models.repair.slot_dictionaries import find_time_slots
    from ...models.scoring.extended_metrics import count_slot_errors, count_state_metrics

    expected, predicted, annotated = (load_dialogues(table.path) for table in (reference, predictions, schema))
    slots = {*group_values_by_slot([*annotated, *expected]), *extra_slots}
    slot_groups = dict.fromkeys(name_slots, "name") | dict.fromkeys(find_time_slots(annotated), "time")
    write_json(count_state_metrics(expected, predicted, slots, slot_groups), workspace.out / COUNTS_FILE)
    write_json(count_slot_errors(expected, predicted), workspace.out / SLOTS_FILE)


def _read_hypothesis_scores(scores: Artifact) -> list[list[float]]:
    return [row["ratings"] for row in HYPOTHESIS_SCORES_TABLE.read(scores.path / HYPOTHESIS_SCORES_TABLE.file_name)]
