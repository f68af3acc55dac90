"""Defines the `crawl` flow, which builds a new dictionary version from a source list."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from prefect import flow

from ..data_contracts.errors import RehearError
from ..data_contracts.output_paths import prepare_output_path
from ..data_contracts.paths import get_home_directory
from ..tasks.steps.crawl import (
    DEFAULT_SOURCES,
    DictionaryVersions,
    build_failure_result,
    crawl_source,
    load_sources,
    write_version,
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class CrawlOutcome:
    versions: DictionaryVersions
    version: int
    dictionary_path: Path
    error: str
    """The summary of the failed sources, or an empty string."""

    def raise_for_failures(self) -> None:
        if self.error:
            raise RehearError(self.error)


@flow(name="crawl", persist_result=False)
def crawl(
    sources: Path | None = None,
    output_path: Path | None = None,
    contact: str | None = None,
    accept_shrinking: bool = False,
) -> Path:
    """Crawl `sources` and return the dictionary path. If a source fails, write the dictionary and then raise."""
    outcome = crawl_sources(sources, output_path, contact, accept_shrinking=accept_shrinking)
    outcome.raise_for_failures()
    return outcome.dictionary_path


def crawl_sources(
    sources: Path | None,
    output_path: Path | None,
    contact: str | None,
    *,
    accept_shrinking: bool,
    is_evaluation_pending: bool = False,
) -> CrawlOutcome:
    """Crawl `sources` and write the next version. `contact` defaults to REHEAR_CONTACT."""
    source_list = load_sources(sources or DEFAULT_SOURCES, contact or os.environ.get("REHEAR_CONTACT"))
    versions = DictionaryVersions(sources or DEFAULT_SOURCES)
    if output_path:
        prepare_output_path(output_path, [sources, *(source.path for source in source_list.source)])
    # Crawls and their sources run sequentially, so that no site receives concurrent requests.
    with FileLock(get_home_directory() / "dictionaries" / ".lock"):
        previous, results = versions.read_previous_entries(output_path), []
        for source in source_list.source:
            old_count = None if accept_shrinking else len(previous.get((source.kind, source.name), ()))
            result = crawl_source(source, source_list.crawl, old_count, return_state=True).result(
                raise_on_failure=False
            )
            results.append((source, build_failure_result(result) if isinstance(result, BaseException) else result))
        version, diffs = write_version(
            versions, previous, results, output_path, is_evaluation_pending=is_evaluation_pending
        )

    for diff in diffs:
        counts = f"{diff.size:,} names (+{len(diff.added):,} -{len(diff.removed):,})"
        status = f"; FAILED: {diff.error}" if diff.error else f"; {len(diff.notes)} notes" if diff.notes else ""
        logger.info("%s: %s: %s%s", diff.kind, diff.source, counts, status)
    logger.info("report: %s", versions.get_version_directory(version) / "changes.md")
    dictionary_path, error = output_path or versions.current_path, ""
    if failures := [diff for diff in diffs if diff.error]:
        error = (
            f"{len(failures)} of {len(source_list.source)} sources failed and retain their previous names "
            f"in {dictionary_path}. {failures[0].source}: {failures[0].error}"
        )
    return CrawlOutcome(versions, version, dictionary_path, error)
