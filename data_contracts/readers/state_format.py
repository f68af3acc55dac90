"""The string format of a dialogue state in tables and DSTC11 text files."""

import json
import re

from ..errors import RehearError
from .literal_cells import is_literal_cell

_SLOT_SEPARATOR = re.compile(r"[;\n]\s*+(?=[^;=\n]++=)")
_COMMA_SEPARATOR = re.compile(r",\s*+(?=[^,=]++=)")
_NESTED_ASSIGNMENT = re.compile(r"[\s,|&][\w-]++\s*+=")


def parse_state(text: str, location: str) -> dict[str, str]:
    """Parse `slot=value; slot=value`, or the same with commas. A separator without `slot=` belongs to the value."""
    items = _SLOT_SEPARATOR.split(text.strip("; \t\n"))
    pairs = [item.partition("=") for item in (items if len(items) > 1 else _COMMA_SEPARATOR.split(items[0])) if item]
    for slot, _, value in pairs:
        if _NESTED_ASSIGNMENT.search(value) and "://" not in value:
            raise RehearError(
                f"{location}: in the state {text.strip()[:80]!r}, the value of {slot.strip()!r} contains another "
                "assignment; separate slots with ';', or write the state as a JSON object"
            )
    if any(not separator or not slot.strip() for slot, separator, _ in pairs):
        raise RehearError(f"{location}: the state {text.strip()[:80]!r} is not of the form slot=value; slot=value")
    # Normalize whitespace: spreadsheets may contain no-break spaces, which look like ASCII spaces.
    unique_pairs = dict.fromkeys((slot.strip(), " ".join(value.split())) for slot, _, value in pairs)
    state = dict(unique_pairs.keys())
    if len(state) < len(unique_pairs):
        raise RehearError(f"{location}: the state {text.strip()[:80]!r} assigns two values to one slot")
    return state


def format_state(state: dict[str, str]) -> str:
    """Format `state` as `slot=value; slot=value`, or as JSON if that string would not round-trip."""
    text = "; ".join(f"{slot}={value}" for slot, value in state.items())
    try:
        is_lossless = parse_state(text, "") == state and not is_literal_cell(text)
    except RehearError:
        is_lossless = False
    return text if is_lossless else json.dumps(state, ensure_ascii=False)
