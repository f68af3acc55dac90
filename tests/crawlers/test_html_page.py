import pytest
from hypothesis import given
from hypothesis import strategies as st

from rehear.crawlers.html_page import HtmlPage
from rehear.crawlers.name_cleaning import clean_name
from rehear.data_contracts.config.sources import NameSource


def extract_names(html, **settings):
    return HtmlPage(html, NameSource(kind="place", url="http://127.0.0.1/", **settings)).extract_names()


# A synthetic page in the markup that MediaWiki has used since 2024.
MEDIAWIKI_HTML = """
<body><nav class="vector-toc"><ul><li>Sleep</li></ul></nav><main><div id="mw-content-text">
<section><div class="hatnote" role="note"><ul><li>Not this</li></ul></div></section>
<section><div class="mw-heading mw-heading2"><h2 id="Towns">Towns</h2>
  <span class="mw-editsection">[<a href="/w/edit">edit</a>]</span></div>
<table class="wikitable sortable"><caption>Towns</caption><tbody>
<tr><th rowspan="2">Rank</th><th rowspan="2">Town<br>name<sup class="reference">[1]</sup></th><th colspan="2">Area</th></tr>
<tr><th>km<sup>2</sup></th><th>mi</th></tr>
<tr><td rowspan="2">1</td><th scope="row"><style>.x{color:red}</style><span data-sort-value="Saint">
  <span style="display: none">Saint Paul !</span><a>St.&nbsp;Paul</a></span> †<sup class="mw-ref">[a]</sup></th><td>1</td><td>2</td></tr>
<tr><th scope="row"><span class="flagicon">flag</span> Rose&shy;pine*<br><small>since 1902</small></th><td>1</td><td>2</td></tr>
<tr><td colspan="4">Former towns</td></tr>
<tr><td>3</td><td rowspan="2">Naturita <span class="geo-inline"><span class="geo">38.2; -108.5</span></span></td><td>1</td><td>2</td></tr>
<tr><td>4</td><td>1</td><td>2</td></tr>
<tr><th>Rank</th><th>Town name</th><th colspan="2">Area</th></tr>
<tr><td style="display:none">5</td><td>29<sup>th</sup> Street [citation needed] 47°36′N 122°19′W</td><td>1</td><td>2</td></tr>
<tr><td>6</td><td>—</td><td>1</td><td>2</td></tr>
<tr class="sortbottom"><td></td><th>Total</th><td>5</td><td>10</td></tr>
</tbody></table></section>
<section><div class="mw-heading mw-heading2"><h2 id="Sleep">Sleep</h2></div>
  <ul><li><a>Avon Inn</a>, 55 Main Street<ul><li><b>Avon Annex</b> – opened later</li></ul></li>
      <li><a>Hilton</a> Garden Inn, <a>Austin</a><sup>[2]</sup></li><li class="mw-empty-elt"></li></ul>
  <section><div class="mw-heading mw-heading3"><h3>Budget</h3></div>
  <ul><li><bdi class="vcard"><span class="fn org listing-name">Bed, Book &amp; Bath</span>, 2 High St.</bdi></li></ul></section></section>
<section><div class="mw-heading mw-heading2"><h2>See also</h2></div><ul><li><a>List of inns</a></li></ul>
<div role="navigation" class="navbox"><table><tr><th>Town name</th></tr><tr><td>Navbox town</td></tr></table></div></section>
</div></main><footer><ul><li>Privacy</li></ul></footer></body>
"""  # noqa: E501, RUF001
HOTELS = ["Avon Inn", "Avon Annex", "Hilton Garden Inn", "Bed, Book & Bath"]


def test_column_extraction_handles_current_mediawiki_markup():
    assert extract_names(MEDIAWIKI_HTML, column=["Absent", "TOWN NAME"]) == [
        "St. Paul",
        "Rosepine",
        "Naturita",
        "29th Street",
    ]
    assert extract_names(MEDIAWIKI_HTML, column="Area > mi") == ["2"] * 6
    assert extract_names(MEDIAWIKI_HTML, column="Town name", section="Sleep") == []


def test_section_restricts_list_items_and_css_matches():
    assert extract_names(MEDIAWIKI_HTML, section="sleep") == extract_names(MEDIAWIKI_HTML) == HOTELS
    assert extract_names(MEDIAWIKI_HTML, section="Budget", css="li") == HOTELS[3:]
    assert extract_names(MEDIAWIKI_HTML, section="Sleep", css="li > b::text") == ["Avon Annex"]
    assert extract_names("<ul><li>Smith, Jones (closed) – a bar</li></ul>", css="li") == ["Smith, Jones (closed)"]


def test_column_extraction_handles_title_rows_nested_tables_and_oversized_spans():
    nested_table = "<table><tr><td>Name</td><td>x</td></tr><tr><td>Inner</td><td>y</td></tr></table>"
    html = f"<table><tr><td colspan=2>Our towns</td></tr><tr><td>Name<td>Map<tr><td>Outer<td>{nested_table}</table>"
    assert extract_names(html, column="name") == ["Outer", "Inner"]
    assert extract_names(html, column="name", table=2) == ["Inner"]
    assert extract_names(
        "<table><tr><th>Name<tr><th>A<tr><td colspan=99999999 rowspan=0>B<tr></table>", column="Name"
    ) == ["A"]


def test_row_scoped_th_cell_is_not_a_column_header():
    html = "<table><tr><th>Name<th>Note<tr><th scope=row>A<td><tr><th scope=row>B<td>x</table>"
    assert extract_names(html, column="Name") == ["A", "B"]


@given(st.data())
def test_column_extraction_resolves_arbitrary_spans(data):
    width, height = 4, 5
    grid, rows = {}, []
    for row in range(height):
        cells = []
        for column in range(width):
            if (row, column) in grid:
                continue
            free_width = next((c for c in range(column, width) if (row, c) in grid), width) - column
            colspan, rowspan = data.draw(st.integers(1, min(free_width, 2))), data.draw(st.integers(1, height - row))
            text = f"r{row}c{column}"
            grid |= {(row + r, column + c): (text, colspan) for r in range(rowspan) for c in range(colspan)}
            cells.append(f"<td rowspan={rowspan} colspan={colspan}>{text}</td>")
        rows.append(f"<tr>{''.join(cells)}</tr>")
    html = "<table><tr><th>a<th>b<th>c<th>d</tr>" + "".join(rows)
    for column, header in enumerate("abcd"):
        expected = dict.fromkeys(text for text, colspan in (grid[row, column] for row in range(height)) if colspan == 1)
        assert extract_names(html, column=header) == list(expected)


@pytest.mark.parametrize("text", ["Muppet*Vision 3D", "Algonac City Hall (Demolished)", "Winston–Salem", "東京", "21"])
def test_clean_name_removes_footnotes_and_preserves_the_name(text):
    assert clean_name(f" {text}[note 1]‡ ") == text


def test_page_collects_links_inside_nav_elements():
    source = NameSource(kind="k", url="http://127.0.0.1/", follow=".letters", next=True)
    page = HtmlPage('<nav class="letters"><a href="b">B</a></nav><nav><a href="2">Next »</a></nav>', source)
    assert (page.index_links, page.next_links) == (["b"], ["2"])


def test_empty_result_explanation_lists_available_headings_and_headers():
    def explain_result(**settings):
        return HtmlPage(
            MEDIAWIKI_HTML, NameSource(kind="k", url="http://127.0.0.1/", **settings)
        ).explain_empty_result()

    assert explain_result(section="Eat") == "no heading 'Eat' among 'Towns', 'Sleep', 'Budget', 'See also'"
    assert explain_result(column="City").startswith(
        "no names in column 'City'; the headers are 'Rank', 'Town name', 'Area'"
    )
