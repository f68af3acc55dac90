"""The words that a model knows: those of its training transcripts and of its names."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

from ..text.familiarity import compute_familiarity, compute_information
from ..text.noise import list_content_words
from ..text.normalization import normalize_text
from .name_registry import IndexedNames, NameRegistry

_names_and_words: WeakKeyDictionary[IndexedNames, tuple[frozenset[str], frozenset[str]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class DomainVocabulary:
    training_words: frozenset[str]
    names: NameRegistry

    def __contains__(self, word: object) -> bool:
        return word in self.training_words or any(word in words for _, words in self._list_dictionaries())

    def has_name(self, text: str) -> bool:
        return any(normalize_text(text) in names for names, _ in self._list_dictionaries())

    def compute_familiarity(self, text: str) -> float:
        """Return 1 for a model without `training_words`, because nothing shows what is unfamiliar to it."""
        return compute_familiarity(list_content_words(text), self) if self.training_words else 1.0

    def compute_known_information(self, text: str) -> float:
        """Return the evidence that `text` is in the domain. Unlike familiarity, it is 0 for an empty text."""
        words = list_content_words(text)
        return sum(compute_information(word) for word in words if word in self or not self.training_words)

    def _list_dictionaries(self) -> list[tuple[frozenset[str], frozenset[str]]]:
        return [_get_names_and_words(names) for names in (self.names.builtin, *self.names.added) if names]


def _get_names_and_words(dictionary: IndexedNames) -> tuple[frozenset[str], frozenset[str]]:
    if dictionary not in _names_and_words:
        name_lists = (*dictionary.names.listed.values(), *dictionary.names.labels.values())
        names = frozenset(normalize_text(name) for name_list in name_lists for name in name_list)
        _names_and_words[dictionary] = names, frozenset(word for name in names for word in name.split())
    return _names_and_words[dictionary]
