"""Builds each slot's name list from the name dictionary and the annotated slot values."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ...data_contracts.dialogues import Dialogue
from ...data_contracts.slot_values import collect_slot_values, group_values_by_slot
from ..text.normalization import normalize_text
from ..text.private_data import is_common_word, is_private_slot
from ..text.time_parsing import parse_time

SlotEntityTypes = Mapping[str, Sequence[str]]
"""The entity types of each name slot. The slot's annotated values are added to its first type."""


def list_name_variants(name: str) -> list[str]:
    """Return `name` without unspoken qualifiers, as in `Stevens Creek (California)` and `Aliso Viejo, California`.

    A name with a comma yields both forms, the shorter one last.
    """
    name = re.sub(r"\bMc (?=[A-Z])", "Mc", name)  # postal lists spell McBride as `Mc Bride`
    base_name = re.sub(r"\s*\([^()]*\)$", "", name) or name
    return list(dict.fromkeys(filter(None, [base_name, base_name.partition(", ")[0]])))


def build_slot_dictionaries(
    dictionary: Iterable[tuple[str, str]], dialogues: Sequence[Dialogue], slots: SlotEntityTypes
) -> dict[str, tuple[str, ...]]:
    """Merge the (entity type, name) pairs of `dictionary` with the slot values of `dialogues`, per slot.

    The slot values come first, so that their spelling takes precedence.
    """
    names_by_type: defaultdict[str, list[str]] = defaultdict(list)
    values_by_slot = group_values_by_slot(dialogues)
    for slot, (entity_type, *_) in slots.items():
        names_by_type[entity_type] += values_by_slot.get(slot, [])
    for entity_type, name in dictionary:
        names_by_type[entity_type] += list_name_variants(name)
    return {
        slot: tuple(dict.fromkeys(name for entity_type in entity_types for name in names_by_type[entity_type]))
        for slot, entity_types in slots.items()
    }


def build_case_matched_dictionaries(
    dictionary: Iterable[tuple[str, str]], dialogues: Sequence[Dialogue], slots: SlotEntityTypes
) -> dict[str, tuple[str, ...]]:
    """Build the slot dictionaries in lowercase if all slot values are, because states are compared by exact match."""
    if all(value == value.lower() for value in collect_slot_values(dialogues, slots)):
        dictionary = [(type_, variant.lower()) for type_, name in dictionary for variant in list_name_variants(name)]
    return build_slot_dictionaries(dictionary, dialogues, slots)


def list_replacement_names(dictionary: Sequence[tuple[str, str]], slots: SlotEntityTypes) -> dict[str, list[str]]:
    """Return each slot's candidates for slot replacement: the shortest variant of each `dictionary` name."""
    return {
        slot: [variant for type_, name in dictionary if type_ in types for variant in list_name_variants(name)[-1:]]
        for slot, types in slots.items()
    }


def find_time_slots(dialogues: Sequence[Dialogue]) -> list[str]:
    """Return the slots for which more than half of the values parse as times."""
    by_slot = group_values_by_slot(dialogues)
    return [s for s, values in by_slot.items() if 2 * sum(parse_time(v) is not None for v in values) > len(values)]


def collect_domain_stop_words(dialogues: Iterable[Dialogue], slots: SlotEntityTypes) -> frozenset[str]:
    """Return the common words that occur in user turns, outside of names and of private slots' values."""
    counts: Counter[str] = Counter()
    for dialogue in dialogues:
        values = group_values_by_slot([dialogue])
        names = (name for slot in values if slot in slots or is_private_slot(slot) for name in values[slot])
        name_words = {word for name in names for word in normalize_text(name).split()}
        counts.update({w for turn in dialogue.turns for w in normalize_text(turn.user or "").split()} - name_words)
    return frozenset(word for word, count in counts.items() if is_common_word(word, count))
