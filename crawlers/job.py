"""Defines the input and output messages of the crawler subprocess."""

from pathlib import Path

from pydantic import BaseModel

from ..data_contracts.config.sources import CrawlSettings, NameSource


class CrawlJob(BaseModel):
    source: NameSource
    settings: CrawlSettings
    state_directory: Path
    """Stores cached responses and per-host rate-limit state across processes."""


class CrawlResult(BaseModel):
    names: list[str] = []
    notes: list[str] = []
    error: str = ""
