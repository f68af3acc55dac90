"""Extracts names and links from an HTML page."""

import re
from collections.abc import Iterable

from lxml.html import HtmlElement
from parsel import Selector

from ..data_contracts.config.sources import NameSource
from ..data_contracts.errors import RehearError
from .html_tables import extract_column_cells, list_table_headers
from .name_cleaning import clean_name, extract_item_name, get_element_text

_BOILERPLATE_SELECTOR = """
    script, style, noscript, template, nav, footer, aside, body > header, [role=navigation], [role=banner],
    [role=contentinfo], [role=note], .navbox, .vertical-navbox, .navbar, .sidebar, .infobox, .toc, #toc,
    .catlinks, .hatnote, .ambox, .metadata, .sistersitebox, .noprint, .mw-editsection, .reflist,
    .references, .refbegin, .reference, .mw-ref, .sortkey, .geo, .geo-inline, .geo-default, .geo-nondefault,
    .geo-multi-punct, .flagicon, .mw-empty-elt, .sr-only, .visually-hidden, #footer, #mw-navigation
"""
_APPENDIX_TITLES = {
    "see also",
    "references",
    "notes",
    "external links",
    "further reading",
    "bibliography",
    "subcategories",
}
_HEADING_TAGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_NEXT_LINK_TEXT = re.compile(r"next(?: page| \d+)?\W*", re.IGNORECASE)


class HtmlPage:
    """Parses a page, collects its links, then clears the elements that contain no relevant names.

    Cleared elements stay in the tree, so column indices and `:nth-child` selectors are unaffected.
    """

    def __init__(self, html: str, source: NameSource) -> None:
        # Browsers continue parsing after a premature closing tag, but libxml2 stops.
        html = re.sub(r"</(?:body|html)\s*>", "", html, flags=re.IGNORECASE)
        self._source, self._selector = source, Selector(html or "<html>", type="html")
        root = self._root = self._selector.root
        self.next_links = self._find_next_links()
        self.index_links = self._select_links(source.follow) if source.follow else []
        for element in root.cssselect(_BOILERPLATE_SELECTOR) + list(
            filter(_is_annotation, root.xpath("//*[@style or @hidden] | //sup | //small"))
        ):
            _clear_element(element)
        for element in root.iter("br", "p", "div", "li", "td", "th"):
            element.tail = " " + (element.tail or "")
            element.text = " " + (element.text or "")
        self._headings = [clean_name(get_element_text(heading)) for heading in root.iter(*_HEADING_TAGS)]
        self._restrict_to_section()

    def extract_names(self) -> list[str]:
        """Return the names in document order, including duplicates."""
        source = self._source
        if source.column:
            columns = [
                cells for t in self._root.iter("table") if (cells := extract_column_cells(t, source.column)) is not None
            ]
            selected_columns = columns[source.table - 1 : source.table] if source.table else columns
            names = [clean_name(get_element_text(cell)) for cells in selected_columns for cell in cells]
        elif source.css:
            matches = [match.root for match in self._selector.css(source.css)]
            names = [
                clean_name(match if isinstance(match, str) else _extract_selected_name(match)) for match in matches
            ]
        else:
            content = self._root.cssselect("#mw-content-text") or self._root.cssselect("main") or [self._root]
            names = [
                extract_item_name(item)
                for item in content[0].xpath(".//li[not(ancestor::*[contains(@class, 'gallery')])]")
            ]
        return list(filter(None, names))

    def explain_empty_result(self) -> str:
        source = self._source
        if source.section and source.section.casefold() not in map(str.casefold, self._headings):
            return f"no heading '{source.section}' among {_format_sample(self._headings)}"
        if source.column:
            headers = (header for table in self._root.iter("table") for header in list_table_headers(table))
            return f"no names in column '{source.column[0]}'; the headers are {_format_sample(headers)}"
        return f"no names match '{source.css}'" if source.css else "no list items"

    def _select_links(self, css: str) -> list[str]:
        return self._selector.css(css).xpath("descendant-or-self::*[self::a or self::link]/@href").getall()

    def _find_next_links(self) -> list[str]:
        if isinstance(self._source.next, str):
            return self._select_links(self._source.next)[:1]
        text_matches = [
            a.get("href")
            for a in self._root.xpath("//a[@href]")
            if self._source.next and _NEXT_LINK_TEXT.fullmatch(get_element_text(a))
        ]
        return (self._select_links("[rel~=next]") + text_matches)[:1] if self._source.next else []

    def _restrict_to_section(self) -> None:
        """Clear the text outside `source.section`, or inside appendix sections if it is unset.

        A section extends to the next heading of the same or a higher level, regardless of element nesting.
        """
        section = (self._source.section or "").strip().casefold()
        titles = iter(self._headings)
        ancestors: dict[str, str] = {}
        excluded = []
        for element in self._root.iter():
            if element.tag in _HEADING_TAGS:
                ancestors = {tag: title for tag, title in ancestors.items() if tag < element.tag}
                ancestors[element.tag] = next(titles).casefold()
            if section not in ancestors.values() if section else not _APPENDIX_TITLES.isdisjoint(ancestors.values()):
                excluded.append(element)
        # Remove only text, because an element that starts before the section may contain the section.
        for element in excluded:
            element.text = element.tail = None
            if isinstance(element.tag, str):
                element.attrib.pop("title", None)
                element.attrib.pop("alt", None)


def validate_selectors(source: NameSource) -> None:
    for css in (source.css, source.follow, source.next):
        try:
            if isinstance(css, str):
                Selector("<html>").css(css)
        except (SyntaxError, RuntimeError, ValueError) as error:
            raise RehearError(f"'{css}' is not a CSS selector: {error}") from error


def _extract_selected_name(element: HtmlElement) -> str:
    return extract_item_name(element, is_selected=True) if element.tag == "li" else get_element_text(element)


def _is_annotation(element: HtmlElement) -> bool:
    """Return whether `element` is a sort key, a footnote marker, or `<small>` text after a line break."""
    if element.tag == "sup":
        return get_element_text(element) not in ("st", "nd", "rd", "th")
    if element.tag == "small":
        previous = element.getprevious()
        return previous is not None and previous.tag == "br" and not (previous.tail or "").strip()
    # Hidden tables and lists are retained, because they may belong to an inactive tab.
    is_hidden = "hidden" in element.attrib or _HIDDEN_STYLE.search(element.get("style", ""))
    return bool(is_hidden and (element.tag == "span" or element.xpath("parent::td | parent::th | parent::li")))


def _clear_element(element: HtmlElement) -> None:
    if element.tag not in ("html", "body"):
        element.text = None
        del element[:]


def _format_sample(texts: Iterable[str]) -> str:
    return ", ".join(f"'{text}'" for text in list(dict.fromkeys(filter(None, texts)))[:12]) or "none"
