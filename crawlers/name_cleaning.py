"""Extracts a name from an HTML element and removes footnotes, coordinates and descriptions."""

import re

from lxml.html import HtmlElement

MAX_NAME_LENGTH = 200

_INVISIBLE_CHARACTERS = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_FOOTNOTE = re.compile(r"\[[^\[\]]{0,60}\]")
_COORDINATES = re.compile(r"\(?\d+(?:\.\d+)?°[\d.′″'\" ]*[NS]\b.*")  # noqa: RUF001
_FOOTNOTE_SYMBOLS = "†‡*§¶‖¤^♦◊◆●■★☆✝⁂ "
_NON_NAME = re.compile(
    r"n/a|tb[adc]|(?:Template|Category|File|Portal|Wikipedia|User|Draft|Help|Module)(?: talk)?:\S.*", re.I
)
_DESCRIPTION_DELIMITER = re.compile(r"\s[–—-]\s")
_ADDRESS_DELIMITER = re.compile(r"\s[–—-]\s|—|[:,;]\s|\s\(")


def clean_name(text: str) -> str:
    """Return the name in `text`, or "" if there is none. Parentheses are retained because they disambiguate names."""
    text = " ".join(_INVISIBLE_CHARACTERS.sub("", text).split())
    if len(text) > 5 * MAX_NAME_LENGTH:
        return ""
    name = " ".join(_COORDINATES.sub("", _FOOTNOTE.sub("", text)).split()).strip(_FOOTNOTE_SYMBOLS)
    is_name = len(name) <= MAX_NAME_LENGTH and any(map(str.isalnum, name)) and not _NON_NAME.fullmatch(name)
    return name if is_name else ""


def get_element_text(element: HtmlElement) -> str:
    return " ".join(str(element.xpath("string()")).split())


def extract_item_name(item: HtmlElement, *, is_selected: bool = False) -> str:
    """Return the name in a list item, without the description that follows it.

    A comma or parenthesis also ends the name, unless `is_selected` indicates that a CSS selector matched `item`.
    """
    if name_elements := item.cssselect(".fn.org, .listing-name"):
        return clean_name(get_element_text(name_elements[0]))
    text_nodes = item.xpath("./text() | ./*[not(self::ul or self::ol or self::dl)]//text()")
    text = " ".join(_FOOTNOTE.sub("", "".join(text_nodes)).split())
    link_text = next(filter(None, map(get_element_text, item.xpath(".//a | .//b | .//strong"))), "")
    # A leading link is the complete name, unless the text after it continues the name.
    if link_text and text.startswith(link_text) and not re.match(r"\s*[A-Z0-9&'’]|\w", text[len(link_text) :]):
        return clean_name(link_text)
    return clean_name((_DESCRIPTION_DELIMITER if is_selected else _ADDRESS_DELIMITER).split(text, maxsplit=1)[0])
