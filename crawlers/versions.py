"""Builds the next dictionary version from the previous version and the crawl results."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date

from ..data_contracts.config.sources import NameSource
from ..data_contracts.errors import RehearError
from ..data_contracts.name_dictionary import DictionaryEntry
from .job import CrawlResult

_DEFAULT_LICENCES = {"wikidata": "CC0 1.0", "geonames": "CC BY 4.0"}
_WIKIMEDIA_DOMAINS = (".wikipedia.org/", ".wikivoyage.org/")

EntriesBySource = dict[tuple[str, str], dict[str, DictionaryEntry]]
"""Maps (entity type, source name) to that source's entries, keyed by name."""


@dataclass(frozen=True)
class SourceDiff:
    kind: str
    source: str
    size: int
    added: list[str]
    removed: list[str]
    error: str = ""
    notes: Sequence[str] = ()


def group_entries_by_source(entries: Iterable[DictionaryEntry]) -> EntriesBySource:
    grouped: EntriesBySource = defaultdict(dict)
    for entry in entries:
        grouped[entry.kind, entry.source][entry.name] = entry
    return dict(grouped)


def check_shrinkage(names: Sequence[str], previous_count: int) -> None:
    """Raise if `names` has at most half of `previous_count` entries, which usually indicates a page layout change."""
    if 2 * (count := len(set(names))) <= previous_count:
        raise RehearError(f"name count fell from {previous_count:,} to {count:,}; set --accept-shrinking to accept it")


def build_next_version(
    previous: EntriesBySource, results: Sequence[tuple[NameSource, CrawlResult]], today: date
) -> tuple[list[DictionaryEntry], list[SourceDiff]]:
    """Return the new entries and per-source diffs. A failed source retains its entries; an unlisted one loses them.

    An edited URL or path is a new source. Until it succeeds, the unlisted sources of its entity type are retained.
    """
    entries: list[DictionaryEntry] = []
    diffs = []
    unlisted = dict(previous)
    for source, result in results:
        new = old = unlisted.pop((source.kind, source.name), {})
        if not result.error:
            metadata = source.kind, source.name, _resolve_licence(source)
            first_seen = {name: entry.first_seen for name, entry in old.items()}
            new = {
                name: DictionaryEntry(name, *metadata, first_seen.get(name) or today, today)
                for name in sorted(result.names)
            }
        entries += new.values()
        added, removed = sorted(new.keys() - old.keys()), sorted(old.keys() - new.keys())
        diffs.append(SourceDiff(source.kind, source.name, len(new), added, removed, result.error, result.notes))
    incomplete_kinds = {diff.kind for diff in diffs if diff.error and not diff.size}
    for (kind, name), old in unlisted.items():
        if kind in incomplete_kinds:
            entries += old.values()
            diffs.append(SourceDiff(kind, name, len(old), [], [], notes=["retained until the new sources succeed"]))
        else:
            diffs.append(SourceDiff(kind, name, 0, [], sorted(old), notes=["no longer listed"]))
    return entries, diffs


def _resolve_licence(source: NameSource) -> str:
    is_wikimedia = any(domain in (source.url or "") for domain in _WIKIMEDIA_DOMAINS)
    return source.licence or _DEFAULT_LICENCES.get(source.type) or ("CC BY-SA 4.0" if is_wikimedia else "unknown")
