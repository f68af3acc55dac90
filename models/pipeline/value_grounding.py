"""Accepts a predicted slot value only if it has a source: the caller, the system, or the slot's closed set.

A generative model fills the slot that the system asked for whatever the caller answers, and prefers the values of its
training data.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from rapidfuzz.distance import Levenshtein

from ...data_contracts.acts import Act, Slot, format_acts, parse_acts
from ...data_contracts.model_directory import PipelineConfig
from ...data_contracts.slot_values import NULL_SLOT_VALUES
from ..repair.name_index import MATCH_THRESHOLD
from ..text.familiarity import MIN_FAMILIARITY
from ..text.negation import is_negated
from ..text.normalization import normalize_text
from ..text.phonetics import compute_spelling_key
from ..text.time_normalization import find_time_spans
from ..text.time_parsing import ParsedTime, parse_time_expression
from ..text.word_frequency import get_zipf_frequency
from ..tracker.prompts import State
from .meaning_guard import extract_numbers
from .transcript_stage import TurnBuffer
from .value_mentions import Span, find_mentions, find_name_spans, find_similar_span

_RARE_WORD_ZIPF = 3.0
_DETERMINER = re.compile(r"\b(?:an?|my|your|our|his|her|some)\s+$", re.IGNORECASE)
_MIN_NAME_SIMILARITY = 0.6
# `Just me` and `my wife and I` imply a number, for a model that has no `implied_values`.
_IMPLIED_NUMBERS = ("1", "2")


class ValueGrounder:
    """Checks the predictions for one turn, before their names and times are repaired."""

    def __init__(self, config: PipelineConfig, buffer: TurnBuffer, state: State) -> None:
        self._config, self._buffer, self._vocabulary, self._previous_state = config, buffer, buffer.vocabulary, state
        self._text = buffer.text
        self.rejected_count = 0
        """The number of predicted state changes that had no source."""

    @cached_property
    def familiarity(self) -> float:
        """The maximum over the hypotheses, because an ASR error makes a familiar turn look unfamiliar."""
        texts = (self._text, *self._buffer.top_hypotheses)
        return max(self._vocabulary.compute_familiarity(self._remove_names(text)) for text in texts)

    @property
    def is_familiar(self) -> bool:
        return self.familiarity >= MIN_FAMILIARITY

    def ground_state(self, predicted_state: State) -> dict[str, str]:
        """Return `predicted_state` with each change that has no source reverted, or replaced by the caller's words."""
        previous_state, state = self._previous_state, dict[str, str]()
        changes = dict(predicted_state.items() - previous_state.items())
        for slot in dict.fromkeys([*predicted_state, *previous_state]):
            value = predicted_state.get(slot)
            if slot in changes:
                other_values = [other for key, other in changes.items() if key != slot]
                value = self._ground_value(slot, changes[slot], other_values) or previous_state.get(slot)
            elif value is None and not self.is_familiar and not find_mentions(self._text, previous_state[slot]):
                value = previous_state[slot]
            self.rejected_count += value != predicted_state.get(slot)
            state |= {} if value is None else {slot: value}
        return state

    def ground_acts(self, acts: str | None, state: State) -> str | None:
        """Drop the slots without a source. An unfamiliar turn retains only the acts that its words mention."""
        if not acts:
            return acts
        grounded_acts = []
        for act in parse_acts(acts):
            slots = tuple(self._iterate_grounded_slots(act, state))
            if slots or (not act.slots and (self.is_familiar or self._has_label(act.name))):
                grounded_acts.append(replace(act, slots=slots))
        return format_acts(grounded_acts)

    def _iterate_grounded_slots(self, act: Act, state: State) -> Iterator[Slot]:
        for slot in act.slots:
            if not slot.value:
                yield from [slot] if self.is_familiar or self._has_label(slot.name) else []
                continue
            other_values = [other.value for other in act.slots if other is not slot]
            # Another act or relation, as in `deny(food=thai)`, may express the negation itself.
            allows_negation = act.name != "inform" or slot.relation != "="
            value = self._ground_value(slot.name, slot.value, other_values, allows_negation=allows_negation)
            # The tracker read the repaired text, so its new value is the better substitute.
            if value != slot.value and state.get(slot.name) != self._previous_state.get(slot.name):
                value = state.get(slot.name, value)
            yield from [replace(slot, value=value.replace('"', ""))] if value else []

    def _ground_value(
        self, slot: str, value: str, other_values: list[str], *, allows_negation: bool = False
    ) -> str | None:
        """Return `value`, the caller's words for it, or None. `other_values` are this turn's values of other slots."""
        if value.lower() in NULL_SLOT_VALUES:
            return value if self.is_familiar else None
        if slot in self._config.time_slots:
            grounded_value, spans = self._ground_time(value, other_values)
        elif slot in self._config.name_slots:
            grounded_value, spans = self._ground_name(slot, value, other_values)
        else:
            grounded_value, spans = self._ground_other_value(slot, value)
        is_rejected = spans and not allows_negation and all(is_negated(self._text, *span) for span in spans)
        return None if is_rejected else grounded_value

    def _ground_time(self, value: str, other_values: list[str]) -> tuple[str | None, list[Span]]:
        if not (parsed_time := parse_time_expression(value)):
            spans = find_mentions(self._text, value)
            return value if spans and self.is_familiar else None, spans
        times = find_time_spans(self._text)
        if spans := [(span.start, span.end) for span in times if _is_same_time(span.parsed_time, parsed_time)]:
            return value, spans
        other_times = list(filter(None, map(parse_time_expression, other_values)))
        unclaimed = [span for span in times if not any(_is_same_time(span.parsed_time, t) for t in other_times)]
        if len(unclaimed) == 1:
            return self._text[unclaimed[0].start : unclaimed[0].end], [(unclaimed[0].start, unclaimed[0].end)]
        sources = (*self._buffer.top_hypotheses, *self._buffer.system_utterances, *self._previous_state.values())
        has_source = any(_has_time(text, parsed_time) for text in sources)
        return value if has_source and self.is_familiar else None, []

    def _ground_name(self, slot: str, value: str, other_values: list[str]) -> tuple[str | None, list[Span]]:
        is_listed = self._vocabulary.has_name(value)
        if spans := find_mentions(self._text, value, min_similarity=1):
            return value if is_listed or self._is_plausible_name(slot, spans[-1]) else None, spans
        if self._is_in_context(value):
            return value if is_listed or self.is_familiar else None, []
        claimed = [span for other in other_values for span in find_mentions(self._text, other, min_similarity=1)]
        name_spans = [
            (start, end)
            for start, end in find_name_spans(self._text, self._vocabulary.training_words)
            if not any(start < claimed_end and claimed_start < end for claimed_start, claimed_end in claimed)
        ]
        similarity, similar_span = find_similar_span(self._text, value)
        if similarity >= _MIN_NAME_SIMILARITY:
            name_spans = [span for span in name_spans if span[0] < similar_span[1] and similar_span[0] < span[1]]
            if name_spans and " " in value:  # Its other words may be common ones, such as `hotel`.
                name_spans = [(min(name_spans[0][0], similar_span[0]), max(name_spans[-1][1], similar_span[1]))]
        if name_spans:
            # Only name repair may replace the caller's name with a listed one, so copy the caller's.
            span = max(name_spans, key=lambda span: Levenshtein.normalized_similarity(self._text[slice(*span)], value))
            name = self._text[slice(*span)]
            return name if self._vocabulary.has_name(name) or self._is_plausible_name(slot, span) else None, [span]
        similarities = (find_similar_span(text, value)[0] for text in self._buffer.top_hypotheses)
        is_similar = is_listed and self.is_familiar and max([similarity, *similarities]) >= _MIN_NAME_SIMILARITY
        return value if is_similar else None, [similar_span] if similarity >= _MIN_NAME_SIMILARITY else []

    def _ground_other_value(self, slot: str, value: str) -> tuple[str | None, list[Span]]:
        if spans := find_mentions(self._text, value):
            # The model reads no punctuation, so it may join two values.
            is_joined = "," not in value and all(", " in self._text[slice(*span)] for span in spans)
            return value if self._is_valid_value(slot, value) and not is_joined else None, spans
        if not self.is_familiar or not self._is_valid_value(slot, value):
            return None, []
        if self._is_in_context(value) or any(find_mentions(text, value) for text in self._buffer.top_hypotheses):
            return value, []
        # A value may be implied, as `cheap` is by `inexpensive`, but not against a number that the caller said.
        if value.isdigit() and extract_numbers(self._text):
            return None, []
        if self._config.slot_values is None:
            return value if not value.isdigit() or value in _IMPLIED_NUMBERS else None, []
        return value if normalize_text(value) in self._config.implied_values.get(slot, ()) else None, []

    def _is_valid_value(self, slot: str, value: str) -> bool:
        """Return whether `slot` is open, or `value` is in its closed set. A set of numbers admits any number."""
        closed_sets = self._config.slot_values
        if closed_sets is None:
            # A format 1 model has no closed sets, so any of its training words may belong to one.
            return self.is_familiar or self._vocabulary.compute_familiarity(value) == 1
        members = closed_sets.get(slot)
        return not members or normalize_text(value) in members or (value.isdigit() and any(map(str.isdigit, members)))

    def _is_plausible_name(self, slot: str, span: Span) -> bool:
        """Return whether the unlisted words at `span` can be a name, or a misrecognition of a listed name."""
        text, (start, end) = self._text, span
        phrase, context = text[start:end], self._remove_names(f"{text[:start]} {text[end:]}")
        if self._vocabulary.compute_familiarity(context) < MIN_FAMILIARITY or re.search(r"[@/\[<]|\w\.\w{2}", phrase):
            return False
        words = normalize_text(phrase).split()
        has_capital = re.search(r"[A-Z][a-z]", phrase if re.search(r"[\w,] $", text[:start]) else phrase[1:])
        if has_capital or min(map(get_zipf_frequency, words)) < _RARE_WORD_ZIPF:
            return True
        if _DETERMINER.search(text[:start]):
            return False
        match = self._buffer.names.select_entity_types(self._config.name_slots[slot]).closest([phrase])
        if match and match.score >= (self._config.names_in_slots or MATCH_THRESHOLD):
            return True
        # Without case, only the words around a phrase of common words can show that it is a name.
        return (text.islower() or self._buffer.is_text_input) and bool(context.strip(" .,!?"))

    def _is_in_context(self, value: str) -> bool:
        is_in_state = normalize_text(value) in map(normalize_text, self._previous_state.values())
        return is_in_state or any(find_mentions(text, value) for text in self._buffer.system_utterances)

    def _has_label(self, label: str) -> bool:
        """Return whether the caller said the name of an act or a slot, such as `bye` or `fare`."""
        key = compute_spelling_key(label)
        return len(key) > 2 and key in compute_spelling_key(self._text)

    def _remove_names(self, text: str) -> str:
        """Remove the unlisted names, which are as common in familiar turns as in others."""
        for start, end in reversed(find_name_spans(text, self._vocabulary)):
            text = text[:start] + text[end:]
        return text


def _is_same_time(mentioned: ParsedTime, predicted: ParsedTime) -> bool:
    modulus = 24 if mentioned.has_meridiem and predicted.has_meridiem else 12
    return mentioned.time.minute == predicted.time.minute and not (mentioned.time.hour - predicted.time.hour) % modulus


def _has_time(text: str, parsed_time: ParsedTime) -> bool:
    """Return whether `text` has the time, or only its digits, as in `after 5` or `945 at end`."""
    if any(_is_same_time(span.parsed_time, parsed_time) for span in find_time_spans(text)):
        return True
    hour, minute, numbers = parsed_time.time.hour, parsed_time.time.minute, extract_numbers(text)
    digit_strings = {*numbers, *map("".join, pairwise(numbers))}
    endings = [f"{minute:02}", str(minute) if minute else ""]
    return any(f"{number}{ending}" in digit_strings for number in (hour, hour % 12 or 12) for ending in endings)
