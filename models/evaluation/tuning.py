"""Tunes a pipeline's thresholds, enabled stages and confidence weights on the dev split."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...data_contracts.dialogues import Dialogue, Turn
from ...data_contracts.model_directory import TRACKER, PipelineConfig
from ..augmentation.clean_turns import (
    generate_extended_dialogues,
    generate_fragment_dialogues,
    generate_unfamiliar_dialogues,
)
from ..pipeline.confidence import fit_confidence_weights
from ..pipeline.pipeline import Pipeline
from ..pipeline.result import Result
from ..pipeline.turn_processor import DialogueContext
from ..scoring.counts import count_errors
from ..scoring.metrics import compute_metrics, compute_rates, compute_selection_score, sum_counts
from .edit_fitting import collect_edit_samples, fit_edit_weights, list_single_hypothesis_dialogues
from .harness import EvaluationHarness
from .stages import STAGES

_TRANSCRIPT_ONLY: dict[str, Any] = {"tracking": False, "names_in_slots": None}
_MAX_EXTENDED_TURNS = 60
# Tuning minimizes word errors plus this cost per degraded turn, because a new error harms more than a remaining one.
_DEGRADED_TURN_COST = 1
_FAMILIAR_THRESHOLDS = (0.6, 0.4, 0.3, 0.2)
_MIN_IMPROVED_PER_DEGRADED = 3


def tune_config(harness: EvaluationHarness, dev: Sequence[Dialogue]) -> tuple[PipelineConfig, list[dict[str, Any]]]:
    """Return the tuned config and, for each tuned key, the dev metrics with its stage disabled and enabled.

    Selection also uses generated turns that need no change, because `dev` resembles the training data.
    """
    config, decisions = harness.config, []
    prepare_input = harness.build_pipeline(config).processor.prepare_asr_input
    dev = [d.with_turns(replace(turn, asr=prepare_input(turn).asr) for turn in d.turns) for d in dev]
    dialogues = [*dev, *generate_tuning_dialogues(dev, config)]
    has_transcripts = any(turn.user is not None for dialogue in dev for turn in dialogue.turns)
    has_tracker = TRACKER in config.networks
    is_tunable = {
        "correction": harness.models.corrector and has_transcripts,
        "names_in_text": harness.names and has_transcripts,
        "times_in_text": has_transcripts,
        "names_in_slots": harness.names and config.name_slots and (has_tracker or harness.models.predicts_acts),
        "names_from_system": config.name_slots and has_tracker,
    }
    if not is_tunable["correction"]:
        config = config.model_copy(update={"correction": None})
    else:
        # No lower bound reaches a threshold of 1, so every edit gets its exact score.
        pipeline = harness.build_pipeline(config.model_copy(update=_TRANSCRIPT_ONLY | {"correction": 1}))
        samples = collect_edit_samples(pipeline, [*dialogues, *list_single_hypothesis_dialogues(dev)])
        config = config.model_copy(update={"edit_weights": fit_edit_weights(samples)})
    for key in (key for key in STAGES if dev and is_tunable[key]):
        # Transcript stages are selected by WER, which avoids running the tracker.
        uses_wer = bool(STAGES[key].cumulative_key)
        overrides = _TRANSCRIPT_ONLY if uses_wer else {}
        grid = STAGES[key].off_value, *STAGES[key].search_grid
        variants = {value: config.model_copy(update=overrides | {key: value}) for value in grid}
        outputs = {
            value: list(harness.build_pipeline(variant).predict(dialogues)) for value, variant in variants.items()
        }
        disabled, *enabled_values = outputs
        # If a stage changes no dev prediction, there is no evidence for tuning it, so it retains its default.
        if key != "correction" and all(outputs[value] == outputs[disabled] for value in enabled_values):
            continue
        costs = {value: _compute_cost(dialogues, outputs[value], uses_wer=uses_wer) for value in outputs}
        best = min(costs, key=costs.__getitem__)
        metrics = {value: compute_metrics(dev, predictions[: len(dev)]) for value, predictions in outputs.items()}
        config = config.model_copy(update={key: best})
        if key == "correction" and best is not None:
            config = config.model_copy(
                update={"familiar_correction": _tune_familiar_threshold(harness, config, dialogues)}
            )
        candidates = enabled_values if best == disabled else [best]
        enabled_metrics = min((metrics[value] for value in candidates), key=compute_selection_score)
        decisions.append({"setting": key, "chosen": best, "off": metrics[disabled], "on": enabled_metrics})
    if has_tracker and dev:
        tracker_metrics = compute_metrics(dev, harness.build_pipeline(config).predict(dev))
        empty_metrics = compute_metrics(dev, [d.with_turns(Turn(state={}) for _ in d.turns) for d in dev])
        if "slot_error_rate" in empty_metrics:
            is_better = tracker_metrics["slot_error_rate"] < empty_metrics["slot_error_rate"]
            config = config.model_copy(update={"tracking": is_better})
            decisions.append({"setting": "tracking", "chosen": is_better, "off": empty_metrics, "on": tracker_metrics})

    weights = _fit_confidence(harness.build_pipeline(config), dialogues)
    return config.model_copy(update={"confidence": weights}), decisions


def generate_tuning_dialogues(dev: Sequence[Dialogue], config: PipelineConfig) -> list[Dialogue]:
    """Return unfamiliar, fragmentary, long and unlisted-name turns. A small `dev` gets fewer of them."""
    turn_count = sum(turn.user is not None for dialogue in dev for turn in dialogue.turns)
    return [
        *generate_unfamiliar_dialogues(dev, "dev")[:turn_count],
        *generate_fragment_dialogues(dev, "dev")[: 2 * turn_count],
        *generate_extended_dialogues(dev, config.name_slots, "dev", min(turn_count // 2, _MAX_EXTENDED_TURNS)),
    ]


def _tune_familiar_threshold(
    harness: EvaluationHarness, config: PipelineConfig, dialogues: Sequence[Dialogue]
) -> float | None:
    """Return the threshold with the fewest word errors, among those that degrade few turns.

    One threshold for all turns would be as strict as the unfamiliar ones require.
    """
    error_counts: dict[float | None, int] = {}
    for threshold in (None, *(value for value in _FAMILIAR_THRESHOLDS if value < (config.correction or 0))):
        variant = config.model_copy(update=_TRANSCRIPT_ONLY | {"familiar_correction": threshold})
        counts = sum_counts(count_errors(dialogues, list(harness.build_pipeline(variant).predict(dialogues))))
        if threshold is None or _MIN_IMPROVED_PER_DEGRADED * counts["harmed"] <= counts["helped"]:
            error_counts[threshold] = counts["word_errors"]
    return min(error_counts, key=error_counts.__getitem__)


def _compute_cost(references: Sequence[Dialogue], predictions: Sequence[Dialogue], *, uses_wer: bool) -> float:
    counts = sum_counts(count_errors(references, predictions))
    if uses_wer:
        return counts["word_errors"] + _DEGRADED_TURN_COST * counts["harmed"]
    return compute_selection_score(compute_rates(counts))


def _fit_confidence(pipeline: Pipeline, dialogues: Sequence[Dialogue]) -> list[float] | None:
    processor, samples = pipeline.processor, []
    batch = processor.process_turns([(DialogueContext(pipeline.names), dialogue.turns) for dialogue in dialogues])
    for dialogue, turn_outputs in zip(dialogues, batch, strict=True):
        results = [output.result for output in turn_outputs]
        pairs = zip(
            turn_outputs, label_correct_turns(dialogue, results, is_tracking=processor.is_tracking), strict=True
        )
        samples += [(output.confidence_features, label) for output, label in pairs if label is not None]
    return fit_confidence_weights([features for features, _ in samples], [label for _, label in samples])


def label_correct_turns(dialogue: Dialogue, results: Sequence[Result], *, is_tracking: bool) -> Iterator[bool | None]:
    """Yield whether each turn is correct, or None if it is unannotated. Errors from previous turns do not count."""
    previous_reference: Mapping[str, str] | None = {}
    previous_prediction: Mapping[str, str] = {}
    for turn, result in zip(dialogue.turns, results, strict=True):
        predicted_turn = Turn(user=result.transcript, acts=result.acts)
        [counts] = count_errors([Dialogue("", (turn,))], [Dialogue("", (predicted_turn,))])
        checks = [not counts["word_errors"]] if counts["sentences"] else []
        checks += [bool(counts["frames_right"])] if counts["frames"] else []
        if is_tracking and previous_reference is not None and turn.state is not None:
            changes = previous_reference.items() ^ turn.state.items()
            changes |= previous_prediction.items() ^ result.state.items()
            checks.append(all(turn.state.get(slot) == result.state.get(slot) for slot, _ in changes))
        previous_reference, previous_prediction = turn.state, result.state
        yield all(checks) if checks else None
