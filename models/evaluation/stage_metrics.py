"""Computes held-out metrics for each pipeline stage, and compares two versions of a name dictionary."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean
from typing import Any

from ...data_contracts.dialogues import Dialogue, Hypothesis, Turn
from ...data_contracts.errors import RehearError
from ...data_contracts.model_directory import PipelineConfig
from ..pipeline.pipeline import Pipeline
from ..scoring.counts import count_errors
from ..scoring.extended_metrics import count_slot_errors
from ..scoring.metrics import compute_metrics, normalize_transcripts
from ..scoring.summary import MetricSummary, summarize_counts
from ..text.normalization import normalize_text
from .harm import measure_harm
from .harness import EvaluationHarness
from .name_outcomes import classify_name_outcomes
from .stages import FULL_PIPELINE_KEY, ONE_BEST_KEY, SINGLE_HYPOTHESIS_KEY, STAGES, get_disabling_overrides
from .tuning import label_correct_turns
from .verdict import compute_verdict

_MAX_WORST_NAMES, _MAX_EXAMPLES = 15, 50
_CONFIDENCE_BIN_EDGES = (0, 0.2, 0.4, 0.6, 0.8, 1.01)


def evaluate_stages(
    harness: EvaluationHarness, dialogues: Sequence[Dialogue]
) -> tuple[dict[str, Any], dict[str, list[Dialogue]]]:
    """Return the metrics, and the predictions of each row. A disabled stage has no row."""
    config, pipeline = harness.config, harness.build_pipeline(harness.config)
    references, is_tracking = prepare_references(pipeline, dialogues), pipeline.processor.is_tracking
    outputs = {
        label: list(harness.build_pipeline(variant).predict(dialogues))
        for label, variant in _build_cumulative_configs(harness).items()
    }
    if any(sum(map(len, turn.asr.values())) > 1 for dialogue in dialogues for turn in dialogue.turns):
        outputs[SINGLE_HYPOTHESIS_KEY] = list(pipeline.predict(map(reduce_to_one_best, references)))

    builtin = harness.names.builtin
    name_lists = [*builtin.names.listed.values(), *builtin.names.labels.values()] if builtin else []
    names = {normalize_text(name) for name_list in name_lists for name in name_list}
    normalized_references, rows = normalize_transcripts(references), {}
    summaries: dict[str, MetricSummary] = {}
    for label, predictions in outputs.items():
        summary = summarize_counts(count_errors(references, predictions), baseline=summaries.get(ONE_BEST_KEY))
        summaries[label] = summary
        wer = compute_metrics(normalized_references, normalize_transcripts(predictions)).get("wer")
        outcomes = classify_name_outcomes(references, predictions, names, config)
        rows[label] = {
            "metrics": summary.metrics | ({} if wer is None else {"normalised_wer": wer}),
            "intervals": summary.intervals,
            "turns": {key: summary.totals[key] for key in ("sentences", "helped", "harmed")},
            "names": dict(Counter(outcome for _, outcome in outcomes)),
        }
    outcomes = classify_name_outcomes(references, outputs[FULL_PIPELINE_KEY], names, config)
    mention_counts = Counter(name for name, outcome in outcomes if outcome == "said")
    error_counts = Counter(name for name, outcome in outcomes if outcome in ("lost", "missed"))
    samples = [
        (result.confidence, is_correct)
        for dialogue, results in pipeline.iterate_results(dialogues)
        for result, is_correct in zip(
            results, label_correct_turns(dialogue, results, is_tracking=is_tracking), strict=True
        )
        if is_correct is not None
    ]
    bins = {(low, high): [s for s in samples if low <= s[0] < high] for low, high in pairwise(_CONFIDENCE_BIN_EDGES)}
    return {
        "verdict": compute_verdict(summaries[ONE_BEST_KEY], summaries[FULL_PIPELINE_KEY]),
        "harm": measure_harm(pipeline, references, outputs[FULL_PIPELINE_KEY], names),
        "rows": rows,
        "slots": count_slot_errors(references, outputs[FULL_PIPELINE_KEY]) if is_tracking else {},
        "worst_names": [[name, mention_counts[name], n] for name, n in error_counts.most_common(_MAX_WORST_NAMES)],
        "calibration": [
            [low, min(high, 1), len(bin_samples), *(100 * fmean(column) for column in zip(*bin_samples, strict=True))]
            for (low, high), bin_samples in bins.items()
            if bin_samples
        ],
    }, outputs


def compare_dictionary_versions(
    pipeline: Pipeline, old_names: Sequence[str], new_names: Sequence[str], dialogues: Sequence[Dialogue]
) -> dict[str, Any]:
    """Score `dialogues` with `old_names` and with `new_names`, each added to the names that `pipeline` already has."""
    if not any(turn.asr for dialogue in dialogues for turn in dialogue.turns):
        raise RehearError("the evaluation dialogues have no hypotheses: at least one turn must have 'asr'")
    references, all_names = prepare_references(pipeline, dialogues), set(map(normalize_text, [*old_names, *new_names]))
    outputs = {
        label: list(Pipeline(pipeline.processor, pipeline.names.merge_names(names)).predict(dialogues))
        for label, names in (("Before", old_names), ("After", new_names))
    }
    rows: dict[str, Any] = {}
    before = summarize_counts(count_errors(references, outputs["Before"]))
    after = summarize_counts(count_errors(references, outputs["After"]), baseline=before)
    for label, summary in zip(outputs, (before, after), strict=True):
        outcomes = classify_name_outcomes(references, outputs[label], all_names, pipeline.processor.config)
        rows[label] = summary.to_dict() | {"names": dict(Counter(outcome for _, outcome in outcomes))}
    rows["Difference"] = {
        "metrics": after.paired_differences,
        "intervals": after.paired_intervals,
        "names": {
            outcome: rows["After"]["names"].get(outcome, 0) - rows["Before"]["names"].get(outcome, 0)
            for outcome in ("said", "recovered", "lost", "invented")
        },
    }
    changed_turns = [
        [f"{dialogue.id}, turn {index}", turn.one_best, old_turn.user, new_turn.user, turn.user or ""]
        for dialogue, old, new in zip(references, *outputs.values(), strict=True)
        for index, (turn, old_turn, new_turn) in enumerate(zip(dialogue.turns, old.turns, new.turns, strict=True))
        if old_turn != new_turn
    ]
    totals = {
        "added": len(set(new_names) - set(old_names)),
        "removed": len(set(old_names) - set(new_names)),
        "turns": sum(len(dialogue.turns) for dialogue in references),
    }
    return {"rows": rows, "changed": len(changed_turns), "examples": changed_turns[:_MAX_EXAMPLES], **totals}


def prepare_references(pipeline: Pipeline, dialogues: Sequence[Dialogue]) -> list[Dialogue]:
    """Reorder each turn's recognisers so that its `one_best` is the hypothesis that `pipeline` edits."""
    prepare_input = pipeline.processor.prepare_asr_input
    return [d.with_turns(replace(turn, asr=prepare_input(turn).asr) for turn in d.turns) for d in dialogues]


def reduce_to_one_best(dialogue: Dialogue) -> Dialogue:
    """Retain only each turn's 1-best, without a score and under an empty recogniser name."""
    return dialogue.with_turns(Turn(t.system, {"": (Hypothesis(t.one_best),)}) for t in dialogue.turns)


def _build_cumulative_configs(harness: EvaluationHarness) -> dict[str, PipelineConfig]:
    """Return configs by row label, each of which enables one more stage than the previous one."""
    config = harness.config
    variants = {ONE_BEST_KEY: (variant := config.model_copy(update=get_disabling_overrides(*STAGES)))}
    for key in ("names_in_text", "correction", "times_in_text"):
        label = STAGES[key].cumulative_key
        if getattr(config, key) is not STAGES[key].off_value and (key != "names_in_text" or harness.names):
            variant = variant.model_copy(update={key: getattr(config, key)})
            variants[label if len(variants) > 1 else label.replace("and", "with")] = variant
    return variants | {FULL_PIPELINE_KEY: config}
