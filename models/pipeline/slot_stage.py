"""Repairs slot values. A slot value locates a name, so this stage finds names that detection in the text misses."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from ...data_contracts.acts import Slot, format_acts, parse_acts
from ...data_contracts.model_directory import PipelineConfig
from ...data_contracts.slot_values import NULL_SLOT_VALUES
from ..repair.context_matching import find_last_occurrence, find_verbatim_name, match_system_utterance
from ..repair.name_detection import SUGGESTION_THRESHOLD
from ..repair.name_index import MATCH_THRESHOLD, Match
from ..text.alignment import get_aligned_words, lowercase_preserving_offsets
from ..text.edits import Edit
from ..text.normalization import contains_phrase, find_word_spans, normalize_text
from ..text.time_normalization import TimeStyle, rewrite_time
from ..tracker.prompts import State
from .name_registry import NameRegistry
from .result import Repair
from .transcript_stage import TurnBuffer, adjust_name_case, is_safe_name_edit
from .value_mentions import requires_default_threshold


class SlotStage:
    def __init__(self, config: PipelineConfig, time_style: TimeStyle) -> None:
        self._config, self._time_style = config, time_style
        self._stop_words = frozenset(config.ordinary_words)

    def repair_slots(self, buffer: TurnBuffer, previous_state: State, predicted_state: State) -> dict[str, str]:
        """Return the repaired state, and apply the same repairs to the acts and the text in `buffer`."""
        repair_value = cache(partial(self._repair_value, buffer))
        # A value that occurs in any slot of `previous_state` was already repaired in the turn that introduced it.
        state = {
            slot: self._repair_from_system(buffer, slot, value, predicted_state)
            if value in previous_state.values()
            else repair_value(slot, value)
            for slot, value in predicted_state.items()
        }
        changes = dict(state.items() - previous_state.items())
        acts = (
            replace(act, slots=tuple(self._repair_act_slot(buffer, slot, changes, repair_value) for slot in act.slots))
            for act in parse_acts(buffer.acts or "")
        )
        buffer.acts = buffer.acts and format_acts(acts)
        return state

    def _repair_act_slot(
        self, buffer: TurnBuffer, slot: Slot, changes: State, repair_value: Callable[[str, str], str]
    ) -> Slot:
        """Prefer the state's new value if the text lacks `slot.value`, because the tracker read the repaired text."""
        is_repairable = slot.name in self._config.name_slots or slot.name in self._config.time_slots
        if is_repairable and slot.name in changes and slot.value not in NULL_SLOT_VALUES:
            new_value = changes[slot.name].replace('"', "")
            if normalize_text(new_value) == normalize_text(slot.value) or not _find_value_span(buffer.text, slot.value):
                return replace(slot, value=new_value)
        return replace(slot, value=repair_value(slot.name, slot.value))

    def _repair_value(self, buffer: TurnBuffer, slot: str, value: str) -> str:
        config = self._config
        if slot in config.time_slots:
            return rewrite_time(value, self._time_style)
        if not self._is_name(slot, value):
            return value
        names, span = buffer.names.select_entity_types(config.name_slots[slot]), _find_value_span(buffer.text, value)
        is_kept = bool(span and names.kept_phrases.has_overlap(buffer.text, *span))
        match = None if is_kept else _find_exact_match(names, value)
        is_training_value = match and _get_training_spelling(buffer, match.name)
        if not is_training_value and (literal := _find_verbatim_value(buffer, names, value)):
            return self._format_name(buffer, match.name if match and match.name.lower() == literal.lower() else literal)
        is_prompted = contains_phrase(buffer.system_utterances[-1], normalize_text(value))
        if not (buffer.is_text_input or is_kept or is_prompted):
            enabled_names = names if config.names_in_slots is not None else replace(names, builtin=None)
            candidate = _find_best_match(buffer, enabled_names, value, span)
            original_text = buffer.text[slice(*span)] if span else value
            threshold = config.names_in_slots or MATCH_THRESHOLD
            if requires_default_threshold(original_text, len(buffer.top_hypotheses)):
                threshold = max(threshold, MATCH_THRESHOLD)
            if candidate and candidate.score >= threshold:
                match = candidate
            elif candidate and candidate.score >= SUGGESTION_THRESHOLD:
                buffer.suggestions.append(Repair("name", original_text, candidate.name, candidate.score))
        if not match:
            # A name that is in no dictionary retains the capitalization of the ASR output.
            restores_case = value.islower() and not config.lower_case_values
            return buffer.text[slice(*span)] if span and restores_case else value
        if span and not buffer.is_text_input:
            edit = adjust_name_case(Edit(*span, buffer.text[slice(*span)], match.name, match.score), names)
            if is_safe_name_edit(buffer, edit):
                buffer.apply_changes(("name", edit))
        return self._format_name(buffer, match.name)

    def _repair_from_system(self, buffer: TurnBuffer, slot: str, value: str, state: State) -> str:
        """Match `value` against the current system utterance, unless a recent system utterance contains it verbatim."""
        min_score = self._config.names_from_system
        if min_score is None or buffer.is_text_input or not self._is_name(slot, value):
            return value
        if any(contains_phrase(utterance, normalize_text(value)) for utterance in buffer.system_utterances):
            return value
        match = match_system_utterance(value, buffer.system_utterances[-1], set(state.values()), self._stop_words)
        if not match or match.score < min_score:
            return value
        exact_match = _find_exact_match(buffer.names.select_entity_types(self._config.name_slots[slot]), match.name)
        name = self._format_name(buffer, (exact_match or match).name)
        if name != value and (repair := Repair("system", value, name, match.score)) not in buffer.repairs:
            buffer.repairs.append(repair)
        return name

    def _is_name(self, slot: str, value: str) -> bool:
        return slot in self._config.name_slots and value.lower() not in NULL_SLOT_VALUES

    def _format_name(self, buffer: TurnBuffer, name: str) -> str:
        """Return `name` in the spelling and case of the training annotations."""
        default_spelling = name.lower() if self._config.lower_case_values else name
        return (_get_training_spelling(buffer, name) or default_spelling).replace('"', "")


def _get_training_spelling(buffer: TurnBuffer, name: str) -> str | None:
    return buffer.names.builtin.training_spellings.get(normalize_text(name)) if buffer.names.builtin else None


def _find_verbatim_value(buffer: TurnBuffer, names: NameRegistry, value: str) -> str | None:
    texts = [*([buffer.text] if buffer.is_text_input else []), *reversed(buffer.system_utterances)]
    return find_verbatim_name(
        value, texts, lambda text: match.name if (match := _find_exact_match(names, text)) else None
    )


def _find_best_match(buffer: TurnBuffer, names: NameRegistry, value: str, span: tuple[int, int] | None) -> Match | None:
    """Search `names` with the words of each top hypothesis that align with `span`."""
    exact_match = _find_exact_match(names, value)
    if exact_match and (not span or any(r.stage == "name" and r.text == exact_match.name for r in buffer.repairs)):
        return exact_match
    queries = [value]
    if span:
        text = lowercase_preserving_offsets(buffer.text)
        aligned = (get_aligned_words(text, *span, normalize_text(hypothesis)) for hypothesis in buffer.top_hypotheses)
        queries = list(filter(None, aligned)) or queries
    match = names.closest(queries, buffer.context)
    # Models tend to substitute a training name for an unseen one, so the hypotheses override an exact match.
    if exact_match:
        return match if match and match.score >= MATCH_THRESHOLD else exact_match
    value_match = names.closest([value], buffer.context) if len(queries) < 2 else None
    return max(filter(None, [match, value_match]), key=lambda candidate: candidate.score, default=None)


def _find_exact_match(names: NameRegistry, value: str) -> Match | None:
    return next(filter(None, (index.find_exact_match([value]) for index in names.list_indexes())), None)


def _find_value_span(text: str, value: str) -> tuple[int, int] | None:
    """Return the character offsets of the last occurrence of `value` in `text`."""
    word_range = find_last_occurrence(spans := find_word_spans(text), value)
    return (spans[word_range[0]][1], spans[word_range[1]][2]) if word_range else None
