"""The D3ST format (Zhao et al. 2022), in which the model refers to slots and categorical values by index."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from random import Random
from string import ascii_lowercase
from typing import Self
from urllib.parse import unquote

from ...data_contracts.config.tracker import SlotDescription, TrackerConfig
from ...data_contracts.dialogues import Turn
from ...data_contracts.slot_values import NULL_SLOT_VALUES
from ..modeling.act_serialization import escape_delimiters
from ..modeling.tokenization import Tokens
from ..text.private_data import is_private_value
from .prompts import State, TrackerPrompts, fold_value, format_slot_label

_MAX_INFERRED_VALUE_COUNT = 10
_OPTION_INDEX = re.compile(r"[0-9]+[a-z]")


class D3stPrompts(TrackerPrompts):
    """The prompt contains every slot's description and the dialogue, and the target the entire state:

        0: name of the hotel 1: area of the hotel 1a) east 1b) west user: ...   ->   0: acorn house; 1: 1b

    A value that the slot does not list, such as `dontcare`, is written out. The indices follow the order of
    `config.descriptions`. `config.input_tokens` limits only the dialogue, since the descriptions can exceed it.
    """

    def shuffle_schema(self, rng: Random) -> Self:
        """Return a copy with random indices, so that the model must read the descriptions."""
        slots = [replace(s, values=tuple(rng.sample(s.values, len(s.values)))) for s in self.config.descriptions]
        rng.shuffle(slots)
        return replace(self, config=replace(self.config, descriptions=tuple(slots)))

    def build_prompt(self, state: State, turns: Sequence[Turn]) -> Tokens:
        history = self._encode_history(turns, 2 * len(turns), 0)
        return self.tokenizer.add_special_tokens(self._description_tokens + history)

    def build_target(self, previous_state: State, state: State) -> Tokens:
        pairs = (
            f"{index}: {_format_value(fold_value(state[slot.name]), self._options[index])}"
            for index, slot in enumerate(self.config.descriptions)
            if slot.name in state
        )
        return self.tokenizer.encode("; ".join(pairs))

    def parse_output(self, previous_state: State, output: Tokens) -> dict[str, str]:
        slots = {str(index): (slot.name, self._options[index]) for index, slot in enumerate(self.config.descriptions)}
        state = {}
        for pair in self.tokenizer.decode(output).split(";"):
            index, _, value = (part.strip() for part in pair.partition(":"))
            if index in slots and value:
                slot, options = slots[index]
                if value in options or not _OPTION_INDEX.fullmatch(value):
                    state[slot] = self._restore_spelling(slot, options.get(value) or unquote(value))
        return state

    @cached_property
    def _options(self) -> list[dict[str, str]]:
        """For each slot, map an option index such as `1a` to its value."""
        return [
            {f"{index}{letter}": fold_value(value) for letter, value in zip(ascii_lowercase, slot.values, strict=False)}
            for index, slot in enumerate(self.config.descriptions)
        ]

    @cached_property
    def _description_tokens(self) -> Tokens:
        segments = []
        for index, slot in enumerate(self.config.descriptions):
            segments += [f"{index}:", fold_value(slot.description)]
            segments += (text for option, value in self._options[index].items() for text in (f"{option})", value))
        # Segments recur in every order, so encoding each separately hits the tokenizer's cache.
        return tuple(token for segment in segments for token in self.tokenizer.encode(segment))


def complete_descriptions(config: TrackerConfig, slot_values: Iterable[tuple[str, str]]) -> tuple[SlotDescription, ...]:
    """Return one description for each of `config.slots`.

    A slot that `config.descriptions` lacks is described by its name. It is categorical if it has few distinct values in
    the (slot, value) pairs `slot_values`, and none is private, because the model directory stores them.
    """
    values: defaultdict[str, set[str]] = defaultdict(set)
    for slot, value in slot_values:
        values[slot] |= {fold_value(value)} - NULL_SLOT_VALUES

    def infer_description(slot: str) -> SlotDescription:
        has_few_values = len(values[slot]) <= _MAX_INFERRED_VALUE_COUNT
        is_categorical = has_few_values and not any(is_private_value(slot, value) for value in values[slot])
        return SlotDescription(slot, format_slot_label(slot), tuple(sorted(values[slot])) if is_categorical else ())

    provided = {description.name: description for description in config.descriptions}
    return tuple(provided.get(slot) or infer_description(slot) for slot in config.slots)


def _format_value(value: str, options: dict[str, str]) -> str:
    if option := next((option for option, option_value in options.items() if option_value == value), None):
        return option
    # A literal value such as seat `1a` must not be parsed as an option, so its first digit is percent-encoded.
    return f"%{ord(value[0]):x}{value[1:]}" if _OPTION_INDEX.fullmatch(value) else escape_delimiters(value, ";")
