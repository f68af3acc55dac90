"""Adds same-site, robots.txt, rate-limit and conditional-request handling to Scrapy's downloader."""

import asyncio
import hashlib
import json
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes
from scrapy.robotstxt import RobotParser

from ..data_contracts.atomic_files import atomic_write
from .job import CrawlJob

# Wikimedia's policy for an HTTP 429 or 503 response without a Retry-After header.
_DEFAULT_BACKOFF_SECONDS = 5


class OffSiteError(IgnoreRequest):
    pass


def is_same_site(url: str, start_url: str) -> bool:
    """Return whether `url` has the origin of `start_url`, or upgrades it from HTTP to HTTPS on the default ports."""
    start, target = urlsplit(start_url), urlsplit(url)
    default_ports = {"http": 80, "https": 443}
    if target.scheme not in default_ports or target.hostname != start.hostname:
        return False
    endpoints = tuple((parts.scheme, parts.port or default_ports[parts.scheme]) for parts in (start, target))
    return endpoints[0] == endpoints[1] or endpoints == (("http", 80), ("https", 443))


class _BaseMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        self.job: CrawlJob = crawler.settings["REHEAR_JOB"]

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def get_state_path(self, subdirectory: str, key: str) -> Path:
        (self.job.state_directory / subdirectory).mkdir(parents=True, exist_ok=True)
        return self.job.state_directory / subdirectory / hashlib.sha256(key.encode()).hexdigest()


class SameSiteMiddleware(_BaseMiddleware):
    """Rejects every request to another site, including redirects and robots.txt requests."""

    def process_request(self, request: Request) -> None:
        if not is_same_site(request.url, self.job.source.url or ""):
            raise OffSiteError(f"redirect to another site, {request.url}; add that URL as a source to crawl it")


class RequireRobotsMiddleware(_BaseMiddleware):
    """Blocks the crawl if robots.txt is unreachable, as RFC 9309 requires. Scrapy would allow every URL."""

    robots_error = ""

    def process_request(self, request: Request) -> None:
        if self.robots_error:
            raise IgnoreRequest(f"could not read robots.txt: {self.robots_error}")

    def process_response(self, request: Request, response: Response) -> Response:
        if request.meta.get("is_robotstxt_request") and (response.status >= 500 or response.status == 429):
            self.robots_error = f"HTTP {response.status}"
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if request.meta.get("is_robotstxt_request"):
            self.robots_error = self.robots_error or str(exception) or type(exception).__name__


class RateLimitMiddleware(_BaseMiddleware):
    """Delays each request by the maximum of `crawl.delay`, Crawl-delay, the last latency and Retry-After.

    The per-host state is stored on disk, so it also applies to later sources and crawls. `answered` is the timestamp of
    the last response.
    """

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self.user_agent = crawler.settings["ROBOTSTXT_USER_AGENT"]
        self.state_path = self.get_state_path("hosts", urlsplit(self.job.source.url or "").netloc)
        self.host_state = {"answered": 0.0, "latency": 0.0, "crawl_delay": 0.0, "retry_at": 0.0}
        with suppress(FileNotFoundError, ValueError):
            self.host_state |= json.loads(self.state_path.read_bytes())
        crawler.signals.connect(self.record_crawl_delay, signals.robots_parsed)

    def record_crawl_delay(self, robotparser: RobotParser) -> None:
        self._update_state(crawl_delay=robotparser.crawl_delay(self.user_agent) or 0)

    async def process_request(self, request: Request) -> None:
        host_state, settings = self.host_state, self.job.settings
        requested_delay = max(host_state["answered"] + host_state["crawl_delay"], host_state["retry_at"]) - time.time()
        if requested_delay > settings.max_wait:
            raise IgnoreRequest(f"the site requests a delay of {requested_delay:,.0f} s, above crawl.max_wait")
        default_delay = host_state["answered"] + max(settings.delay, min(host_state["latency"], 30)) - time.time()
        await asyncio.sleep(max(requested_delay, default_delay, 0))

    def process_response(self, request: Request, response: Response) -> Response:
        self._update_state(answered=time.time(), latency=request.meta.get("download_latency", 0))
        retry_after = _parse_retry_after(response) if response.status >= 400 else None
        if retry_after is not None or response.status in (429, 503):
            backoff_seconds = _DEFAULT_BACKOFF_SECONDS if retry_after is None else retry_after
            self._update_state(retry_at=time.time() + backoff_seconds)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if not isinstance(exception, IgnoreRequest):
            self._update_state(answered=time.time())

    def _update_state(self, **changes: float) -> None:
        self.host_state |= changes
        _write_state_file(self.state_path, json.dumps(self.host_state).encode())


class ConditionalRequestMiddleware(_BaseMiddleware):
    """Revalidates cached responses with conditional requests. Scrapy's HTTP cache would hide failures."""

    def process_request(self, request: Request) -> None:
        cached_headers = self._read_cached_response(request)[0]
        # Always set or clear both headers, because a redirected request inherits those of the previous URL.
        for condition, validator in (("If-None-Match", "ETag"), ("If-Modified-Since", "Last-Modified")):
            request.headers.pop(condition, None)
            if validator in cached_headers:
                request.headers[condition] = cached_headers[validator]

    def process_response(self, request: Request, response: Response) -> Response:
        if response.status == 304 and (cached := self._read_cached_response(request))[0]:
            headers, body = cached
            response_class = responsetypes.from_args(headers=headers, url=request.url, body=body)
            return response_class(request.url, headers=headers, body=body, request=request)
        if response.status == 200:
            keys = ("ETag", "Last-Modified", "Content-Type", "Content-Encoding")
            cached_headers = {key: value.decode("latin-1") for key in keys if (value := response.headers.get(key))}
            cache_path = self.get_state_path("replies", request.url)
            if "ETag" in cached_headers or "Last-Modified" in cached_headers:
                metadata = {"headers": cached_headers, "sha256": hashlib.sha256(response.body).hexdigest()}
                _write_state_file(cache_path, json.dumps(metadata).encode() + b"\n" + response.body)
            else:
                cache_path.unlink(missing_ok=True)
        return response

    def _read_cached_response(self, request: Request) -> tuple[Headers, bytes]:
        with suppress(FileNotFoundError, ValueError):
            metadata_line, _, body = self.get_state_path("replies", request.url).read_bytes().partition(b"\n")
            metadata: dict[str, Any] = json.loads(metadata_line)
            if metadata["sha256"] == hashlib.sha256(body).hexdigest():
                return Headers(metadata["headers"], encoding="latin-1"), body
        return Headers(), b""


def _parse_retry_after(response: Response) -> float | None:
    """Return Retry-After in seconds, capped at one week so that one invalid header cannot block a site permanently."""
    value = (response.headers.get("Retry-After") or b"").decode("latin-1").strip()
    try:
        seconds = int(value) if value.isdecimal() else parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return None
    return min(seconds, 7 * 86400)


def _write_state_file(path: Path, content: bytes) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(content)
