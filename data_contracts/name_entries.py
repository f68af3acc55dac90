"""A name with its aliases, as the Python API and name lists provide it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

type NameInput = str | Mapping[str, str | Sequence[str]]
"""A name, or a mapping with the keys `name` and, optionally, `aliases`."""


def split_aliases(names: Iterable[NameInput]) -> tuple[list[str], dict[str, list[str]]]:
    """Return the non-blank names in order, with single spaces, and the aliases of those that have any.

    Raises:
        TypeError: `names` is a single name, or an item is not a `NameInput`.
        UnicodeEncodeError: A name or an alias is not valid Unicode.
    """
    if isinstance(names, str | Mapping):
        raise TypeError(f"names must be a list of names, not a single {type(names).__name__}")
    plain_names: list[str] = []
    aliases_by_name: dict[str, list[str]] = {}
    for item in names:
        if isinstance(item, str):
            plain_names.append(" ".join(item.split()))
            continue
        fields = item if isinstance(item, Mapping) and item.keys() <= {"name", "aliases"} else {}
        name, aliases = fields.get("name"), fields.get("aliases", ())
        if not (
            isinstance(name, str) and isinstance(aliases, list | tuple) and all(isinstance(a, str) for a in aliases)
        ):
            raise TypeError(f'each of names must be a string or {{"name": str, "aliases": [str]}}, not {item!r:.80}')
        plain_names.append(name := " ".join(name.split()))
        if name and aliases:
            aliases_by_name.setdefault(name, []).extend(aliases)
    "".join(chain(plain_names, *aliases_by_name.values())).encode()  # rejects lone surrogates
    return list(filter(None, plain_names)), aliases_by_name


def join_aliases(names: Iterable[str], aliases_by_name: Mapping[str, Sequence[str]]) -> list[NameInput]:
    """Return `names` in the form that `split_aliases` takes."""
    return [
        {"name": name, "aliases": list(dict.fromkeys(aliases))} if (aliases := aliases_by_name.get(name)) else name
        for name in names
    ]
