"""Defines one spider per source type. Each records its failures, because Scrapy reports them as "finished"."""

from collections.abc import AsyncIterator, Iterator
from typing import Any
from urllib.parse import urldefrag

from scrapy import Request, Spider
from scrapy.exceptions import CloseSpider
from scrapy.http import Response, TextResponse
from scrapy.spidermiddlewares.httperror import HttpError
from twisted.python.failure import Failure
from w3lib.url import add_or_replace_parameters, canonicalize_url

from ..data_contracts.errors import RehearError
from .dumps import parse_geonames_dump, parse_wikidata_response
from .html_page import HtmlPage
from .job import CrawlJob, CrawlResult
from .middlewares import OffSiteError, is_same_site


class SourceSpider(Spider):
    name = "source"

    def __init__(self, job: CrawlJob, result: CrawlResult) -> None:
        super().__init__()
        self.job, self.source, self.result = job, job.source, result
        self.visited_urls: set[str] = set()

    async def start(self) -> AsyncIterator[Request]:
        yield self.build_request(self.get_start_url())

    def get_start_url(self) -> str:
        return self.source.url or ""

    def process_response(self, response: Response) -> Iterator[Request]:
        raise NotImplementedError

    def build_request(self, url: str, **meta: Any) -> Request:
        if len(self.visited_urls) >= self.job.settings.max_pages:
            raise RehearError(f"the page count exceeds crawl.max_pages={self.job.settings.max_pages}")
        self.visited_urls.add(canonicalize_url(url))
        # Scrapy's duplicate filter would silently drop a redirect loop.
        return Request(url, self.handle_response, errback=self.handle_failure, dont_filter=True, meta=meta)

    def handle_response(self, response: Response) -> list[Request]:
        try:
            return list(self.process_response(response))
        except RehearError as error:
            raise self.record_error(str(error)) from error

    def handle_failure(self, failure: Failure) -> None:
        request, error = getattr(failure, "request"), failure.value  # noqa: B009 (Scrapy adds it)
        status = error.response.status if isinstance(error, HttpError) else None
        reason = f"HTTP {status}" if status else str(error) or type(error).__name__
        if status == 403 and not self.job.settings.contact:
            reason += "; some sites require a contact in the User-Agent (--contact)"
        is_linked = "level" in request.meta
        # Skip a dead or forbidden index link. Any other missing page would be recorded as removed names.
        is_dead = (status in (404, 410) and not request.meta.get("next")) or isinstance(error, OffSiteError)
        if not is_linked or not (is_dead or reason == "Forbidden by robots.txt"):
            raise self.record_error(f"{request.url}: {reason}" if is_linked else reason)
        self.result.notes.append(f"skipped {request.url}: {reason}")

    def record_error(self, reason: str) -> CloseSpider:
        self.result.error = self.result.error or reason
        return CloseSpider("failed")


class PageSpider(SourceSpider):
    linked_page_count = linked_name_count = 0

    def closed(self, reason: str) -> None:
        """Fail if `follow` led to no names. With `read_index`, the index page's own names would hide that."""
        if self.source.follow and not self.linked_name_count and not self.result.error:
            cause = "no page with names" if self.linked_page_count else "no link to another page of the site"
            self.result.error = "; ".join([f"follow='{self.source.follow}' selects {cause}", *self.result.notes[:2]])

    def process_response(self, response: Response) -> Iterator[Request]:
        source, depth = self.source, response.meta.get("level", 0)
        if not isinstance(response, TextResponse):
            self.result.notes.append(f"skipped {response.url}: not a text response")
            return
        self.visited_urls.add(canonicalize_url(response.url))
        page = HtmlPage(response.text, source)
        if depth or source.read_index or not source.follow:
            names = page.extract_names()
            self.result.names += names
            self.linked_name_count += len(names) if depth else 0
            if not names:
                self.result.notes.append(f"{response.url}: {page.explain_empty_result()}")
        links = [(link, True) for link in page.next_links]
        links += [(link, False) for link in page.index_links if depth < source.depth]
        for link, is_next in links:
            try:
                url = urldefrag(response.urljoin(link.strip())).url
                is_new = is_same_site(url, self.get_start_url()) and canonicalize_url(url) not in self.visited_urls
            except ValueError:
                continue
            if is_new:
                self.linked_page_count += not is_next
                yield self.build_request(url, level=depth + (not is_next), next=is_next)


class WikidataSpider(SourceSpider):
    def get_start_url(self) -> str:
        url, query = super().get_start_url(), self.source.query
        return add_or_replace_parameters(url, {"query": query, "format": "json"}) if query else url

    def process_response(self, response: Response) -> Iterator[Request]:
        self.result.names += parse_wikidata_response(response.body, self.source)
        return iter(())


class GeoNamesSpider(SourceSpider):
    def process_response(self, response: Response) -> Iterator[Request]:
        self.result.names += parse_geonames_dump(response.body, self.source)
        return iter(())


SPIDERS = {"page": PageSpider, "wikidata": WikidataSpider, "geonames": GeoNamesSpider}
