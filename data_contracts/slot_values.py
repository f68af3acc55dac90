"""Collection of slot values from annotated states and dialogue acts."""

from collections.abc import Iterable

from .acts import parse_acts
from .dialogues import Dialogue, Turn

NULL_SLOT_VALUES = frozenset({"", "dontcare", "none"})


def list_turn_slot_values(turn: Turn) -> list[tuple[str, str]]:
    """Return the (slot, value) pairs of `turn.state`, followed by those of `turn.acts`."""
    act_pairs = [(slot.name, slot.value) for act in parse_acts(turn.acts or "") for slot in act.slots]
    return [*(turn.state or {}).items(), *(pair for pair in act_pairs if all(pair))]


def group_values_by_slot(dialogues: Iterable[Dialogue]) -> dict[str, list[str]]:
    """Return each slot's distinct values in order of occurrence. MultiWOZ's `a|b` counts as two values."""
    values_by_slot: dict[str, dict[str, None]] = {}
    pairs = (pair for dialogue in dialogues for turn in dialogue.turns for pair in list_turn_slot_values(turn))
    for slot, value in dict.fromkeys(pairs):
        alternatives = (alternative for alternative in value.split("|") if alternative not in NULL_SLOT_VALUES)
        values_by_slot.setdefault(slot, {}).update(dict.fromkeys(alternatives))
    return {slot: list(values) for slot, values in values_by_slot.items()}


def collect_slot_values(dialogues: Iterable[Dialogue], slots: Iterable[str]) -> list[str]:
    """Return the distinct values that `slots` take in `dialogues`."""
    values_by_slot = group_values_by_slot(dialogues)
    return list(dict.fromkeys(value for slot in slots for value in values_by_slot.get(slot, ())))
