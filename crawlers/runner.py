"""Fetches the names of one source, from a local file or through a crawler subprocess."""

import subprocess
import sys
from pathlib import Path

from ..data_contracts.config.sources import CrawlSettings, NameSource
from ..data_contracts.errors import RehearError
from .job import CrawlJob, CrawlResult
from .local_sources import read_local_names


def fetch_source_names(source: NameSource, settings: CrawlSettings, state_directory: Path) -> CrawlResult:
    """Return all names of `source`, or raise `RehearError` if it fails or is empty.

    A partial result is never returned, because its missing names would be recorded as removals.
    """
    if source.path:
        result = CrawlResult(names=read_local_names(source, Path(source.path)))
    else:
        result = _run_crawl_process(CrawlJob(source=source, settings=settings, state_directory=state_directory))
    if result.error or not result.names:
        notes = (note.removeprefix(f"{source.url}: ") for note in result.notes[:2])
        raise RehearError(result.error or "; ".join(notes) or "the source contains 0 names")
    return result


def _run_crawl_process(job: CrawlJob) -> CrawlResult:
    command, timeout_seconds = [sys.executable, "-P", "-m", __package__], job.settings.max_seconds
    try:
        process = subprocess.run(
            command, input=job.model_dump_json().encode(), capture_output=True, timeout=timeout_seconds
        )
    except subprocess.TimeoutExpired as error:
        raise RehearError(f"timed out after crawl.max_seconds={timeout_seconds:g}") from error
    if process.returncode:
        last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RehearError(f"the crawler subprocess exited with status {process.returncode}: {last_line}")
    return CrawlResult.model_validate_json(process.stdout)
