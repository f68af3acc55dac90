"""Parsing, validation and ordering of the turn ids of one dialogue."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from ..dialogues import TurnId
from ..errors import RehearError

_NUMBER = re.compile(r"[+-]?\d{1,18}(?:\.\d{0,18})?(?:[eE]\+0\d)?")
_NUMBERED_LABEL = re.compile(r"(\D*?)(-?\d{1,18}(?:\.\d{1,18})?)")


def is_blank(cell: Any) -> bool:
    return cell is None or cell != cell or (isinstance(cell, str) and not cell.strip())


def parse_turn_id(cell: Any) -> TurnId | None:
    if is_blank(cell):
        return None
    text = str(cell).strip()
    number = Decimal(text) if _NUMBER.fullmatch(text) else None
    return int(number) if number is not None and number == int(number) else text


def sort_turn_indices(
    turn_ids: Sequence[TurnId | None], locations: Sequence[str], *, allow_repeats: bool = False
) -> list[int]:
    """Return the indices of `turn_ids` in dialogue order, and reject an id that is missing or repeated.

    Numbers, and numbers with a common prefix (`t2`, `t10`), are sorted. Other ids, such as UUIDs, stay in file order.
    """
    indices = list(range(len(turn_ids)))
    if all(turn_id is None for turn_id in turn_ids):
        return indices
    hint = "correct it, or pass --column ignore=HEADER to use the file order"
    first_locations: dict[TurnId, str] = {}
    for turn_id, location in zip(turn_ids, locations, strict=True):
        if turn_id is None:
            raise RehearError(f"{location}: 'turn' is empty, but other turns of the dialogue are numbered; {hint}")
        if turn_id in first_locations and not allow_repeats:
            raise RehearError(f"{location}: duplicate turn {turn_id}, repeated from {first_locations[turn_id]}; {hint}")
        first_locations[turn_id] = location
    matches = [_NUMBERED_LABEL.fullmatch(str(turn_id)) for turn_id in turn_ids]
    numbers = [float(match[2]) for match in matches if match]
    prefixes = {match[1] for match in matches if match}
    if len(numbers) == len(indices) and len(prefixes) == 1:
        # After a prefix, a hyphen is a separator (`turn-2`) and not a sign.
        return sorted(indices, key=lambda index: numbers[index] if prefixes == {""} else abs(numbers[index]))
    if any(isinstance(turn_id, int) for turn_id in turn_ids):
        index = next(index for index, match in enumerate(matches) if not match or match[1])
        raise RehearError(f"{locations[index]}: the turn {turn_ids[index]!r} is not a number like the others; {hint}")
    return indices
