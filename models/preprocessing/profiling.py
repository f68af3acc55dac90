"""Computes corpus statistics and infers which slots hold names and times."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import time
from itertools import pairwise
from statistics import fmean, median

from ...data_contracts.corpus_profile import CorpusProfile
from ...data_contracts.dialogues import Dialogue, Turn
from ...data_contracts.model_directory import PipelineConfig
from ...data_contracts.readers.corpus import list_recognisers
from ...data_contracts.slot_values import collect_slot_values, group_values_by_slot, list_turn_slot_values
from ..repair.slot_dictionaries import collect_domain_stop_words, find_time_slots, list_name_variants
from ..scoring.counts import count_word_errors
from ..text.normalization import contains_phrase, normalize_text, split_words
from ..text.private_data import is_private_slot, is_private_value
from ..text.time_normalization import TimeStyle, find_time_spans
from ..text.time_parsing import parse_time_expression
from ..text.word_frequency import get_zipf_frequency

_RARE_WORD_ZIPF = 3.3
_MIN_VALUE_COUNT = 8
_MIN_SINGLETON_FRACTION = 0.2
_RANKING_TURN_COUNT = 3000
_CHARACTERS_PER_TOKEN = 3.6


def group_names_by_type(dictionary: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    names_by_type: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for entity_type, name in dictionary:
        names_by_type[entity_type].update(dict.fromkeys(list_name_variants(name)))
    return {entity_type: list(names) for entity_type, names in names_by_type.items()}


def infer_name_slots(
    values_by_slot: Mapping[str, Sequence[str]], names_by_type: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """Map each name slot to its entity types: itself, then the dictionaries and slots that share names with it.

    A slot holds names if a dictionary contains many of its values, or if it has many values and most of them contain a
    rare word.
    """
    value_sets = {
        slot: set(map(normalize_text, values))
        for slot, values in values_by_slot.items()
        if values and not _is_code_slot(values)
    }
    dictionaries = {key: set(map(normalize_text, names)) for key, names in names_by_type.items()}

    def find_overlapping(slot: str, candidates: Mapping[str, set[str]], min_fraction: float) -> list[str]:
        return [
            key
            for key, names in candidates.items()
            if key != slot and len(value_sets[slot] & names) >= min_fraction * len(value_sets[slot])
        ]

    def has_rare_values(slot: str) -> bool:
        if is_private_slot(slot):  # repair would replace one caller's password with another's
            return False
        rare_count = sum(
            min(map(get_zipf_frequency, value.split()), default=9) < _RARE_WORD_ZIPF for value in value_sets[slot]
        )
        return len(value_sets[slot]) >= _MIN_VALUE_COUNT and 2 * rare_count > len(value_sets[slot])

    # A large dictionary contains common words too (Friday, North), so a slot with few values requires a small one.
    def is_in_dictionary(slot: str) -> bool:
        return any(
            len(value_sets[slot]) > 2 * _MIN_VALUE_COUNT or len(dictionaries[key]) < 1000
            for key in find_overlapping(slot, dictionaries, 0.4)
        )

    name_slots = {slot: value_sets[slot] for slot in value_sets if has_rare_values(slot) or is_in_dictionary(slot)}
    matches = {
        slot: [key for key in dictionaries if len(value_sets[slot] & dictionaries[key]) >= 0.1 * len(value_sets[slot])]
        for slot in name_slots
    }
    unmatched = [key for key in dictionaries if not any(key in keys for keys in matches.values())]
    return {
        slot: list(dict.fromkeys([slot, *(matches[slot] or unmatched), *find_overlapping(slot, name_slots, 0.2)]))
        for slot in name_slots
    }


def infer_open_slots(
    dialogues: Sequence[Dialogue], name_slots: Mapping[str, Sequence[str]], dictionaries: Collection[str]
) -> dict[str, list[str]]:
    """Return the open-vocabulary slots: those with a dictionary, or with many values that occur in one dialogue only.

    The other slots have few enough values for a model to memorize, in their annotated spelling.
    """
    value_counts = _count_dialogues_per_value(dialogues)
    types_by_slot = {slot: [key for key in types if key in dictionaries] for slot, types in name_slots.items()}
    return {slot: types for slot, types in types_by_slot.items() if types or _has_many_singletons(value_counts[slot])}


def infer_closed_sets(dialogues: Sequence[Dialogue], excluded_slots: Collection[str]) -> dict[str, list[str]]:
    """Return the normalized values of each slot whose values mostly recur, unlike booking references or addresses."""
    return {
        slot: sorted(set(map(normalize_text, counts)))
        for slot, counts in _count_dialogues_per_value(dialogues).items()
        if slot not in excluded_slots
        and not _has_many_singletons(counts)
        and not any(is_private_value(slot, v) for v in counts)
    }


def collect_implied_values(
    dialogues: Sequence[Dialogue], closed_sets: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """Return the closed values that some turn introduces in other words, as `inexpensive` introduces `cheap`."""
    implied_values: defaultdict[str, set[str]] = defaultdict(set)
    for previous, turn in (pair for dialogue in dialogues for pair in pairwise([Turn(), *dialogue.turns])):
        text = f"{turn.system} {turn.user or turn.one_best}"
        for slot, value in set(list_turn_slot_values(turn)) - set((previous.state or {}).items()):
            if (key := normalize_text(value)) in closed_sets.get(slot, ()) and not contains_phrase(text, key):
                implied_values[slot].add(key)
    return {slot: sorted(values) for slot, values in sorted(implied_values.items())}


def _count_dialogues_per_value(dialogues: Sequence[Dialogue]) -> defaultdict[str, Counter[str]]:
    value_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for dialogue in dialogues:
        for slot, values in group_values_by_slot([dialogue]).items():
            value_counts[slot].update(values)
    return value_counts


def _has_many_singletons(counts: Counter[str]) -> bool:
    return list(counts.values()).count(1) > _MIN_SINGLETON_FRACTION * counts.total()


def _is_code_slot(values: Sequence[str]) -> bool:
    """Return whether most `values` are numbers, times, booking references or email addresses.

    An unseen value of such a slot is never a misrecognition of a known value.
    """
    return 2 * sum(bool(re.search(r"[\d@]", value)) for value in values) > len(values)


def compute_corpus_profile(
    train: Sequence[Dialogue],
    other_dialogues: Sequence[Dialogue],
    names_by_type: Mapping[str, Sequence[str]],
    times_like: Sequence[str],
) -> CorpusProfile:
    """Compute the profile of `train`.

    `other_dialogues` supply only recogniser names and, if `train` contains no times, the time format.
    """
    turns = [turn for dialogue in train for turn in dialogue.turns]
    asr_turns = [turn for turn in turns if turn.asr]
    time_slots = find_time_slots(train)
    name_slots = infer_name_slots(
        {slot: values for slot, values in group_values_by_slot(train).items() if slot not in time_slots}, names_by_type
    )
    dictionary_words = {word for names in names_by_type.values() for name in names for word in split_words(name)}
    name_values = collect_slot_values(train, name_slots)
    time_strings = (
        collect_slot_values(train, time_slots)
        or _extract_time_strings(turn.user for turn in turns)
        or _extract_time_strings(turn.one_best for dialogue in other_dialogues for turn in dialogue.turns)
    )
    closed_sets = infer_closed_sets(train, [*name_slots, *time_slots])
    config = PipelineConfig(
        recognisers={name: name for name in _sort_recognisers(list_recognisers([*train, *other_dialogues]), asr_turns)},
        name_slots=name_slots,
        time_slots=time_slots,
        slot_values=closed_sets,
        implied_values=collect_implied_values(train, closed_sets),
        times_like=list(times_like) or _build_time_examples(time_strings) or PipelineConfig().times_like,
        lower_case_values=bool(name_values) and all(value == value.lower() for value in name_values),
        ordinary_words=sorted(collect_domain_stop_words(train, name_slots) - dictionary_words),
    )
    turn_pairs = [pair for dialogue in train for pair in pairwise([Turn(), *dialogue.turns])]
    state_changes = [dict((new.state or {}).items() - (old.state or {}).items()) for old, new in turn_pairs]
    open_slots = infer_open_slots(train, name_slots, names_by_type)
    new_values = (set(list_turn_slot_values(new)) - set(list_turn_slot_values(old)) for old, new in turn_pairs)
    replaceable_count = sum(any(slot in open_slots or slot in time_slots for slot, _ in pairs) for pairs in new_values)
    texts_by_field = {
        "system": [turn.system for turn in turns],
        "user": [turn.user or turn.one_best for turn in turns],
        "acts": [turn.acts or "" for turn in turns],
        "state": [" ".join(f"{slot} {value}" for slot, value in (turn.state or {}).items()) for turn in turns],
        "changes": ["; ".join(f"{slot}: {value}" for slot, value in change.items()) for change in state_changes],
    }
    return CorpusProfile(
        config,
        nbest_size=int(median([len(nbest) for turn in asr_turns for nbest in turn.asr.values()] or [1])) or 1,
        transcribed_turn_count=sum(turn.user is not None for turn in turns),
        paired_turn_count=sum(turn.user is not None for turn in asr_turns),
        asr_act_turn_count=sum(turn.acts is not None for turn in asr_turns),
        asr_state_turn_count=sum(turn.state is not None for turn in asr_turns),
        act_turn_count=sum(turn.acts is not None for turn in turns),
        state_turn_count=sum(turn.state is not None for turn in turns) if any(turn.state for turn in turns) else 0,
        open_slots=open_slots,
        replaceable_turn_fraction=round(replaceable_count / max(1, len(turns)), 3),
        tokens_per_turn={
            field: round(fmean(map(len, texts or [""])) / _CHARACTERS_PER_TOKEN, 1)
            for field, texts in texts_by_field.items()
        },
    )


def _sort_recognisers(recognisers: Sequence[str], turns: Sequence[Turn]) -> list[str]:
    """Sort `recognisers` by word error count. Without reference transcripts, the input order is preserved."""
    error_counts: Counter[str] = Counter()
    for turn in turns[:_RANKING_TURN_COUNT]:
        for name in recognisers if turn.user is not None else ():
            hypothesis = nbest[0].text if (nbest := turn.asr.get(name)) else ""
            error_counts[name] += count_word_errors(turn.user or "", hypothesis)
    return sorted(recognisers, key=error_counts.__getitem__)


def _extract_time_strings(texts: Iterable[str | None]) -> list[str]:
    time_strings = (
        text[span.start : span.end] for text in filter(None, texts) if ":" in text for span in find_time_spans(text)
    )
    return [text for text in time_strings if ":" in text]


def _build_time_examples(time_strings: Sequence[str]) -> list[str]:
    """Return example times that fully specify the most frequent format. Ambiguous times such as 5:30 are ignored."""
    unambiguous = [text for text in time_strings if (parsed := parse_time_expression(text)) and parsed.has_meridiem]
    if not unambiguous:
        return []
    return [TimeStyle.like(unambiguous).format_time(value) for value in (time(0, 4), time(3, 8), time(15, 8))]
