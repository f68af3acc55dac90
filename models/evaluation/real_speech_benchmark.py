"""Compares name repair with its peers on real recognisers' output, over a range of thresholds."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from time import process_time
from typing import Any, NamedTuple

from ...data_contracts.utterances import Utterance
from ..scoring.metrics import MetricDefinition, compute_rates, sum_counts
from ..scoring.summary import summarize_counts
from ..text.edits import apply_edits
from .name_correctors import Corrector, FindEdits, FindMatch, list_lookup_correctors, list_sentence_correctors
from .name_metrics import LOOKUP_METRICS, SENTENCE_METRICS, NameErrorCounter


class _Sweep(NamedTuple):
    """One method's counts by threshold and then by dialogue, and the CPU time that the method took."""

    counts: Mapping[float, Mapping[str, Counter[str]]]
    cpu_seconds: float


def evaluate_sentence_repair(
    dev: Sequence[Utterance], test: Sequence[Utterance], names: Sequence[str], *, has_peers: bool
) -> dict[str, Any]:
    """Return each method's results on `test`, or on `dev` if `test` is empty. Thresholds minimize WER on `dev`."""
    results = {}
    for label, corrector in list_sentence_correctors(has_peers=has_peers).items():
        sweeps = [_sweep_sentences(corrector, utterances, names) for utterances in (dev, test) if utterances]
        totals = {threshold: sum_counts(counts.values()) for threshold, counts in sweeps[0].counts.items()}
        tuned_threshold = min(totals, key=lambda threshold: totals[threshold]["errors"])
        results[label] = _summarize_sweep(sweeps[-1], corrector.default_threshold, tuned_threshold, SENTENCE_METRICS)
    return {"kind": "sentences", "split": "test" if test else "dev", "rows": len(test or dev), "methods": results}


def evaluate_name_lookup(dev: Sequence[Utterance], test: Sequence[Utterance], names: Sequence[str]) -> dict[str, Any]:
    """Return each method's results on `test`, or on `dev` if `test` is empty.

    Thresholds maximize the right matches on `dev`, less twice the wrong ones.
    """
    results = {}
    for label, corrector in list_lookup_correctors().items():
        sweeps = [_sweep_lookups(corrector, utterances, names) for utterances in (dev, test) if utterances]
        totals = {threshold: sum_counts(counts.values()) for threshold, counts in sweeps[0].counts.items()}
        tuned_threshold = max(totals, key=lambda threshold: totals[threshold]["right"] - 2 * totals[threshold]["wrong"])
        results[label] = _summarize_sweep(sweeps[-1], corrector.default_threshold, tuned_threshold, LOOKUP_METRICS)
    return {"kind": "lookup", "split": "test" if test else "dev", "rows": len(test or dev), "methods": results}


def _sweep_sentences(corrector: Corrector[FindEdits], utterances: Sequence[Utterance], names: Sequence[str]) -> _Sweep:
    """Run `corrector` once at its lowest threshold. It selects edits greedily, so a higher one retains a subset."""
    min_score = corrector.thresholds[-1]
    shared_find_edits, shared_counter = corrector.build(names, min_score), NameErrorCounter(names)
    counts: dict[float, dict[str, Counter[str]]] = {t: defaultdict(Counter) for t in corrector.thresholds}
    baselines: dict[str, Counter[str]] = defaultdict(Counter)
    cpu_seconds = 0.0
    for utterance in utterances:
        sentence, start_time = utterance.hypotheses[0], process_time()
        find_edits = shared_find_edits if utterance.names is None else corrector.build(utterance.names, min_score)
        edits = find_edits(sentence)
        cpu_seconds += process_time() - start_time
        counter = shared_counter if utterance.names is None else NameErrorCounter(utterance.names)
        baseline = counter.count_errors(utterance.reference, sentence)
        baselines[utterance.dialogue_id].update(baseline)
        changes: dict[int, Counter[str]] = {}
        for threshold in corrector.thresholds:
            if selected := [edit for edit in edits if edit.score >= threshold]:
                if len(selected) not in changes:
                    change = counter.count_errors(utterance.reference, apply_edits(sentence, selected))
                    change.subtract(baseline)
                    change.update(improved=int(change["errors"] < 0), degraded=int(change["errors"] > 0))
                    changes[len(selected)] = change
                counts[threshold][utterance.dialogue_id].update(changes[len(selected)])
    for counts_by_dialogue in counts.values():
        for dialogue_id, baseline in baselines.items():
            counts_by_dialogue[dialogue_id].update(baseline)
    return _Sweep(counts, cpu_seconds)


def _sweep_lookups(corrector: Corrector[FindMatch], utterances: Sequence[Utterance], names: Sequence[str]) -> _Sweep:
    find_match = corrector.build(names, corrector.thresholds[-1])
    start_time = process_time()
    matches = [find_match(utterance.hypotheses) for utterance in utterances]
    cpu_seconds = process_time() - start_time
    counts: dict[float, dict[str, Counter[str]]] = {t: defaultdict(Counter) for t in corrector.thresholds}
    for threshold, counts_by_dialogue in counts.items():
        for utterance, match in zip(utterances, matches, strict=True):
            counts_by_dialogue[utterance.dialogue_id]["lookups"] += 1
            if match and match.score >= threshold:
                counts_by_dialogue[utterance.dialogue_id][
                    "right" if match.name == utterance.reference else "wrong"
                ] += 1
    return _Sweep(counts, cpu_seconds)


def _summarize_sweep(
    sweep: _Sweep, default_threshold: float | None, tuned_threshold: float, metrics: Mapping[str, MetricDefinition]
) -> dict[str, Any]:
    def summarize(threshold: float) -> dict[str, Any]:
        totals = sum_counts(sweep.counts[threshold].values())
        row_counts = {key: totals[key] for key in ("improved", "degraded")}
        return {"threshold": threshold, "metrics": compute_rates(totals, metrics), **row_counts}

    thresholds = {"default": default_threshold, "tuned": tuned_threshold if len(sweep.counts) > 1 else None}
    settings = {}
    for setting, threshold in thresholds.items():
        if threshold is not None:
            counts = [counts for _, counts in sorted(sweep.counts[threshold].items())]
            settings[setting] = summarize(threshold) | summarize_counts(counts, definitions=metrics).to_dict()
    return {"settings": settings, "curve": list(map(summarize, sweep.counts)), "cpu_seconds": sweep.cpu_seconds}
