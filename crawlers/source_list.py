"""Loads and validates a source list."""

from pathlib import Path

from pydantic import ValidationError

from ..data_contracts.config.sources import SourceList
from ..data_contracts.errors import RehearError
from ..data_contracts.readers.text_files import read_toml
from ..data_contracts.validation import format_validation_error
from .html_page import validate_selectors

DEFAULT_SOURCES = Path(__file__).with_name("sources.toml")


def load_sources(path: Path, contact: str | None = None) -> SourceList:
    """Load the source list at `path`, assign unique source names and resolve paths relative to its directory."""
    settings = read_toml(path)
    if contact and isinstance(crawl_settings := settings.setdefault("crawl", {}), dict):
        crawl_settings["contact"] = contact
    try:
        source_list = SourceList.model_validate(settings)
    except ValidationError as error:
        raise RehearError(f"{path}: {format_validation_error(error)}") from error
    sources = []
    for index, source in enumerate(source_list.assign_unique_names()):
        try:
            validate_selectors(source)
        except RehearError as error:
            raise RehearError(f"{path}: source.{index}: {error}") from error
        resolved_path = source.path and str(path.parent / Path(source.path).expanduser())
        sources.append(source.model_copy(update={"path": resolved_path}))
    return source_list.model_copy(update={"source": sources})
