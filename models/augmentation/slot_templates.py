"""Delexicalizes a dialogue: replaces its names and times with placeholders."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import time
from functools import lru_cache
from typing import NamedTuple

from ...data_contracts.acts import format_acts, parse_acts
from ...data_contracts.dialogues import Dialogue
from ...data_contracts.slot_values import NULL_SLOT_VALUES, list_turn_slot_values
from ..text.time_normalization import find_time_spans
from ..text.time_parsing import parse_time

_HALF_DAY_MINUTES = 12 * 60


class NamePlaceholder(NamedTuple):
    value: str
    surface_form: str
    """Holds the spelling of this occurrence."""


class TimePlaceholder(NamedTuple):
    minute: int
    """Counts minutes since midnight."""
    is_shifted: bool = True


TemplateSegment = str | NamePlaceholder | TimePlaceholder
TemplateText = list[TemplateSegment]


class TurnTemplate(NamedTuple):
    system: TemplateText
    user: TemplateText | None
    acts: TemplateText | None
    state: dict[str, TemplateText] | None


@dataclass(frozen=True)
class DialogueTemplate:
    turns: list[TurnTemplate]
    names: dict[str, str]
    """Maps each value to be replaced to the slot whose dictionary supplies the replacement."""
    values: frozenset[str]
    """Holds all slot values of the dialogue in lower case. A replacement name must differ from them."""


def delexicalize_dialogue(
    dialogue: Dialogue, name_slots: Collection[str], time_slots: Collection[str]
) -> DialogueTemplate:
    """Build a template. A value becomes a placeholder only if the text mentions it by the turn that introduces it.

    Otherwise the model would learn to generate names that are absent from its input.
    """
    first_turns: dict[str, int] = {}
    slots_by_value: dict[str, str] = {}
    minutes_by_value: dict[str, int] = {}
    for index, turn in enumerate(dialogue.turns):
        for slot, alternatives in list_turn_slot_values(turn):
            for value in (part for part in alternatives.split("|") if part.lower() not in NULL_SLOT_VALUES):
                first_turns.setdefault(value, index)
                if slot in name_slots:
                    slots_by_value.setdefault(value, slot)
                elif slot in time_slots and (parsed_time := parse_time(value)):
                    minutes_by_value[value] = _get_minute_of_day(parsed_time)

    # Match the longest values first, so that `cambridge` in `cambridge belfry` is not matched as the station.
    name_values = [value for value in first_turns if any(name.lower() in value.lower() for name in slots_by_value)]
    search_values = sorted([*name_values, *minutes_by_value], key=lambda value: (-len(value), value))
    texts = [text for turn in dialogue.turns for text in (turn.system, turn.user or "")]
    spans = [_find_placeholder_spans(text, search_values, minutes_by_value) for text in texts]
    first_mentions = {
        segment.value if isinstance(segment, NamePlaceholder) else segment: text_index // 2
        for text_index in reversed(range(len(texts)))
        for _, _, segment in spans[text_index]
    }
    turn_count = len(dialogue.turns)
    names = {
        value: slot
        for value, slot in slots_by_value.items()
        if first_mentions.get(_get_canonical_value(value, search_values), turn_count) <= first_turns[value]
    }
    placeholders: dict[str, TemplateSegment] = {
        value: NamePlaceholder(_get_canonical_value(value, search_values), value) for value in names
    }
    placeholders |= {
        value: TimePlaceholder(minute, is_shifted=TimePlaceholder(minute) in first_mentions)
        for value, minute in minutes_by_value.items()
    }
    names = {_get_canonical_value(value, search_values): slot for value, slot in names.items()}

    def segment_text(text_index: int) -> TemplateText:
        segments: TemplateText = []
        position, text = 0, texts[text_index]
        for start, end, segment in spans[text_index]:
            if not isinstance(segment, NamePlaceholder) or segment.value in names:
                segments += [text[position:start], segment]
                position = end
        return [*segments, text[position:]]

    turns = [
        TurnTemplate(
            segment_text(2 * index),
            None if turn.user is None else segment_text(2 * index + 1),
            None if turn.acts is None else _delexicalize_acts(turn.acts, placeholders),
            None if turn.state is None else {k: _delexicalize_value(v, placeholders) for k, v in turn.state.items()},
        )
        for index, turn in enumerate(dialogue.turns)
    ]
    return DialogueTemplate(turns, names, frozenset(value.lower() for value in first_turns))


def _get_minute_of_day(value: time) -> int:
    return 60 * value.hour + value.minute


def _get_canonical_value(value: str, search_values: list[str]) -> str:
    """Return the first of `search_values` that is a spelling variant of `value`: `king's lynn`, `Kings Lynn`."""
    return next(candidate for candidate in search_values if _normalize_value(candidate) == _normalize_value(value))


@lru_cache(maxsize=1 << 14)
def _normalize_value(value: str) -> str:
    return re.sub(r"['’. -]", "", value.lower())


@lru_cache(maxsize=1 << 14)
def _compile_value_pattern(value: str, *, is_time: bool) -> re.Pattern[str]:
    """Compile a pattern for `value`. A name matches regardless of case, apostrophes and word separators."""
    if is_time:
        return re.compile(rf"(?<![\w:.]){re.escape(value)}(?![\w]|[:.]\d)", re.IGNORECASE)
    pattern = "['’. -]{0,2}".join(map(re.escape, _normalize_value(value) or value))
    # A trailing period in `value`, as in `Acme Inc.`, is part of the match.
    return re.compile(rf"(?<!\w){pattern}{'[.]?' if value.endswith('.') else ''}(?!\w)", re.IGNORECASE)


def _find_placeholder_spans(
    text: str, search_values: list[str], slot_minutes: Mapping[str, int]
) -> list[tuple[int, int, TemplateSegment]]:
    def iterate_candidates() -> Iterator[tuple[int, int, TemplateSegment]]:
        for value in search_values:
            if value not in slot_minutes:
                for match in _compile_value_pattern(value, is_time=False).finditer(text):
                    yield *match.span(), NamePlaceholder(value, match[0])
        for span in find_time_spans(text):
            minute = _get_minute_of_day(span.parsed_time.time)
            # Without a meridiem, `5:30` matches the slot value 17:30 unless a slot has the value 05:30.
            opposite_minute = (minute + _HALF_DAY_MINUTES) % (2 * _HALF_DAY_MINUTES)
            minutes = slot_minutes.values()
            if not span.parsed_time.has_meridiem and minute not in minutes and opposite_minute in minutes:
                minute = opposite_minute
            yield span.start, span.end - span.ends_sentence, TimePlaceholder(minute)
        for value, minute in slot_minutes.items():
            for match in _compile_value_pattern(value, is_time=True).finditer(text):
                yield *match.span(), TimePlaceholder(minute)

    spans: list[tuple[int, int, TemplateSegment]] = []
    for start, end, segment in iterate_candidates():
        if all(end <= span_start or span_end <= start for span_start, span_end, _ in spans):
            spans.append((start, end, segment))
    return sorted(spans, key=lambda mention: mention[0])


def _delexicalize_value(value: str, placeholders: Mapping[str, TemplateSegment]) -> TemplateText:
    return [placeholders.get(part, part) for part in re.split(r"(\|)", value)]


def _delexicalize_acts(acts: str, placeholders: Mapping[str, TemplateSegment]) -> TemplateText:
    """Delexicalize an act string. Placeholders are quoted, so that any replacement name is valid syntax."""
    parsed_acts = parse_acts(acts)
    values = [slot.value for act in parsed_acts for slot in act.slots if slot.value in placeholders]
    if not values:
        return [acts]
    masked_acts = (
        replace(act, slots=tuple(replace(s, value="\0 ") if s.value in placeholders else s for s in act.slots))
        for act in parsed_acts
    )
    prefix, *suffixes = format_acts(masked_acts).split("\0 ")
    pairs = zip(values, suffixes, strict=True)
    return [prefix, *(segment for value, text in pairs for segment in (placeholders[value], text))]
