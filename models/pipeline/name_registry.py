"""Combines a model's built-in name dictionary with the names added to a pipeline or a dialogue at run time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Self

from ...data_contracts.model_directory import ModelNames
from ...data_contracts.name_entries import NameInput, join_aliases, split_aliases
from ..repair.kept_phrases import NO_KEPT_PHRASES, KeptPhrases
from ..repair.name_index import Match, NameIndex
from ..repair.phrases import split_name_words
from ..text.normalization import normalize_text

_ADDED_ENTITY_TYPE = ""


class IndexedNames:
    """Holds a name dictionary, and lazily builds one index for each combination of entity types."""

    def __init__(self, names: ModelNames) -> None:
        self.names = names
        self.entity_types = tuple(sorted({*names.listed, *names.labels}))
        self.get_index = cache(self._build_index)
        self.find_closest = lru_cache(maxsize=1 << 14)(self._find_closest)

    @classmethod
    def from_entries(cls, entries: Iterable[NameInput]) -> Self:
        """Return a dictionary of `entries` without an entity type."""
        names, aliases = split_aliases(entries)
        return cls(
            ModelNames(listed={_ADDED_ENTITY_TYPE: list(dict.fromkeys(names))} if names else {}, aliases=aliases)
        )

    @cached_property
    def training_spellings(self) -> dict[str, str]:
        return {normalize_text(name): name for names in self.names.labels.values() for name in reversed(names)}

    @cached_property
    def listed_names(self) -> frozenset[str]:
        return frozenset(name for names in self.names.listed.values() for name in names)

    def list_entries(self, entity_types: Iterable[str] = (_ADDED_ENTITY_TYPE,)) -> list[NameInput]:
        """Return the names of `entity_types` with their aliases."""
        sources = (self.names.listed, self.names.labels)
        names = (name for source in sources for key in entity_types for name in source.get(key, ()))
        return join_aliases(names, self.names.aliases)

    def remove_names(self, removed_names: Iterable[str]) -> Self:
        """Return a dictionary without `removed_names`, in any case and punctuation, or `self` if it has none."""
        removed_words = set(map(split_name_words, removed_names))

        def filter_names(names_by_type: Mapping[str, list[str]]) -> dict[str, list[str]]:
            return {
                entity_type: remaining
                for entity_type, names in names_by_type.items()
                if (remaining := [name for name in names if split_name_words(name) not in removed_words])
            }

        aliases = {n: forms for n, forms in self.names.aliases.items() if split_name_words(n) not in removed_words}
        names = ModelNames(
            listed=filter_names(self.names.listed), labels=filter_names(self.names.labels), aliases=aliases
        )
        return self if names == self.names else type(self)(names)

    def _find_closest(self, entity_types: tuple[str, ...], hypotheses: tuple[str, ...], context: str) -> Match | None:
        return self.get_index(entity_types).closest(hypotheses, context)

    def _build_index(self, entity_types: tuple[str, ...]) -> NameIndex:
        return NameIndex(self.list_entries(entity_types))


@dataclass(frozen=True)
class NameRegistry:
    """A registry is immutable, so one dialogue's names never leak into another. Added names match any entity type.

    Attributes:
        added: One dictionary per owner: a dialogue's own, then the pipeline's.
        kept_phrases: The phrases that name repair must not change.
    """

    builtin: IndexedNames | None
    added: tuple[IndexedNames, ...] = ()
    entity_types: tuple[str, ...] | None = None
    kept_phrases: KeptPhrases = NO_KEPT_PHRASES

    def merge_names(self, names: Iterable[NameInput]) -> Self:
        """Return a registry whose added names are one list, because the scorer's prior depends on a list's size."""
        new_entries = join_aliases(*split_aliases(names))
        if not new_entries:
            return self
        entries = [*new_entries, *(entry for added in self.added for entry in added.list_entries())]
        return replace(self, added=(IndexedNames.from_entries(entries),))

    def remove_names(self, names: Iterable[NameInput]) -> Self:
        removed_names, _ = split_aliases(names)
        added = tuple(dictionary.remove_names(removed_names) for dictionary in self.added)
        return replace(self, builtin=self.builtin and self.builtin.remove_names(removed_names), added=added)

    def select_entity_types(self, entity_types: Sequence[str]) -> Self:
        return replace(self, entity_types=tuple(sorted(entity_types)))

    def list_indexes(self) -> list[NameIndex]:
        return [names.get_index(entity_types) for names, entity_types in self._list_searches()]

    def closest(self, hypotheses: Sequence[str], context: str = "") -> Match | None:
        matches = (names.find_closest(types, tuple(hypotheses), context) for names, types in self._list_searches())
        return max(filter(None, matches), key=lambda match: match.score, default=None)

    def is_listed(self, name: str) -> bool:
        return any(name in names.listed_names for names in (*self.added, self.builtin) if names)

    def __bool__(self) -> bool:
        return bool(self._list_searches())

    def _list_searches(self) -> list[tuple[IndexedNames, tuple[str, ...]]]:
        searches = [(names, names.entity_types) for names in self.added if names.entity_types]
        if self.builtin and self.builtin.entity_types:
            searches.append((self.builtin, self.entity_types or self.builtin.entity_types))
        return searches
