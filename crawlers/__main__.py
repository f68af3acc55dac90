"""Crawls one source: reads a `CrawlJob` from stdin and writes its `CrawlResult` to stdout.

It runs as a subprocess because Scrapy's reactor can start only once per process.
"""

import sys

from scrapy import signals
from scrapy.crawler import CrawlerProcess
from twisted.python.failure import Failure

from .job import CrawlJob, CrawlResult
from .settings import build_scrapy_settings
from .spiders import SPIDERS


def main() -> None:
    job, result = CrawlJob.model_validate_json(sys.stdin.buffer.read()), CrawlResult()
    process = CrawlerProcess(build_scrapy_settings(job))
    crawler = process.create_crawler(SPIDERS[job.source.type])

    def record_spider_error(failure: Failure) -> None:
        result.error = result.error or f"the spider failed: {failure.value!r}"

    crawler.signals.connect(record_spider_error, signals.spider_error)
    process.crawl(crawler, job, result)
    process.start()
    if (finish_reason := crawler.stats.get_value("finish_reason")) != "finished":
        result.error = result.error or f"the crawl stopped early with finish_reason={finish_reason}"
    sys.stdout.buffer.write(result.model_dump_json().encode())


if __name__ == "__main__":
    main()
