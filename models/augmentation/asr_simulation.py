"""Fits, stores, applies and validates one ASR error model per recogniser."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from random import Random

from ...data_contracts.dialogues import Dialogue, Hypothesis, Turn
from ...data_contracts.errors import check_format_version
from ...data_contracts.readers.corpus import list_recognisers
from ...data_contracts.slot_values import list_turn_slot_values
from ..repair.mentions import find_mentions
from ..scoring.counts import count_word_errors
from ..text.normalization import split_words
from ..text.time_parsing import parse_time
from .word_errors import TranscriptPair, WordErrorModel

FORMAT_VERSION = 1
_VALIDATION_SEED_COUNT = 20

ErrorModels = Mapping[str, WordErrorModel]


def fit_error_models(dialogues: Sequence[Dialogue]) -> dict[str, WordErrorModel]:
    turns = [turn for dialogue in dialogues for turn in dialogue.turns]
    pairs_by_recogniser = {
        name: [
            TranscriptPair(turn.user, turn.asr[name][0].text, _collect_slot_words(turn))
            for turn in turns
            if turn.user and turn.asr.get(name)
        ]
        for name in list_recognisers(dialogues)
    }
    return {name: WordErrorModel.from_pairs(pairs) for name, pairs in pairs_by_recogniser.items() if pairs}


def write_error_models(error_models: ErrorModels, path: Path) -> None:
    path.write_text(json.dumps({"format_version": FORMAT_VERSION, "recognisers": error_models}, default=vars))


def read_error_models(path: Path) -> dict[str, WordErrorModel]:
    document = json.loads(path.read_bytes())
    check_format_version(path, document["format_version"], FORMAT_VERSION)
    return {name: WordErrorModel.from_json(fields) for name, fields in document["recognisers"].items()}


def simulate_hypotheses(dialogues: Iterable[Dialogue], error_models: ErrorModels, seed: int) -> Iterator[Dialogue]:
    """Add one simulated hypothesis per error model to each turn. Each dialogue has its own seeded generator."""
    for dialogue in dialogues:
        rng = Random(f"{seed}/{dialogue.id}")
        yield dialogue.with_turns(_simulate_turn(turn, error_models, rng) for turn in dialogue.turns)


def compare_error_rates(
    error_models: ErrorModels, dialogues: Sequence[Dialogue], name_slots: Collection[str], time_slots: Collection[str]
) -> dict[str, dict[str, dict[str, float]]]:
    """Return the observed and simulated error rates, in percent, per recogniser and word category."""
    comparison = {}
    for name in (name for name in list_recognisers(dialogues) if name in error_models):
        observed = [
            d.with_turns(replace(t, asr={name: t.asr[name]} if t.asr.get(name) else {}) for t in d.turns)
            for d in dialogues
        ]
        simulated = [
            d
            for seed in range(_VALIDATION_SEED_COUNT)
            for d in simulate_hypotheses(dialogues, {name: error_models[name]}, seed)
        ]
        rates = [_compute_error_rates(corpus, name_slots, time_slots) for corpus in (observed, simulated)]
        comparison[name] = {
            category: {"real": rates[0][category], "channel": rates[1][category]} for category in rates[0]
        }
    return comparison


def _simulate_turn(turn: Turn, error_models: ErrorModels, rng: Random) -> Turn:
    if turn.user is None:
        return turn
    slot_words = _collect_slot_words(turn)
    asr = {
        name: (Hypothesis(model.corrupt_transcript(turn.user, rng, slot_words)),)
        for name, model in error_models.items()
    }
    return replace(turn, asr=asr)


def _collect_slot_words(turn: Turn) -> set[str]:
    return set(split_words(" ".join(value for _, value in list_turn_slot_values(turn))))


def _compute_error_rates(
    dialogues: Sequence[Dialogue], name_slots: Collection[str], time_slots: Collection[str]
) -> dict[str, float]:
    pairs_by_category = {
        "all words": [(t.user, t.one_best) for d in dialogues for t in d.turns if t.user and t.asr],
        "names": [(m.value, m.hypotheses[0]) for m in find_mentions(dialogues, name_slots)],
        "times": [(m.value, m.hypotheses[0]) for m in find_mentions(dialogues, time_slots) if parse_time(m.value)],
    }
    rates = {
        category: 100 * sum(starmap(count_word_errors, pairs)) / sum(len(split_words(text)) for text, _ in pairs)
        for category, pairs in pairs_by_category.items()
        if pairs
    }
    if time_pairs := pairs_by_category["times"]:
        error_count = sum(parse_time(reference) != parse_time(hypothesis) for reference, hypothesis in time_pairs)
        rates["times lost"] = 100 * error_count / len(time_pairs)
    return rates
