"""Decides whether a pipeline helps or harms, from its paired differences to the 1-best baseline."""

from typing import Any

from ..scoring.metrics import METRICS
from ..scoring.summary import MetricSummary

# A percentile bootstrap over few dialogues is too narrow. If only 4 dialogues differ and all of them improve, the
# interval already excludes 0, so the dialogues that differ have a minimum too.
MIN_DIALOGUE_COUNT, MIN_DIFFERING_DIALOGUE_COUNT = 30, 10
# The sign of an improvement, in order of priority.
_IMPROVEMENT_SIGNS = {"wer": -1, "jga": 1, "frame_accuracy": 1}
_OUTCOME_PRIORITY = ("harms", "helps", "inconclusive")


def compute_verdict(baseline: MetricSummary, pipeline: MetricSummary) -> dict[str, Any] | None:
    """Return the comparison of the metric that decides the outcome, or None if no metric applies.

    `pipeline` must be summarized with `baseline` as its baseline. Harm in any metric overrides a gain in another.
    """
    metrics = [metric for metric in _IMPROVEMENT_SIGNS if metric in pipeline.paired_intervals]
    comparisons = (_compare_metric(metric, baseline, pipeline) for metric in metrics)
    return min(comparisons, key=lambda comparison: _OUTCOME_PRIORITY.index(comparison["outcome"]), default=None)


def _compare_metric(metric: str, baseline: MetricSummary, pipeline: MetricSummary) -> dict[str, Any]:
    numerator, denominator = METRICS[metric].numerator, METRICS[metric].denominator
    pairs = [pair for pair in zip(baseline.counts, pipeline.counts, strict=True) if pair[0].get(denominator)]
    differing_count = sum(old.get(numerator, 0) != new.get(numerator, 0) for old, new in pairs)
    min_gain, max_gain = sorted(_IMPROVEMENT_SIGNS[metric] * bound for bound in pipeline.paired_intervals[metric])
    outcome = "helps" if min_gain > 0 else "harms" if max_gain < 0 else "inconclusive"
    has_enough_data = len(pairs) >= MIN_DIALOGUE_COUNT and differing_count >= MIN_DIFFERING_DIALOGUE_COUNT
    return {
        "outcome": outcome if has_enough_data else "inconclusive",
        "metric": metric,
        "baseline": baseline.metrics[metric],
        "pipeline": pipeline.metrics[metric],
        "difference": pipeline.paired_differences[metric],
        "interval": pipeline.paired_intervals[metric],
        "dialogues": len(pairs),
        "differing_dialogues": differing_count,
    }
