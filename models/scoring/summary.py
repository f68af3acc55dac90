"""Summarizes per-dialogue counts as metrics with bootstrap confidence intervals.

The resampling unit is the dialogue, because its turns share a speaker and an audio channel and are not independent.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import stdev
from typing import Any

import numpy as np

from .metrics import METRICS, MetricDefinition, compute_rates, sum_counts

RESAMPLE_COUNT = 1000

DialogueCounts = Sequence[Mapping[str, int]]
"""One mapping of counts per dialogue."""


@dataclass(frozen=True)
class MetricSummary:
    """Holds each metric that has a non-zero denominator, as a percentage. Intervals are 95% percentile intervals."""

    counts: DialogueCounts
    """Each dialogue's counts, summed over the seeds."""
    totals: Counter[str]
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    seed_deviation: dict[str, float]
    paired_differences: dict[str, float]
    paired_intervals: dict[str, tuple[float, float]]

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that the rows of every `metrics.json` share."""
        return {"metrics": self.metrics, "intervals": self.intervals}


def summarize_counts(
    *counts_by_seed: DialogueCounts,
    baseline: MetricSummary | None = None,
    definitions: Mapping[str, MetricDefinition] = METRICS,
) -> MetricSummary:
    """Summarize one system. Its differences from `baseline` are paired: both use the same resamples."""
    # Summing each dialogue's counts over the seeds gives the confidence interval of the mean over seeds.
    counts = list(map(sum_counts, zip(*counts_by_seed, strict=True)))
    totals, samples = sum_counts(counts), _resample_metrics(counts, definitions)
    metrics = compute_rates(totals, definitions)
    seed_values = group_by_metric([compute_rates(sum_counts(c), definitions) for c in counts_by_seed])
    baseline_samples = _resample_metrics(baseline.counts, definitions) if baseline else {}
    paired = [name for name in samples if name in baseline_samples]
    return MetricSummary(
        counts,
        totals,
        metrics,
        intervals={name: _compute_percentile_interval(values) for name, values in samples.items()},
        seed_deviation={name: stdev(values) for name, values in seed_values.items() if len(values) > 1},
        paired_differences={name: metrics[name] - baseline.metrics[name] for name in paired if baseline},
        paired_intervals={n: _compute_percentile_interval(samples[n] - baseline_samples[n]) for n in paired},
    )


def group_by_metric(seed_scores: Sequence[Mapping[str, float]]) -> dict[str, list[float]]:
    metrics = seed_scores[0] if seed_scores else ()
    return {metric: [scores[metric] for scores in seed_scores if metric in scores] for metric in metrics}


def _resample_metrics(counts: DialogueCounts, metrics: Mapping[str, MetricDefinition]) -> dict[str, np.ndarray]:
    """Return each metric's value per resample, with NaN where the denominator is 0."""
    applicable = {name: metric for name, metric in metrics.items() if any(c.get(metric.denominator) for c in counts)}
    columns = [column for metric in applicable.values() for column in (metric.numerator, metric.denominator)]
    matrix = np.array([[row.get(column, 0) for column in columns] for row in counts], dtype=float)
    rng, row_count = np.random.default_rng(0), len(counts)
    resamples = (rng.integers(row_count, size=row_count) for _ in range(RESAMPLE_COUNT))
    sums = np.array([np.bincount(indices, minlength=row_count) @ matrix for indices in resamples])
    denominators = np.where(sums[:, 1::2] > 0, sums[:, 1::2], np.nan)
    return dict(zip(applicable, (100 * sums[:, ::2] / denominators).T, strict=True))


def _compute_percentile_interval(samples: np.ndarray) -> tuple[float, float]:
    low, high = np.nanpercentile(samples, [2.5, 97.5])
    return float(low), float(high)
