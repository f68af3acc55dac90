"""Tests the default sources on synthetic pages in Parsoid markup, and on saved copies of two of their pages."""

from urllib.parse import quote, urlsplit

import pytest

from rehear.crawlers.html_page import HtmlPage
from rehear.crawlers.runner import fetch_source_names
from rehear.crawlers.source_list import DEFAULT_SOURCES, load_sources
from rehear.data_contracts.config.sources import CrawlSettings
from rehear.data_contracts.errors import RehearError

SOURCES = load_sources(DEFAULT_SOURCES).source
[UK_SOURCE] = [source for source in SOURCES if source.follow]
UK_TITLE = "UK railway stations – "
FOOTNOTE = '<sup class="mw-ref reference" typeof="mw:Extension/ref"><a href="#n"><span>[1]</span></a></sup>'
TEMPLATE_STYLE = '<link rel="mw-deduplicated-inline-style" typeof="mw:Extension/templatestyles"/>'
ENTITY_NAME = 'Elm<span typeof="mw:Entity">&nbsp;</span>Park'


def render_link(title, text, origin="https://en.wikipedia.org"):
    return f'<a rel="mw:WikiLink" href="{origin}/wiki/{title.replace(" ", "_")}" title="{title}" id="mwA">{text}</a>'


def render_table(header, cells):
    rows = "".join(f'<tr id="mwB"><td id="mwC">{TEMPLATE_STYLE}{cell}{FOOTNOTE}</td><td>1</td></tr>' for cell in cells)
    return f'<table class="wikitable"><tbody><tr><th>{header}{FOOTNOTE}</th><th>Code</th></tr>{rows}</tbody></table>'


def render_page(**sections):
    body = "".join(
        f'<section data-mw-section-id="{index}"><div class="mw-heading mw-heading2"><h2 id="{title}">'
        f'<span typeof="mw:FallbackId"></span>{title}</h2><span class="mw-editsection">[edit]</span></div>'
        f"{content}</section>"
        for index, (title, content) in enumerate(sections.items(), 1)
    )
    references = '<div class="mw-references-wrap"><ol class="mw-references references"><li>A book</li></ol></div>'
    return f'<main><div id="mw-content-text"><div class="mw-parser-output">{body}{references}</div></div></main>'


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: f"{source.kind} {source.url.rpartition('/')[2]}")
def test_default_source_extracts_names_from_parsoid_markup(source):
    names = [render_link("Avon (town)", "Avon"), render_link("Elm Park", ENTITY_NAME)]
    if source.column:
        html = render_page(List=render_table(source.column[0], names))
    elif source.section:
        listing = '<li><bdi class="vcard" typeof="mw:Transclusion"><span class="fn org listing-name">{}</span>, 1 Road'
        html = render_page(See=listing.format("Museum"), **{source.section: "".join(map(listing.format, names))})
    else:
        html = render_page(List="<ul>" + "".join(f"<li>{name}, Austin{FOOTNOTE}</li>" for name in names) + "</ul>")
    assert HtmlPage(html, source).extract_names() == ["Avon", "Elm Park"]


def test_default_sources_extract_names_from_saved_pages(corpus_directory):
    for source in (source for source in SOURCES if source.section or source is SOURCES[0]):
        file_name = "wikivoyage_french_quarter_2014.html" if source.section else "wikipedia_us_cities_2016.html"
        assert len(HtmlPage((corpus_directory / "pages" / file_name).read_text(), source).extract_names()) > 10


@pytest.fixture
def crawl_uk_stations(http_server, tmp_path):
    def crawl_pages(index_links, second_page):
        path = urlsplit(UK_SOURCE.url).path
        http_server.pages[path] = render_page(Index=index_links, A=render_table("Station Name", ["Acle"]))
        http_server.pages[path.removesuffix("A") + "B"] = second_page
        source = UK_SOURCE.model_copy(update={"url": http_server.url + path})
        return fetch_source_names(source, CrawlSettings(delay=0), tmp_path).names

    return crawl_pages


@pytest.mark.parametrize("parser", ["parsoid", "legacy"])
def test_uk_station_source_follows_the_links_of_both_parsers(crawl_uk_stations, http_server, parser):
    title = UK_TITLE + "B"
    legacy_link = f'<a href="/wiki/{quote(title.replace(" ", "_"))}" title="{title}">B</a>'
    link = render_link(title, "B", http_server.url) if parser == "parsoid" else legacy_link
    assert crawl_uk_stations(link, render_page(B=render_table("Station Name", ["Bath Spa"]))) == ["Acle", "Bath Spa"]


@pytest.mark.parametrize(("title", "cause"), [("Other", "no link"), (UK_TITLE + "B", "no page with names.*headers")])
def test_source_fails_if_only_its_index_page_has_names(crawl_uk_stations, http_server, title, cause):
    with pytest.raises(RehearError, match=f"selects {cause}"):
        crawl_uk_stations(render_link(title, "B", http_server.url), render_page(B=render_table("Stop", ["Bath Spa"])))
