"""Metric definitions, rates from counts, 1-best and oracle baselines, and the normalization for normalized WER."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ...data_contracts.dialogues import Dialogue, Turn
from ..text.normalization import normalize_text
from ..text.numbers import NUMBER_WORD_VALUES, TENS, UNITS
from ..text.time_normalization import TimeStyle, rewrite_times
from .baselines import get_baseline_text
from .counts import count_dialogue_errors, count_errors, count_word_errors


@dataclass(frozen=True)
class MetricDefinition:
    title: str
    numerator: str
    denominator: str


METRICS = {
    "wer": MetricDefinition("WER", "word_errors", "words"),
    "ser": MetricDefinition("Sentence error rate", "sentence_errors", "sentences"),
    "act_accuracy": MetricDefinition("Act accuracy", "acts_right", "frames"),
    "slot_f1": MetricDefinition("Slot F1", "slots_matched", "slots"),
    "frame_accuracy": MetricDefinition("Frame accuracy", "frames_right", "frames"),
    "jga": MetricDefinition("Joint goal accuracy", "states_right", "states"),
    "slot_error_rate": MetricDefinition("Slot error rate", "state_slot_errors", "state_slots"),
}

_CANONICAL_TIME_STYLE = TimeStyle((" am", " pm"), padded=False)
_NUMBER_WORDS_PATTERN = re.compile(
    rf"\b(?:({'|'.join(TENS)})[ -]({'|'.join(UNITS[1:])})|({'|'.join(NUMBER_WORD_VALUES)}))\b"
)


def sum_counts(counts: Iterable[Mapping[str, int]]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for dialogue_counts in counts:
        totals.update(dialogue_counts)
    return totals


def compute_rates(counts: Counter[str], metrics: Mapping[str, MetricDefinition] = METRICS) -> dict[str, float]:
    """Return each metric that has a non-zero denominator, as a percentage."""
    return {
        name: 100 * counts[metric.numerator] / counts[metric.denominator]
        for name, metric in metrics.items()
        if counts[metric.denominator]
    }


def compute_metrics(references: Sequence[Dialogue], predictions: Iterable[Dialogue]) -> dict[str, float]:
    return compute_rates(sum_counts(count_errors(references, predictions)))


def score_recogniser(references: Iterable[Dialogue]) -> dict[str, float]:
    """Score the first recogniser's 1-best hypotheses, and add the oracle WER of its N-best lists."""
    counts: Counter[str] = Counter()
    for dialogue in references:
        turns = [turn for turn in dialogue.turns if turn.user is not None]
        counts.update(count_dialogue_errors([(turn, Turn(user=turn.one_best)) for turn in turns], {"user"}))
        counts["oracle_errors"] += sum(count_word_errors(t.user or "", get_baseline_text(t, "oracle")) for t in turns)
    return compute_rates(counts, {**METRICS, "oracle_wer": MetricDefinition("Oracle WER", "oracle_errors", "words")})


def compute_selection_score(scores: Mapping[str, float]) -> float:
    """Return the objective that tuning on the dev split minimizes: WER + frame error rate + state error rate."""
    return scores.get("wer", 0) + 100 - scores.get("frame_accuracy", 100) + 100 - scores.get("jga", 100)


def normalize_numbers_and_times(text: str) -> str:
    """Give numbers and times one canonical format, so that reformatting alone does not change the WER."""
    normalized = normalize_text(rewrite_times(text, _CANONICAL_TIME_STYLE))
    return _NUMBER_WORDS_PATTERN.sub(
        lambda match: str(sum(NUMBER_WORD_VALUES[word] for word in match.groups() if word)), normalized
    )


def normalize_transcripts(dialogues: Iterable[Dialogue]) -> list[Dialogue]:
    return [
        d.with_turns(replace(t, user=t.user and normalize_numbers_and_times(t.user)) for t in d.turns)
        for d in dialogues
    ]
