"""Dialogue acts in the Cambridge notation: `ack()|reqalts(food="asian oriental",name!=x)`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_NAME_PATTERN = r'[^()|,=!"]*'
_SLOT_PATTERN = rf'({_NAME_PATTERN})(?:(!?=)(\s*"[^"]*"\s*|[^(),"]*))?'
_ACT = re.compile(r'([^()|,=!"]+)(?:\(((?:"[^"]*"|[^()"])*+)\)\s*)?(?:\|(?=.)|\Z)', re.DOTALL)
_NEXT_SLOT = re.compile(rf"{_SLOT_PATTERN}(?:,|\Z)")


@dataclass(frozen=True, slots=True)
class Slot:
    """A slot is `food=thai`, `food!=thai`, `=dontcare` (no name) or `phone` (no relation and no value)."""

    name: str
    relation: str = ""
    value: str = ""

    def __str__(self) -> str:
        needs_quotes = re.search(r"[\s()|,=]", self.value)
        return self.name + self.relation + (f'"{self.value}"' if needs_quotes else self.value)


@dataclass(frozen=True, slots=True)
class Act:
    name: str
    slots: tuple[Slot, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}({','.join(map(str, self.slots))})"


def format_acts(acts: Iterable[Act]) -> str:
    return "|".join(map(str, acts))


def parse_acts(text: str) -> tuple[Act, ...]:
    """Parse `text`, in which empty parentheses are optional. Raise `ValueError` on a syntax error."""
    return tuple(
        Act(match[1].strip(), tuple(_parse_slots(match[2] or "", text)))
        for match in _iterate_matches(_ACT, text.strip(), text)
        if match[1].strip()
    )


def _parse_slots(arguments: str, source_text: str) -> Iterable[Slot]:
    for match in _iterate_matches(_NEXT_SLOT, arguments, source_text):
        name, relation, value = match.groups("")
        if name.strip() or relation:
            yield Slot(name.strip(), relation, value.strip().strip('"').strip())


def _iterate_matches(pattern: re.Pattern[str], text: str, source_text: str) -> Iterable[re.Match[str]]:
    position = 0
    while position < len(text):
        match = pattern.match(text, position)
        if not match:
            raise ValueError(f"{source_text[:80]!r} is not of the form act(slot=value,slot)|act()")
        yield match
        position = match.end()
