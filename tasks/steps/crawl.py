"""Defines tasks that crawl names and write dictionary versions. None is cached, because sources can change."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from ...crawlers.job import CrawlResult
from ...crawlers.runner import fetch_source_names
from ...crawlers.source_list import DEFAULT_SOURCES as DEFAULT_SOURCES
from ...crawlers.source_list import load_sources as load_sources
from ...crawlers.versions import (
    EntriesBySource,
    SourceDiff,
    build_next_version,
    check_shrinkage,
    group_entries_by_source,
)
from ...data_contracts.atomic_files import atomic_write
from ...data_contracts.config.sources import CrawlSettings, NameSource
from ...data_contracts.errors import RehearError
from ...data_contracts.name_dictionary import DICTIONARY_TABLE, read_dictionary, write_dictionary
from ...data_contracts.paths import get_home_directory
from ..report.crawl import format_crawl_report
from ..store.artifact_files import read_json, write_json
from ..store.hashing import hash_value

logger = logging.getLogger(__name__)

_CHANGES_FILE = "changes.json"
_PENDING_EVALUATION_FILE = ".evaluation-pending"


class DictionaryVersions:
    """Manages one directory per crawl of a source list, numbered from 1. `store gc` does not delete them."""

    def __init__(self, sources_path: Path) -> None:
        digest = hash_value(str(sources_path.resolve()))[:8]
        name = "default" if sources_path == DEFAULT_SOURCES else f"{sources_path.stem}-{digest}"
        self.directory = get_home_directory() / "dictionaries" / name
        self.directory.mkdir(parents=True, exist_ok=True)
        self.current_path = self.directory / "names.parquet"

    def list_versions(self) -> list[int]:
        return sorted(int(path.name) for path in self.directory.iterdir() if path.name.isdecimal())

    def get_version_directory(self, version: int) -> Path:
        return self.directory / f"{version:04}"

    def get_dictionary_path(self, version: int) -> Path:
        return self.get_version_directory(version) / DICTIONARY_TABLE.file_name

    def find_baseline_version(self, version: int) -> int | None:
        """Return the version to compare `version` with: the latest earlier one in which every source succeeded.

        If there is none, failed sources are ignored. A version whose own evaluation did not finish is never a baseline.
        """
        directories = {other: self.get_version_directory(other) for other in self.list_versions() if other < version}
        candidates = [v for v in reversed(directories) if not (directories[v] / _PENDING_EVALUATION_FILE).exists()]
        successful = (v for v in candidates if not any(d["error"] for d in read_json(directories[v] / _CHANGES_FILE)))
        return next(successful, candidates[0] if candidates else None)

    def mark_evaluated(self, version: int) -> None:
        (self.get_version_directory(version) / _PENDING_EVALUATION_FILE).unlink()

    @staticmethod
    def read_names(*files: Path) -> set[tuple[str, str]]:
        return {(entry.kind, entry.name) for file in files if file.exists() for entry in read_dictionary(file)}

    def read_previous_entries(self, output_path: Path | None) -> EntriesBySource:
        """Read the entries of `output_path` if it exists, or else those of the latest version."""
        files = [output_path, *map(self.get_dictionary_path, self.list_versions()[-1:])]
        return next((group_entries_by_source(read_dictionary(file)) for file in files if file and file.exists()), {})


def find_first_version(path: Path) -> Path:
    """Return the first non-empty version if `path` is a source list's `names.parquet`, or else itself."""
    version_paths = sorted(path.parent.glob(f"[0-9][0-9][0-9][0-9]/{DICTIONARY_TABLE.file_name}"))
    return next((file for file in version_paths if path.name == "names.parquet" and read_dictionary(file)), path)


@task(task_run_name="{source.kind}: {source.name}", cache_policy=NO_CACHE, persist_result=False)
def crawl_source(source: NameSource, settings: CrawlSettings, previous_count: int | None) -> CrawlResult:
    """Crawl `source`. Raises if the crawl fails, or returns no names or under half of `previous_count`."""
    logger.info("reading  %s: %s", source.kind, source.name)
    result = fetch_source_names(source, settings, get_home_directory() / "crawl")
    if previous_count:
        check_shrinkage(result.names, previous_count)
    return result


def write_version(
    versions: DictionaryVersions,
    previous_entries: EntriesBySource,
    crawl_results: Sequence[tuple[NameSource, CrawlResult]],
    output_path: Path | None,
    *,
    is_evaluation_pending: bool,
) -> tuple[int, list[SourceDiff]]:
    """Write the next version, copy it to `output_path` and `names.parquet`, and return its number and diffs."""
    entries, diffs = build_next_version(previous_entries, crawl_results, datetime.now(UTC).date())
    version = max(versions.list_versions(), default=0) + 1
    report, version_directory = format_crawl_report(version, diffs), versions.get_version_directory(version)
    with atomic_write(version_directory) as staging_directory:
        staging_directory.mkdir()
        write_dictionary(entries, staging_directory / DICTIONARY_TABLE.file_name)
        write_json(list(map(asdict, diffs)), staging_directory / _CHANGES_FILE)
        (staging_directory / "changes.md").write_text(report, encoding="utf-8")
        if is_evaluation_pending:
            (staging_directory / _PENDING_EVALUATION_FILE).touch()
    for destination in filter(None, (versions.current_path, output_path)):
        with atomic_write(destination) as temporary_path:
            shutil.copy(version_directory / DICTIONARY_TABLE.file_name, temporary_path)
    create_markdown_artifact(report, key="crawl-changes", description="The names that each source added and removed.")
    return version, diffs


def build_failure_result(error: BaseException) -> CrawlResult:
    return CrawlResult(error=str(error) if isinstance(error, RehearError | OSError) else repr(error))
