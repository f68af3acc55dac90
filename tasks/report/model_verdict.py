"""Formats the verdict and the harm of a trained model, for the report, the model card and the terminal."""

from collections.abc import Mapping
from typing import Any

from ...models.evaluation.stages import FULL_PIPELINE_KEY
from ...models.evaluation.verdict import MIN_DIALOGUE_COUNT, MIN_DIFFERING_DIALOGUE_COUNT

_METRIC_TITLES = {"wer": "WER", "jga": "joint goal accuracy", "frame_accuracy": "frame accuracy"}
_INCONCLUSIVE = "There is too little data to tell whether the model helps or harms"


def format_verdict(verdict: Mapping[str, Any] | None) -> str:
    """Return one sentence for the output of `compute_verdict`."""
    if not verdict:
        return f"{_INCONCLUSIVE}: no held-out turn has a reference."
    title, dialogue_count = _METRIC_TITLES[verdict["metric"]], verdict["dialogues"]
    if dialogue_count < MIN_DIALOGUE_COUNT:
        return f"{_INCONCLUSIVE}: a verdict needs {MIN_DIALOGUE_COUNT} held-out dialogues, not {dialogue_count}."
    if verdict["differing_dialogues"] < MIN_DIFFERING_DIALOGUE_COUNT:
        return (
            f"{_INCONCLUSIVE}: it changes {title} in {verdict['differing_dialogues']} of {dialogue_count:,} held-out "
            f"dialogues, and a verdict needs {MIN_DIFFERING_DIALOGUE_COUNT}."
        )
    opening = _INCONCLUSIVE if verdict["outcome"] == "inconclusive" else f"The model {verdict['outcome']}"
    low, high = verdict["interval"]
    return (
        f"{opening}: {title} goes from {verdict['baseline']:.2f} to {verdict['pipeline']:.2f} on {dialogue_count:,} "
        f"held-out dialogues (paired difference {verdict['difference']:+.2f}, 95% interval {low:+.2f} to {high:+.2f})."
    )


def format_harm_summary(results: Mapping[str, Any]) -> str:
    """Return the counts of harmful edits, without any text from a dialogue, or "" if there are no scores."""
    if not (harm := results["harm"]):
        return ""
    turns, unfamiliar = results["rows"][FULL_PIPELINE_KEY]["turns"], harm["unfamiliar_sentences"]
    turn_summary = (
        f"Of {turns['sentences']:,} held-out turns, it improves {turns['helped']:,} and degrades {turns['harmed']:,}. "
        f"Wrongly inserted names: {harm['false_insertions']['count']:,}. "
    )
    return (turn_summary if turns["sentences"] else "") + (
        f"It changes {unfamiliar['count']} of {unfamiliar['total']} correct unfamiliar sentences "
        f"({unfamiliar['count'] / unfamiliar['total']:.1%})."
    )
