"""The source list, which defines the sources of a name dictionary. See docs/dictionaries.md."""

from collections import Counter
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AliasChoices, BeforeValidator, Field, StringConstraints, model_validator

from .base import BaseConfig


def _coerce_to_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


StringList = Annotated[list[str], BeforeValidator(_coerce_to_list)]
EntityType = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=100)]
EntityTypeList = Annotated[list[EntityType], BeforeValidator(_coerce_to_list)]

# These keys apply only to the listed source types. Other types reject them instead of silently ignoring them.
_SOURCE_TYPES_BY_KEY = {
    **dict.fromkeys(("css", "section", "table", "follow", "next", "depth", "read_index"), ("page",)),
    "column": ("page", "list", "wikidata"),
    "query": ("wikidata",),
    "features": ("geonames",),
    "slots": ("labels",),
    "encoding": ("list", "labels"),
    "obey_robots": ("wikidata", "geonames"),
}
GEONAMES_FEATURES = {"place": ["P"], "hotel": ["S.HTL"], "station": ["S.RSTN"]}


class NameSource(BaseConfig):
    kind: EntityType = ""
    """The entity type of the source's names."""
    url: str | None = None
    path: str | None = None
    """A local file, instead of `url`."""
    type: Literal["page", "wikidata", "geonames", "list", "labels", "dictionary"]
    name: str = ""
    """The value of the dictionary's `source` column. Defaults to `url` or `path`."""
    licence: str = Field("", validation_alias=AliasChoices("licence", "license"))
    column: StringList = []
    """A table header (or several, tried in order), a SPARQL variable or a JSON key."""
    table: int | None = Field(None, ge=1)
    """The 1-based index of the only table to read, among those that have `column`."""
    css: str | None = None
    section: str | None = None
    """Restricts extraction to the section with this heading."""
    follow: str | None = None
    """A CSS selector for an index page's links to list pages."""
    depth: int = Field(1, ge=1, le=10)
    read_index: bool = False
    """With `follow`, also extract names from the index page."""
    next: str | bool = False
    """A CSS selector for the pagination link, or true to detect it."""
    query: str | None = None
    features: StringList = []
    """GeoNames feature classes or codes, such as P or S.HTL."""
    slots: StringList = []
    encoding: str | None = None
    """The encoding of a local text file, such as cp1252. Defaults to UTF-8."""
    obey_robots: bool = True

    @model_validator(mode="before")
    @classmethod
    def _infer_type(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        is_page = "url" in fields or str(fields.get("path")).lower().endswith((".html", ".htm"))
        return {"type": "labels" if fields.get("slots") else "page" if is_page else "list"} | fields

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        if bool(self.url) == bool(self.path):
            raise ValueError("set exactly one of url and path")
        if self.url:
            parsed_url = urlsplit(self.url)
            if parsed_url.scheme not in ("http", "https") or not parsed_url.hostname or parsed_url.port == 0:
                raise ValueError("url must start with http:// or https://; use path for a local file")
            if parsed_url.username:
                raise ValueError("url must not contain a user name or password, because the dictionary stores it")
            if self.type in ("list", "labels", "dictionary"):
                raise ValueError(f"type '{self.type}' requires a path, not a url")
        for key, source_types in _SOURCE_TYPES_BY_KEY.items():
            if self.type not in source_types and getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"{key} is for sources of type {' or '.join(source_types)}, not {self.type}")
        violations = {
            "kind is missing": not self.kind and self.type != "dictionary",
            "column and css are mutually exclusive": self.column and self.css,
            "table requires column": self.table and not self.column,
            "follow and next require a url": self.path and (self.follow or self.next),
            "type 'labels' requires slots": self.type == "labels" and not self.slots,
            "type 'geonames' requires features, such as S.HTL": self.type == "geonames" and not self.effective_features,
        }
        if message := next((message for message, is_violated in violations.items() if is_violated), None):
            raise ValueError(message)
        return self

    @property
    def effective_features(self) -> list[str]:
        return self.features or GEONAMES_FEATURES.get(self.kind, [])

    @property
    def label(self) -> str:
        return self.name or self.url or self.path or ""


class CrawlSettings(BaseConfig):
    contact: str = Field("", pattern=r"^[ -'*-~]*$")
    """An e-mail address or URL for the User-Agent header. Wikimedia requests one."""
    delay: float = Field(1, ge=0)
    """The minimum delay between two requests to one host, in seconds."""
    timeout: float | None = Field(None, gt=0)
    """The request timeout in seconds. Defaults to 30 for a page, 90 for a query and 900 for a dump."""
    retries: int = Field(2, ge=0, le=10)
    max_megabytes: float | None = Field(None, gt=0)
    """The maximum response size. Defaults to 32 for a page and 512 for a query or a dump."""
    max_pages: int = Field(500, ge=1)
    max_seconds: float = Field(1800, gt=0)
    """The timeout for crawling one source."""
    max_wait: float = Field(300, ge=0)
    """The maximum delay in seconds that a site may request. Above it, the site is skipped until the next crawl."""


class SourceList(BaseConfig):
    crawl: CrawlSettings = CrawlSettings()
    source: list[NameSource] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_source_types(self) -> Self:
        if any(source.type == "dictionary" for source in self.source):
            raise ValueError("a crawl reads another dictionary as a list: set path and kind, and omit type")
        return self

    def assign_unique_names(self) -> list[NameSource]:
        """Return the sources with names that are unique per `kind`: the name keys a source's last successful crawl."""
        label_counts: Counter[tuple[str, str]] = Counter()
        sources = []
        for source in self.source:
            label_counts[source.kind, source.label] += 1
            count = label_counts[source.kind, source.label]
            sources.append(source.model_copy(update={"name": source.label + (f" ({count})" if count > 1 else "")}))
        return sources
