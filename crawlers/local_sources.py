"""Reads names from a local file: a name list, annotated dialogues, or a saved page, SPARQL response or dump."""

from collections import Counter
from pathlib import Path

from w3lib.encoding import html_to_unicode

from ..data_contracts.config.sources import NameSource
from ..data_contracts.errors import RehearError
from ..data_contracts.name_dictionary import read_dictionary
from ..data_contracts.name_entries import split_aliases
from ..data_contracts.readers.corpus import read_corpus
from ..data_contracts.readers.name_lists import read_name_entries, read_name_list
from ..data_contracts.slot_values import collect_slot_values
from .dumps import parse_geonames_dump, parse_wikidata_response
from .html_page import HtmlPage


def read_typed_names(source: NameSource, path: Path) -> list[tuple[str, str]]:
    """Return sorted, unique (entity type, name) pairs. For a dictionary, a non-empty `source.kind` is a filter."""
    if source.type != "dictionary":
        return sorted({(source.kind, name) for name in read_local_names(source, path)})
    names = {(entry.kind.lower(), entry.name) for entry in read_dictionary(path)}
    return sorted(name for name in names if source.kind in ("", name[0]))


def read_aliases(source: NameSource, path: Path) -> dict[str, list[str]]:
    """Return the aliases by name. Only a list can have any."""
    return split_aliases(read_name_entries(path, source.column, source.encoding))[1] if source.type == "list" else {}


def count_names_by_source(source: NameSource, path: Path) -> list[tuple[str, str, str, int]]:
    """Return (entity type, source, licence, name count) rows: one for a list, one per source for a dictionary."""
    if source.type != "dictionary":
        return [(source.kind, source.name or path.name, source.licence, len(read_typed_names(source, path)))]
    counts = Counter((entry.kind, entry.source, entry.licence or "") for entry in read_dictionary(path))
    return [(*key, count) for key, count in counts.items() if source.kind in ("", key[0].lower())]


def read_local_names(source: NameSource, path: Path) -> list[str]:
    if not path.exists():
        raise RehearError(f"{path}: no such file")
    if source.type == "list":
        return read_name_list(path, source.column, source.encoding)
    if source.type == "labels":
        # Slot values from the dev or test split would leak references into the dictionary and inflate the metrics.
        dialogues = read_corpus([path], encoding=source.encoding)
        return collect_slot_values((d for d in dialogues if d.split in (None, "train")), source.slots)
    if source.type == "page":
        page = HtmlPage(html_to_unicode(None, path.read_bytes())[1], source)
        if not (names := page.extract_names()):
            raise RehearError(f"{path}: {page.explain_empty_result()}")
        return names
    return (parse_wikidata_response if source.type == "wikidata" else parse_geonames_dump)(path.read_bytes(), source)
