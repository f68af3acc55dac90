"""Measures each pipeline component's effect on the dev metrics and on the latency of a live turn."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from ...data_contracts.config.decoding import SearchConfig
from ...data_contracts.dialogues import Dialogue, Turn, make_text_input_dialogue, take_dialogues
from ...data_contracts.model_directory import CORRECTOR, PipelineConfig
from ..pipeline.loading import PipelineModels
from ..pipeline.name_registry import NameRegistry
from ..pipeline.pipeline import Pipeline
from ..pipeline.turn_processor import TurnProcessor
from ..scoring.counts import count_errors
from ..scoring.error_analysis import categorize_errors
from ..scoring.summary import summarize_counts
from . import stages
from .harness import EvaluationHarness
from .stage_metrics import prepare_references, reduce_to_one_best
from .stages import FULL_PIPELINE_KEY, STAGES

AblationVariant = tuple[PipelineConfig, Callable[[Dialogue], Dialogue]]

_TIMED_TURNS = 60


def measure_ablations(
    model_directory: Path, variant_directories: Mapping[str, Path], names: NameRegistry, dev: Sequence[Dialogue]
) -> dict[str, Any]:
    """Return one row for each ablation that changes a prediction, and the full pipeline's error categories.

    Each of `variant_directories` is a copy of `model_directory` with one model replaced.
    """
    rows: dict[str, dict[str, Any]] = {}
    for model_label, path in {FULL_PIPELINE_KEY: model_directory, **variant_directories}.items():
        harness = EvaluationHarness(path)
        harness.names, config = names, harness.config
        uncached_models = PipelineModels.load(path, config, threads=1)
        references = prepare_references(harness.build_pipeline(config), dev)
        for label, (variant, transform_input) in (
            _generate_variants(config) if model_label == FULL_PIPELINE_KEY else [(model_label, (config, _keep_input))]
        ):
            dialogues = list(map(transform_input, references))
            predictions = list(harness.build_pipeline(variant).predict(dialogues))
            counts = count_errors(references, predictions)
            if label == FULL_PIPELINE_KEY:
                full_predictions, full_summary = predictions, summarize_counts(counts)
            elif predictions == full_predictions:
                continue
            summary = summarize_counts(counts, baseline=full_summary)
            pipeline = Pipeline(TurnProcessor(variant, uncached_models), names)
            rows[label] = {
                "metrics": summary.metrics,
                "changes": summary.paired_intervals,
                "milliseconds": _measure_latency_ms(pipeline, dialogues),
            }
    categories = categorize_errors(references, full_predictions, config.name_slots, config.time_slots)
    return {"turns": sum(len(dialogue.turns) for dialogue in dev), "rows": rows, "causes": categories}


def _generate_variants(config: PipelineConfig) -> Iterator[tuple[str, AblationVariant]]:
    yield FULL_PIPELINE_KEY, (config, _keep_input)
    ablations: dict[str, dict[str, Any]] = {
        stages.NO_CONSENSUS_KEY: {"search": replace(config.search, consensus=False)},
        "with greedy decoding": {"search": SearchConfig()},
        stages.NO_VOTING_KEY: {"tracker_beams": 1},
    }
    # Time normalization comes last, so that the name repair rows are adjacent.
    for field in sorted(STAGES, key=lambda field: field == "times_in_text"):
        ablations[STAGES[field].ablation_key] = stages.get_disabling_overrides(field)
    for label, overrides in ablations.items():
        yield label, (config.model_copy(update=overrides), _keep_input)
    yield "given one unscored hypothesis", (config, reduce_to_one_best)
    if config.networks == [CORRECTOR]:
        yield stages.NO_CONTEXT_KEY, (config, _remove_system_utterances)
    yield stages.TEXT_INPUT_KEY, (config, make_text_input_dialogue)


def _keep_input(dialogue: Dialogue) -> Dialogue:
    return dialogue


def _remove_system_utterances(dialogue: Dialogue) -> Dialogue:
    return dialogue.with_turns(Turn("", turn.asr) for turn in dialogue.turns)


def _measure_latency_ms(pipeline: Pipeline, dialogues: Sequence[Dialogue]) -> float:
    """Return the mean latency of `Conversation.hear` on one core, starting with an empty match cache."""
    if pipeline.names.builtin:
        pipeline.names.builtin.find_closest.cache_clear()
    latency_seconds = []
    for dialogue in take_dialogues(dialogues, _TIMED_TURNS):
        conversation = pipeline.start()
        for turn in dialogue.turns:
            hypotheses = {name: list(map(asdict, nbest)) for name, nbest in turn.asr.items()}
            start_time = time.perf_counter()
            conversation.hear(hypotheses, turn.system)
            latency_seconds.append(time.perf_counter() - start_time)
    return round(1000 * fmean(latency_seconds), 1)
