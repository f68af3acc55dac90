"""Additional metrics of the published tables: ROUGE, act-slot-value F1, and accuracy by slot and by slot group."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from rouge_score.rouge_scorer import RougeScorer

from ...data_contracts.acts import Slot, parse_acts
from ...data_contracts.dialogues import Dialogue, Turn
from .counts import count_errors, pair_turns
from .metrics import METRICS, MetricDefinition

_ROUGE_TITLES = {"rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeL": "ROUGE-L"}

EXTENDED_METRICS = METRICS | {name: MetricDefinition(title, name, "sentences") for name, title in _ROUGE_TITLES.items()}
EXTENDED_METRICS |= {
    "triple_f1": MetricDefinition("Act-slot-value F1", "triples_matched", "triples"),
    "slot_accuracy": MetricDefinition("Slot accuracy", "cells_right", "cells"),
    "name_accuracy": MetricDefinition("Name slot accuracy", "name_right", "name_values"),
    "time_accuracy": MetricDefinition("Time slot accuracy", "time_right", "time_values"),
    "other_accuracy": MetricDefinition("Other slot accuracy", "other_right", "other_values"),
}


def count_transcript_metrics(references: Sequence[Dialogue], predictions: Sequence[Dialogue]) -> list[dict[str, float]]:
    """Extend `count_errors` with the sums of per-turn ROUGE F1 scores, computed without stemming."""
    scorer = RougeScorer(list(_ROUGE_TITLES))
    dialogue_counts = []
    for counts, pairs in zip(count_errors(references, predictions), pair_turns(references, predictions), strict=True):
        scores = [scorer.score(ref.user, pred.user or "") for ref, pred in pairs if ref.user is not None]
        dialogue_counts.append({**counts, **{name: sum(s[name].fmeasure for s in scores) for name in _ROUGE_TITLES}})
    return dialogue_counts


def count_triple_metrics(references: Sequence[Dialogue], predictions: Sequence[Dialogue]) -> list[Counter[str]]:
    """Extend `count_errors` with act-slot-value triples: one per slot of an act, or one for an act without slots."""

    def parse_triples(turn: Turn) -> set[tuple[str, Slot | None]]:
        acts = parse_acts((turn.acts or "").lower())
        return {(act.name, slot) for act in acts for slot in act.slots or [None]}

    dialogue_counts = count_errors(references, predictions)
    for counts, pairs in zip(dialogue_counts, pair_turns(references, predictions), strict=True):
        for expected, predicted in (map(parse_triples, pair) for pair in pairs if pair[0].acts is not None):
            counts.update(triples_matched=2 * len(expected & predicted), triples=len(expected) + len(predicted))
    return dialogue_counts


def count_state_metrics(
    references: Sequence[Dialogue], predictions: Sequence[Dialogue], slots: Collection[str], groups: Mapping[str, str]
) -> list[Counter[str]]:
    """Extend `count_errors` with slot accuracy and group accuracy.

    Slot accuracy covers all `slots`, including unset ones. Group accuracy covers only the values in the reference.
    """
    dialogue_counts = count_errors(references, predictions)
    for counts, pairs in zip(dialogue_counts, pair_turns(references, predictions), strict=True):
        for expected, predicted in ((ref.state, pred.state) for ref, pred in pairs if ref.state is not None):
            counts["cells"] += len(slots)
            counts["cells_right"] += 0 if predicted is None else sum(expected.get(s) == predicted.get(s) for s in slots)
            for slot, value in expected.items():
                group = groups.get(slot, "other")
                counts.update({f"{group}_values": 1, f"{group}_right": int((predicted or {}).get(slot) == value)})
    return dialogue_counts


def count_slot_errors(references: Sequence[Dialogue], predictions: Iterable[Dialogue]) -> dict[str, dict[str, int]]:
    """Count each slot's reference values and its wrong, missing and extra predictions, by descending error count."""
    by_slot: dict[str, Counter[str]] = {}
    for reference, prediction in (pair for pairs in pair_turns(references, predictions) for pair in pairs):
        expected, predicted = reference.state or {}, prediction.state or {}
        for slot in sorted(expected.keys() | predicted.keys()) if reference.state is not None else ():
            counts = by_slot.setdefault(slot, Counter(values=0, wrong=0, missing=0, extra=0))
            counts["values"] += slot in expected
            if expected.get(slot) != predicted.get(slot):
                counts["missing" if slot not in predicted else "wrong" if slot in expected else "extra"] += 1
    return {s: dict(by_slot[s]) for s in sorted(by_slot, key=lambda s: by_slot[s]["values"] - by_slot[s].total())}
