import pytest

from rehear.crawlers.source_list import DEFAULT_SOURCES, load_sources
from rehear.data_contracts.errors import RehearError


def test_default_sources_cover_four_entity_types_and_obey_wikimedia_policy():
    source_list = load_sources(DEFAULT_SOURCES)
    assert {source.kind for source in source_list.source} == {"hotel", "restaurant", "station", "place"}
    assert all(".org/wiki/" in source.url and source.obey_robots for source in source_list.source)
    assert source_list.crawl.delay >= 1


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("url = 'file:///names.html'", "url must start with http"),
        ("url = 'http://a:b@127.0.0.1/'", "must not contain a user name or password"),
        ("url = 'http://127.0.0.1/'\ncolum = 'City'", "source.0.colum: unknown key"),
        ("url = 'http://127.0.0.1/'\ncss = 'li >'", "source.0: 'li >' is not a CSS selector"),
        ("url = 'http://127.0.0.1/'\ncss = 'li'\ncolumn = 'a'", "column and css are mutually exclusive"),
        ("url = 'http://127.0.0.1/'\nobey_robots = false", "obey_robots is for sources of type wikidata or"),
        ("url = 'http://127.0.0.1/'\ntype = 'geonames'", "requires features"),
        ("path = 'a.txt'\nsection = 'Eat'", "section is for sources of type page, not list"),
        ("", "set exactly one of url and path"),
        ('path = "a.txt"\n[crawl]\ncontact = "me\\r\\nCookie: x"', "crawl.contact"),
    ],
)
def test_load_sources_rejects_invalid_source_and_reports_its_key(tmp_path, lines, message):
    (tmp_path / "s.toml").write_text(f"[[source]]\nkind = 'branch'\n{lines}")
    with pytest.raises(RehearError, match=rf"s\.toml: .*{message}"):
        load_sources(tmp_path / "s.toml")
