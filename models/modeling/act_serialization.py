"""Linearizes dialogue acts: `inform(food=thai,task=find)|bye()` becomes `inform: food= thai, task= find| bye`.

The leading space gives a slot value the same tokens as in the transcript, so the model can copy it.
"""

import re
from urllib.parse import quote, unquote

from ...data_contracts.acts import Act, Slot, format_acts, parse_acts


def linearize_acts(acts: str) -> str:
    return "| ".join(_linearize_act(act) for act in parse_acts(acts))


def delinearize_acts(text: str) -> str:
    """Parse any `text` into valid act notation. Duplicate acts and slots, which models can generate, are removed."""
    acts = []
    for act_text in text.split("|"):
        raw_act_name, _, slots_text = act_text.partition(":")
        slots = []
        for slot_text in slots_text.split(","):
            raw_slot_name, relation, value = (*re.split("(!?=)", slot_text, maxsplit=1), "", "")[:3]
            if relation or _sanitize_act_name(raw_slot_name):
                slots.append(Slot(_sanitize_act_name(raw_slot_name), relation, unquote(value).replace('"', "").strip()))
        if _sanitize_act_name(raw_act_name):
            acts.append(Act(_sanitize_act_name(raw_act_name), tuple(dict.fromkeys(slots))))
    return format_acts(dict.fromkeys(acts))


def _linearize_act(act: Act) -> str:
    slots_text = ", ".join(
        f"{_escape_act_field(slot.name, ':')}{slot.relation} {_escape_act_field(slot.value)}".strip()
        for slot in act.slots
    )
    return _escape_act_field(act.name, ":") + (f": {slots_text}" if slots_text else "")


def escape_delimiters(text: str, delimiters: str) -> str:
    """Percent-encode `%` and each character of `delimiters` in `text`."""
    return re.sub(f"[%{delimiters}]", lambda match: quote(match[0]), text)


def _escape_act_field(text: str, extra_delimiters: str = "") -> str:
    return escape_delimiters(text, f"|,{extra_delimiters}")


def _sanitize_act_name(text: str) -> str:
    return re.sub(r'[()|,=!"]', "", unquote(text)).strip()
