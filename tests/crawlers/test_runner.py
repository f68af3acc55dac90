"""Tests the crawler with unmocked Scrapy against HTTP servers on loopback."""

import gzip
import io
import json
import ssl
import subprocess
import sys
import time
import zipfile
from datetime import UTC, datetime, timedelta
from email.utils import formatdate
from itertools import pairwise
from urllib.parse import parse_qs, urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from rehear.crawlers.middlewares import is_same_site
from rehear.crawlers.runner import fetch_source_names
from rehear.data_contracts.config.sources import CrawlSettings, NameSource
from rehear.data_contracts.errors import RehearError
from support.http_server import render_name_list, serve_http


@pytest.fixture
def run_crawl(http_server, tmp_path):
    def crawl_path(path="/list", settings=None, **source):
        source = NameSource(**{"kind": "place", "url": http_server.url + path} | source)
        return fetch_source_names(source, CrawlSettings(**{"delay": 0} | (settings or {})), tmp_path / "state")

    return crawl_path


SAVED_PAGE_SETTINGS = [
    {"column": "City", "table": 1},
    {"column": "Name"},
    {"column": "Name of place"},
    {"column": "Name"},
    {"column": "Station name > English"},
    {"css": "#mw-pages li"},
    {"css": "#mw-pages li"},
    {"section": "Eat"},
    {"section": "Sleep", "css": ".fn.org"},
    {"type": "wikidata"},
]


@pytest.mark.parametrize("page_index", range(len(SAVED_PAGE_SETTINGS)))
def test_crawl_extracts_expected_names_from_saved_pages(corpus_directory, http_server, run_crawl, page_index):
    pages = json.loads((corpus_directory / "pages/expected.json").read_text())["pages"]
    assert len(pages) == len(SAVED_PAGE_SETTINGS)
    page = pages[page_index]
    http_server.pages["/list"] = (corpus_directory / "pages" / page["file"]).read_bytes()
    names = run_crawl(**SAVED_PAGE_SETTINGS[page_index]).names
    assert (len(names), len(set(names))) == (page["count"], page["distinct"])
    assert set(page["must_extract"]) <= set(names)
    assert set(page["must_not_extract"]).isdisjoint(names)


def test_crawl_obeys_wikipedia_robots_txt_for_index_and_pagination_links(corpus_directory, http_server, run_crawl):
    expected = json.loads((corpus_directory / "pages/expected.json").read_text())
    http_server.pages["/robots.txt"] = (corpus_directory / "pages" / expected["robots"]["file"]).read_bytes()
    allowed = expected["robots"]["allowed_by_protego"]
    http_server.pages = {path.partition("?")[0]: render_name_list("A") for path in allowed} | http_server.pages
    http_server.pages["/list"] = "".join(f'<a href="{path}">x</a>' for path in allowed)
    run_crawl(follow="a")
    assert set(http_server.paths[1:]) == {path for path in allowed if allowed[path]}

    page = expected["pages"][5]
    html = (corpus_directory / "pages" / page["file"]).read_text().replace("https://en.wikipedia.org", http_server.url)
    http_server.pages["/list"] = html
    result, link = (
        run_crawl(css="#mw-pages li", next=True),
        page["next_page"].removeprefix("https://en.wikipedia.org"),
    )
    assert len(result.names) == 200
    assert result.notes == [f"skipped {http_server.url}{link.partition('#')[0]}: Forbidden by robots.txt"]


def respond_slowly(_):
    time.sleep(2)
    return render_name_list("A")


@pytest.mark.parametrize(
    ("page", "settings", "message", "request_count"),
    [
        ((403, {}, render_name_list("A")), {}, "HTTP 403; some sites require a contact", 1),
        ((404, {}, render_name_list("A")), {}, "HTTP 404", 1),
        ((500, {}, render_name_list("A")), {}, "HTTP 500", 3),
        ((429, {"Retry-After": 0}, render_name_list("A")), {}, "HTTP 429", 3),
        ((302, {"Location": "/list"}, ""), {}, "max redirections", 6),
        (respond_slowly, {"timeout": 0.3, "retries": 0}, "took longer than 0.3", 1),
        ((200, {"Content-Length": 999}, render_name_list("A")), {"retries": 0}, "DataLoss|partial|lost", 1),
        (render_name_list("A") + " " * 20_000, {"max_megabytes": 0.01}, "max.* size", 1),
        (
            (200, {"Content-Encoding": "gzip"}, gzip.compress(b"<li>A" * 99_999)),
            {"max_megabytes": 0.01},
            "decompress",
            1,
        ),
        ("<p>We have moved.</p>", {}, "no list items", 1),
    ],
    ids=[
        "403",
        "404",
        "500",
        "429",
        "loop",
        "timeout",
        "truncated",
        "oversized",
        "decompression bomb",
        "changed layout",
    ],
)
def test_crawl_raises_on_failed_or_invalid_response(http_server, run_crawl, page, settings, message, request_count):
    http_server.pages["/list"] = page
    with pytest.raises(RehearError, match=message):
        run_crawl(settings=settings)
    assert len(http_server.paths) == request_count


@pytest.mark.parametrize("make_header", [lambda: 2, lambda: formatdate(time.time() + 3, usegmt=True)])
def test_crawl_waits_for_retry_after(http_server, run_crawl, make_header):
    http_server.pages["/list"] = lambda _: (
        (429, {"Retry-After": make_header()}, "") if len(http_server.paths) == 1 else render_name_list("A")
    )
    assert run_crawl().names == ["A"]
    assert http_server.requests[-1].timestamp - http_server.requests[-2].timestamp >= 1.9


def test_retry_after_above_max_wait_also_blocks_the_next_source(http_server, run_crawl):
    http_server.pages["/list"] = (503, {"Retry-After": 3600}, "")
    for path in ("/list", "/other"):
        with pytest.raises(RehearError, match="requests a delay of 3,"):
            run_crawl(path)
    assert len(http_server.requests) == 2


def test_crawl_defaults_to_one_second_delay_and_sends_user_agent(http_server, tmp_path):
    http_server.pages["/list"] = render_name_list("A")
    fetch_source_names(
        NameSource(kind="k", url=f"{http_server.url}/list"), CrawlSettings(contact="me@example.org"), tmp_path
    )
    robots, page = http_server.requests
    assert (robots.path, page.timestamp - robots.timestamp >= 1) == ("/robots.txt", True)
    assert page.headers["User-Agent"].startswith("rehear/")
    assert "; me@example.org) Scrapy/" in page.headers["User-Agent"]
    assert "gzip" in page.headers["Accept-Encoding"]


def test_crawl_obeys_crawl_delay_and_disallow_directives(http_server, run_crawl):
    http_server.pages["/robots.txt"] = "User-agent: rehear\nCrawl-delay: 0.6\nDisallow: /private"
    http_server.pages |= {
        "/list": render_name_list("A") + '<a rel="next" href="/2">more</a>',
        "/2": render_name_list("B"),
        "/private": render_name_list("C"),
    }
    assert run_crawl(next=True).names == ["A", "B"]
    assert all(later.timestamp - earlier.timestamp >= 0.6 for earlier, later in pairwise(http_server.requests))
    with pytest.raises(RehearError, match=r"Forbidden by robots\.txt"):
        run_crawl("/private")
    assert "/private" not in http_server.paths


def test_crawl_fails_if_robots_txt_is_unreachable(http_server, run_crawl):
    http_server.pages |= {"/robots.txt": (500, {}, ""), "/list": render_name_list("A")}
    with pytest.raises(RehearError, match=r"could not read robots\.txt: HTTP 500"):
        run_crawl()
    assert http_server.paths == []


def test_crawl_follows_index_links_within_depth_and_site(http_server, run_crawl, tmp_path):
    (tmp_path / "secret.html").write_text(render_name_list("Secret"))
    with serve_http() as other_server:
        other_server.pages["/"] = render_name_list("Elsewhere")
        links = [
            "a",
            "a#top",
            "/gone",
            "/moved",
            "/list",
            other_server.url,
            (tmp_path / "secret.html").as_uri(),
            "http://[",
        ]
        http_server.pages["/list"] = render_name_list(*(f'<a href="{link}">List of things</a>' for link in links))
        http_server.pages["/a"] = (
            render_name_list("A") + '<p><a href="/a2">Next page</a></p><ol><li><a href="/deep"></a></ol>'
        )
        http_server.pages |= {
            "/a2": render_name_list("A2"),
            "/deep": render_name_list("Deep"),
            "/moved": (301, {"Location": other_server.url}, ""),
        }
        result = run_crawl(follow="li a", next=True)
        assert sorted(result.names) == ["A", "A2"]
        assert sorted(http_server.paths) == ["/a", "/a2", "/gone", "/list", "/moved"]
        assert len(result.notes) == 2
        assert sorted(run_crawl(follow="li", depth=2).names) == ["A", "Deep"]
        with pytest.raises(RehearError, match="redirect to another site"):
            run_crawl("/moved")
        assert other_server.requests == []
    http_server.pages["/moved"] = (302, {"Location": (tmp_path / "secret.html").as_uri()}, "")
    with pytest.raises(RehearError, match="HTTP 302"):
        run_crawl("/moved")


def test_is_same_site_accepts_only_same_origin_or_https_upgrade():
    assert is_same_site("https://A.example:443/x", "http://a.example/")
    for url in ("http://a.example/", "https://a.example:8443/", "https://b.a.example/", "https://a.example@b.example/"):
        assert not is_same_site(url, "https://a.example/")


@pytest.mark.parametrize(
    ("second_page", "settings", "message"),
    [
        ((500, {}, ""), {"retries": 0}, "/2: HTTP 500"),
        ((404, {}, ""), {}, "/2: HTTP 404"),
        (
            lambda request: render_name_list("B") + f'<a rel=next href="{request.path}?x">',
            {"max_pages": 4},
            "max_pages=4",
        ),
        (lambda _: time.sleep(20), {"max_seconds": 4}, "max_seconds=4"),
    ],
)
def test_crawl_fails_on_incomplete_pagination(http_server, run_crawl, second_page, settings, message):
    http_server.pages |= {"/list": render_name_list("A") + '<a rel=next href="/2">', "/2": second_page}
    with pytest.raises(RehearError, match=message):
        run_crawl(next=True, settings=settings)


@pytest.mark.parametrize(
    ("content_type", "head"),
    [("text/html; charset=ISO-8859-1", ""), ("text/html", '<meta charset="latin-1">'), ("text/html", "")],
)
def test_crawl_decodes_latin_1_page(http_server, run_crawl, content_type, head):
    http_server.pages["/list"] = (
        200,
        {"Content-Type": content_type},
        (head + render_name_list("Café München")).encode("latin-1"),
    )
    assert run_crawl().names == ["Café München"]


@pytest.mark.parametrize(
    ("validator", "condition", "value"),
    [("ETag", "If-None-Match", '"v1"'), ("Last-Modified", "If-Modified-Since", "Fri, 01 Jan 2027 00:00:00 GMT")],
)
def test_second_crawl_sends_conditional_request(http_server, run_crawl, validator, condition, value):
    full_response = (
        200,
        {validator: value, "Content-Encoding": "gzip"},
        gzip.compress(render_name_list("Café").encode()),
    )
    http_server.pages["/list"] = lambda request: (
        (304, {}, "") if request.headers.get(condition) == value else full_response
    )
    assert run_crawl().names == run_crawl().names == ["Café"]
    assert [request.headers.get(condition) for request in http_server.requests if request.path == "/list"] == [
        None,
        value,
    ]
    http_server.pages["/list"] = (500, {}, "")
    with pytest.raises(RehearError, match="HTTP 500"):
        run_crawl(settings={"retries": 0})


def test_crawl_rejects_untrusted_certificate(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=127.0.0.1")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    pem = serialization.Encoding.PEM
    private_key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "self_signed.pem").write_bytes(private_key_pem + builder.sign(key, hashes.SHA256()).public_bytes(pem))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "self_signed.pem")
    with serve_http(tls) as https_server:
        https_server.pages["/"] = render_name_list("A")
        with pytest.raises(RehearError, match="certificate verify failed"):
            fetch_source_names(NameSource(kind="k", url=https_server.url), CrawlSettings(delay=0, retries=0), tmp_path)
        assert https_server.requests == []


def test_scrapy_settings_disable_console_extensions():
    code = """
from scrapy.crawler import CrawlerProcess
from rehear.crawlers import job, settings, spiders
crawl_job = job.CrawlJob(source={"kind": "k", "url": "http://127.0.0.1/"}, settings={}, state_directory=".")
crawler = CrawlerProcess(settings.build_scrapy_settings(crawl_job)).create_crawler(spiders.PageSpider)
crawler._apply_settings()
print(*(type(extension).__name__ for extension in crawler.extensions.middlewares))
"""
    extensions = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "CoreStats" in extensions
    assert not {"TelnetConsole", "RemoteControl"} & set(extensions)


def test_wikidata_source_extracts_labels_and_rejects_truncated_response(http_server, run_crawl):
    labels = ["Avon Inn", "Q42", "Avon Inn", "Hôtel & Spa"]
    rows = [{"x": {"value": "http://www.wikidata.org/entity/Q1"}, "xLabel": {"value": label}} for label in labels]
    response = json.dumps({"head": {"vars": ["x", "xLabel"]}, "results": {"bindings": [*rows, {}]}})
    http_server.pages |= {"/list": response, "/robots.txt": "User-agent: *\nDisallow: /"}
    query = "SELECT ?x ?xLabel WHERE { ?x wdt:P31/wdt:P279* wd:Q27686 } # a & b + c"
    with pytest.raises(RehearError, match="robots"):
        run_crawl(type="wikidata", query=query)
    assert run_crawl(type="wikidata", query=query, obey_robots=False).names == ["Avon Inn", "Hôtel & Spa"]
    assert parse_qs(urlsplit(http_server.paths[0]).query) == {"query": [query], "format": ["json"]}
    http_server.pages["/list"] = response[:-30] + "java.util.concurrent.TimeoutException"
    with pytest.raises(RehearError, match="invalid or truncated SPARQL"):
        run_crawl(type="wikidata", obey_robots=False)


def test_geonames_source_filters_features_and_rejects_truncated_dump(http_server, run_crawl):
    features = [("Añasco", "P", "PPL"), ('The "Grand', "S", "HTL"), ("Austin", "P", "PPLA"), ("Mud Lake", "H", "LK")]
    lines = [
        "\t".join(["1", name, "x", "a,b", "0", "0", feature_class, code, *[""] * 11])
        for name, feature_class, code in features
    ]
    dump = io.BytesIO()
    with zipfile.ZipFile(dump, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("readme.txt", "About this dump")
        archive.writestr("US.txt", "\n".join(lines) + "\n")
    http_server.pages["/list"] = (200, {"Content-Type": "application/zip"}, dump.getvalue())
    assert run_crawl(type="geonames").names == ["Añasco", "Austin"]
    assert run_crawl(type="geonames", features=["S.HTL", "P.PPL"]).names == ["Añasco", 'The "Grand']
    http_server.pages["/list"] = dump.getvalue()[:-40]
    with pytest.raises(RehearError, match="invalid or truncated GeoNames dump"):
        run_crawl(type="geonames")
