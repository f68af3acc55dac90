"""Builds the Scrapy settings for one crawl job."""

from importlib.metadata import version
from typing import Any

from . import middlewares
from .job import CrawlJob

# Timeout in seconds and maximum megabytes per response. Wikidata may run a query for 60 s before it responds.
_DOWNLOAD_LIMITS = {"page": (30, 32), "wikidata": (90, 512), "geonames": (900, 512)}


def build_scrapy_settings(job: CrawlJob) -> dict[str, Any]:
    settings, (timeout_seconds, max_megabytes) = job.settings, _DOWNLOAD_LIMITS[job.source.type]
    agent_comment = "; ".join(filter(None, ("bot that collects lists of names", settings.contact)))
    media_type = "application/sparql-results+json" if job.source.type == "wikidata" else "text/html"
    return {
        "REHEAR_JOB": job,
        "USER_AGENT": f"rehear/{version('rehear')} ({agent_comment}) Scrapy/{version('scrapy')}",
        "DEFAULT_REQUEST_HEADERS": {"Accept": f"{media_type},*/*;q=0.8", "Accept-Language": "en"},
        "ROBOTSTXT_OBEY": job.source.obey_robots,
        "ROBOTSTXT_USER_AGENT": "rehear",
        "CONCURRENT_REQUESTS": 1,
        "DOWNLOAD_VERIFY_CERTIFICATES": True,
        "DOWNLOAD_TIMEOUT": settings.timeout or timeout_seconds,
        "DOWNLOAD_MAXSIZE": max(1, int((settings.max_megabytes or max_megabytes) * 1e6)),
        "DOWNLOAD_HANDLERS": dict.fromkeys(("data", "file", "ftp", "s3")),
        "RETRY_TIMES": settings.retries,
        "REDIRECT_MAX_TIMES": 5,
        "METAREFRESH_ENABLED": False,
        "COOKIES_ENABLED": False,
        "URLLENGTH_LIMIT": 0,
        # Both extensions listen on a port and execute Python code.
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "LOG_LEVEL": "ERROR",
        "DOWNLOADER_MIDDLEWARES": {
            "scrapy.downloadermiddlewares.offsite.OffsiteMiddleware": None,
            middlewares.SameSiteMiddleware: 50,
            middlewares.RequireRobotsMiddleware: 110,
            middlewares.ConditionalRequestMiddleware: 900,
            middlewares.RateLimitMiddleware: 950,
        },
    }
