"""Benchmarks name and time repair against baselines. All hyperparameters are tuned on the dev split."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from operator import itemgetter
from typing import Any

from rapidfuzz import fuzz, process

from ...data_contracts.dialogues import Dialogue, Turn
from ...data_contracts.errors import RehearError
from ...data_contracts.readers.corpus import list_recognisers, select_dialogues
from ...data_contracts.slot_values import collect_slot_values
from ..repair.jiang_rules import JiangRules
from ..repair.mentions import Mention, find_mentions, join_system_utterances, list_one_best_texts
from ..repair.name_detection import repair_names
from ..repair.name_index import NameIndex
from ..repair.slot_dictionaries import (
    SlotEntityTypes,
    build_slot_dictionaries,
    collect_domain_stop_words,
    find_time_slots,
)
from ..scoring.baselines import build_baseline_predictions
from ..scoring.counts import count_errors
from ..scoring.metrics import compute_metrics, compute_rates, score_recogniser, sum_counts
from ..text.normalization import contains_phrase, normalize_text
from ..text.time_normalization import TimeStyle, rewrite_time, rewrite_times

RepairFunction = Callable[[Mention, float], str | None]
"""Maps a mention (most accurate recogniser first) and a threshold to a name, or to None to abstain."""

_OutcomeCounts = Counter[tuple[str, bool, str]]
"""Mention counts by (slot, whether the dictionary contains the value, outcome)."""

# The strictest threshold comes first, so it is selected in a tie.
VALUE_THRESHOLDS = [percent / 100 for percent in range(98, 8, -2)]
SENTENCE_THRESHOLDS = [0.9, 0.7, 0.5, 0.4, 0.3, 0.2, 0.1]
# The stored outcome labels of Jiang et al., by (correct before the repair, correct after it).
_OUTCOMES = {(True, True): "correct", (False, True): "good", (True, False): "bad", (False, False): "wrong"}


def build_jiang_repair(names: Sequence[str]) -> RepairFunction:
    rules = JiangRules(names)

    def repair_mention(mention: Mention, threshold: float) -> str | None:
        match = rules.match(mention.hypotheses[0], mention.context, threshold)
        return match.name if match else None

    return repair_mention


def build_extract_one_repair(names: Sequence[str], scorer: Callable[..., float] = fuzz.WRatio) -> RepairFunction:
    choices = list(map(normalize_text, names))
    find_closest = cache(lambda hypothesis: process.extractOne(hypothesis, choices, scorer=scorer))

    def repair_mention(mention: Mention, threshold: float) -> str | None:
        match = find_closest(mention.hypotheses[0]) if mention.hypotheses[0] else None
        return match[0] if match and match[1] >= 100 * threshold else None

    return repair_mention


def build_name_index_repair(names: Sequence[str]) -> RepairFunction:
    find_closest = cache(NameIndex(names).closest)

    def repair_mention(mention: Mention, threshold: float) -> str | None:
        match = find_closest(mention.hypotheses, mention.context)
        return match.name if match and match.score >= threshold else None

    return repair_mention


REPAIR_METHODS: dict[str, Callable[[Sequence[str]], RepairFunction]] = {
    "paper": build_jiang_repair,
    "WRatio": build_extract_one_repair,
    "ratio": lambda names: build_extract_one_repair(names, fuzz.ratio),
    "NameIndex": build_name_index_repair,
}


@dataclass(frozen=True)
class RepairBenchmark:
    """Evaluates repair methods on one split, with the name lists that are permitted for that split."""

    dialogues: Sequence[Dialogue]
    names: Mapping[str, tuple[str, ...]]
    stop_words: frozenset[str]

    @classmethod
    def from_dictionary(
        cls,
        dialogues: Sequence[Dialogue],
        dictionary: Sequence[tuple[str, str]],
        annotated: Sequence[Dialogue],
        slots: SlotEntityTypes,
    ) -> RepairBenchmark:
        names = build_slot_dictionaries(dictionary, annotated, slots)
        return cls(dialogues, names, collect_domain_stop_words(annotated, slots))

    @cached_property
    def mentions(self) -> list[Mention]:
        return list(find_mentions(self.dialogues, self.names))

    @cached_property
    def normalized_names(self) -> dict[str, set[str]]:
        return {slot: set(map(normalize_text, names)) for slot, names in self.names.items()}

    @cached_property
    def index(self) -> NameIndex:
        return NameIndex(name for names in self.names.values() for name in names)

    def build_repair(self, method: str) -> RepairFunction:
        build_function = cache(REPAIR_METHODS[method])
        functions = {slot: build_function(names) for slot, names in self.names.items()}
        return lambda mention, threshold: functions[mention.slot](mention, threshold)

    def count_outcomes(self, repair: RepairFunction, threshold: float, slots: Collection[str]) -> _OutcomeCounts:
        """Apply `repair` to the mentions of `slots`, and count the outcomes of all mentions."""
        names = [(repair(m, threshold) if m.slot in slots else None) or m.hypotheses[0] for m in self.mentions]
        return Counter(
            self._classify_outcome(mention, (mention.hypotheses[0] == mention.value, name == mention.value))
            for mention, name in zip(self.mentions, map(normalize_text, names), strict=True)
        )

    def evaluate_sentences(self, threshold: float) -> dict[str, Any]:
        """Evaluate name repair on complete sentences, without slot annotations that locate the names."""

        def repair_turn(dialogue: Dialogue, index: int) -> str:
            one_best, *others = list_one_best_texts(dialogue.turns[index]) or [""]
            context = join_system_utterances(dialogue, index)
            return repair_names(self.index, one_best, others, context, self.stop_words, threshold)

        texts, summary = evaluate_rewrite(self.dialogues, repair_turn)
        outcomes = Counter(
            self._classify_outcome(m, [contains_phrase(t, m.value) for t in texts[m.turn_key]]) for m in self.mentions
        )
        return summary | {"outcomes": _serialize_outcomes(outcomes)}

    def _classify_outcome(self, mention: Mention, correctness: Sequence[bool]) -> tuple[str, bool, str]:
        was_correct, is_correct = correctness
        return mention.slot, mention.value in self.normalized_names[mention.slot], _OUTCOMES[was_correct, is_correct]


def tune_name_repair(
    dictionary: Sequence[tuple[str, str]],
    train: Sequence[Dialogue],
    dev: Sequence[Dialogue],
    slots: SlotEntityTypes,
    paper_slots: Sequence[str] = (),
) -> dict[str, Any]:
    """Select the recogniser, and each method's threshold and slots, on `dev`.

    The slot values of `dev` are excluded from the dictionary, which would otherwise contain every reference name.
    """
    dev_by_recogniser = {name: select_dialogues(dev, "dev", None, name) for name in list_recognisers(dev)}
    recogniser = min(dev_by_recogniser, key=lambda name: score_recogniser(dev_by_recogniser[name])["wer"])
    benchmark = RepairBenchmark.from_dictionary(dev_by_recogniser[recogniser], dictionary, train, slots)
    if not benchmark.mentions:
        raise RehearError(f"no transcript of the dev split contains a value of the slots {', '.join(slots)}")

    def sweep_thresholds(method: str, fixed_slots: Sequence[str] | None = None) -> list[dict[str, Any]]:
        outcomes = {t: benchmark.count_outcomes(get_repair(method), t, slots) for t in VALUE_THRESHOLDS}
        return [{"method": method, **_summarize_threshold(counts, t, fixed_slots)} for t, counts in outcomes.items()]

    get_repair, select_best = cache(benchmark.build_repair), partial(max, key=itemgetter("gain"))
    rows = {
        "paper's rules": select_best(sweep_thresholds("paper", [slot for slot in paper_slots if slot in slots])),
        "paper's rules, slots from dev": select_best(sweep_thresholds("paper")),
        "extractOne, WRatio": select_best(sweep_thresholds("WRatio")),
        "extractOne, ratio": select_best(sweep_thresholds("ratio")),
    }
    # NameIndex may break no more names than the rules of Jiang et al. The extractOne baselines are unconstrained.
    max_broken_count = min(row["harmed"] for row in rows.values() if row["method"] == "paper")
    index_rows = sweep_thresholds("NameIndex")
    rows["NameIndex"] = select_best([row for row in index_rows if row["harmed"] <= max_broken_count] or index_rows[:1])
    summaries = {threshold: benchmark.evaluate_sentences(threshold) for threshold in SENTENCE_THRESHOLDS}
    return {
        "recogniser": recogniser,
        "methods": rows,
        "sentence_threshold": max(summaries, key=lambda t: summaries[t]["helped"] - 2 * summaries[t]["harmed"]),
        "names": len(benchmark.mentions),
    }


def evaluate_name_repair(
    dictionary: Sequence[tuple[str, str]],
    annotated: Sequence[Dialogue],
    test: Sequence[Dialogue],
    slots: SlotEntityTypes,
    tuning: Mapping[str, Any],
) -> dict[str, Any]:
    """Evaluate each method on `test` with the result of `tune_name_repair`.

    `annotated` is the train and dev splits, whose slot values the dictionary of Jiang et al. also includes.
    """
    dialogues = select_dialogues(test, "test", None, tuning["recogniser"])
    benchmark = RepairBenchmark.from_dictionary(dialogues, dictionary, annotated, slots)
    outcomes = {"as heard": benchmark.count_outcomes(lambda *_: None, 0, ())}
    get_repair = cache(benchmark.build_repair)
    for label, row in tuning["methods"].items():
        if label.startswith("extractOne"):
            outcomes[f"{label}, no threshold"] = benchmark.count_outcomes(get_repair(row["method"]), 0, slots)
        outcomes[label] = benchmark.count_outcomes(get_repair(row["method"]), row["threshold"], row["slots"])
    index_row, repair = tuning["methods"]["NameIndex"], get_repair("NameIndex")
    shared_slots = set(index_row["slots"]) & set(tuning["methods"]["paper's rules"]["slots"])
    outcomes["NameIndex, the paper's slots"] = benchmark.count_outcomes(repair, index_row["threshold"], shared_slots)
    outcomes["NameIndex, one recogniser"] = benchmark.count_outcomes(
        lambda mention, threshold: repair(replace(mention, hypotheses=mention.hypotheses[:1]), threshold),
        index_row["threshold"],
        index_row["slots"],
    )
    return {
        "dictionary_sizes": {slot: len(names) for slot, names in benchmark.normalized_names.items()},
        "values": {method: _serialize_outcomes(counts) for method, counts in outcomes.items()},
        "sentences": benchmark.evaluate_sentences(tuning["sentence_threshold"]),
    }


def evaluate_time_repair(
    train: Sequence[Dialogue], test: Sequence[Dialogue], examples: Sequence[str]
) -> dict[str, Any]:
    """Evaluate time repair per recogniser, in the format of `examples` or else of the slot values of `train`."""
    slots = find_time_slots(train)
    if not slots:
        return {}
    style, results = TimeStyle.like(examples or collect_slot_values(train, slots)), {}
    for recogniser in list_recognisers(test):
        dialogues = select_dialogues(test, "test", None, recogniser)
        mentions = list(find_mentions(dialogues, slots))
        texts, summary = evaluate_rewrite(dialogues, lambda d, index: rewrite_times(d.turns[index].one_best, style))
        results[recogniser] = summary | {
            "times": len(mentions),
            "as_heard": sum(m.hypotheses[0] == m.value for m in mentions),
            "values": sum(normalize_text(rewrite_time(m.hypotheses[0], style)) == m.value for m in mentions),
            "sentences": sum(contains_phrase(texts[m.turn_key][1], m.value) for m in mentions),
        }
    return results


def evaluate_rewrite(
    dialogues: Sequence[Dialogue], rewrite_turn: Callable[[Dialogue, int], str]
) -> tuple[dict[tuple[str, int], tuple[str, str]], dict[str, float]]:
    """Return each turn's text before and after `rewrite_turn`, and the effect on word errors."""
    texts = {(d.id, i): (turn.one_best, rewrite_turn(d, i)) for d in dialogues for i, turn in enumerate(d.turns)}
    outputs = [replace(d, turns=tuple(Turn(user=texts[d.id, i][1]) for i in range(len(d.turns)))) for d in dialogues]
    counts = sum_counts(count_errors(dialogues, outputs))
    error_rates = {
        "wer_before": compute_metrics(dialogues, build_baseline_predictions(dialogues, "1-best"))["wer"],
        "wer_after": compute_rates(counts)["wer"],
    }
    return texts, error_rates | {"turns": counts["sentences"], "helped": counts["helped"], "harmed": counts["harmed"]}


def _summarize_threshold(
    outcomes: _OutcomeCounts, threshold: float, fixed_slots: Sequence[str] | None
) -> dict[str, Any]:
    """Sum the gain (fixed - 2 × broken names) over `fixed_slots`, or else over the slots where it is positive."""
    gains: Counter[str] = Counter()
    for (slot, _, outcome), count in outcomes.items():
        gains[slot] += count * {"good": 1, "bad": -2}.get(outcome, 0)
    slots = sorted(+gains if fixed_slots is None else fixed_slots)
    broken_count = sum(count for (slot, _, outcome), count in outcomes.items() if slot in slots and outcome == "bad")
    return {"threshold": threshold, "slots": slots, "gain": sum(gains[slot] for slot in slots), "harmed": broken_count}


def _serialize_outcomes(outcomes: _OutcomeCounts) -> list[dict[str, Any]]:
    return [
        {"slot": slot, "in_dictionary": in_dictionary, "outcome": outcome, "count": count}
        for (slot, in_dictionary, outcome), count in sorted(outcomes.items())
    ]
