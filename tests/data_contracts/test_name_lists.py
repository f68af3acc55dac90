import gzip

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.name_dictionary import DictionaryEntry, read_dictionary
from rehear.data_contracts.readers.name_lists import read_name_entries, read_name_list

NAMES = ["Café, Bar", "007", "NA"]


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("a.txt", "\ufeffCafé, Bar\r\n\r\n 007 \r\nNA"),
        ("a.csv", 'id,name\n1,"Café, Bar"\n2,007\n3,NA\n4,\n'),
        ("a.CSV", "\ufeffOur branches;;\r\n;;\r\nID; Name ;Town\r\n1;Café, Bar;x\r\n\r\n2;007;x\r\n3;NA;\r\n"),
        ("a.csv", "Name\nid;name\n1;Café, Bar\nid;name\n2;007\n3;NA"),
        ("a.csv", "name\nCafé, Bar\n007\nNA\n"),
        ("a.tsv.gz", "name\tnote\nCafé, Bar\t\n007\ta;b\nNA\t"),
        ("a.json", '["Café, Bar", "007", null, "NA"]'),
        ("a.json", '[{"Name": "Café, Bar"}, {"Name": "007"}, {}, {"Name": "NA"}]'),
    ],
)
def test_read_name_list_accepts_format_variants(tmp_path, file_name, text):
    (tmp_path / file_name).write_bytes(gzip.compress(text.encode()) if file_name.endswith(".gz") else text.encode())
    assert read_name_list(tmp_path / file_name) == NAMES


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("a.csv", b"id,town\n1,a", "no column 'name' among 'id', 'town'"),
        ("a.csv", b"id,name\n1,a\n2,Smith, Jones", "line 3: 3 cells, expected 2"),
        ("a.csv", b'id,name\n1,"a\n2,b', "line 2: unterminated quoted field"),
        ("a.txt", "Café".encode("latin-1"), "not UTF-8"),
        ("a.json", b'[["a"]]', "item 0 is not a name"),
        ("a.json", b"[" * 1_000_000, "nested deeper than the limit of 100"),
        ("a.json", b"[" * 101 + b"]" * 101, "nested deeper than the limit of 100"),
        ("a.json", b"[" * 100 + b"]" * 100, "item 0 is not a name"),
        ("a.csv", b"id,name\n1,\n", "no names found"),
        ("a.docx", b"", "unknown format"),
    ],
    ids=range(10),
)
def test_invalid_name_list_error_reports_location_and_reason(tmp_path, file_name, content, message):
    (tmp_path / file_name).write_bytes(content)
    with pytest.raises(RehearError, match=f"{file_name}[:,] .*{message}"):
        read_name_list(tmp_path / file_name)


def test_external_parquet_is_read_as_name_list_or_dictionary(tmp_path):
    pd.DataFrame({"name": NAMES, "kind": "bar"}).to_parquet(tmp_path / "a.parquet")
    assert read_name_list(tmp_path / "a.parquet") == NAMES
    with pytest.raises(RehearError, match="the column 'source' is missing"):
        read_dictionary(tmp_path / "a.parquet")
    pd.DataFrame({"name": NAMES, "kind": "bar", "source": "us", "extra": 1}).to_parquet(tmp_path / "a.parquet")
    assert read_dictionary(tmp_path / "a.parquet") == [DictionaryEntry(name, "bar", "us") for name in NAMES]


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("a.csv", 'Aliases,Name\n"en gozi; n gozi",Ngozi\n,Ely\n'),
        ("a.tsv", "name\taliases\nNgozi\ten gozi | n  gozi\nEly\n"),
        ("a.json", '[{"name": "Ngozi", "aliases": ["en gozi", "n gozi"]}, "Ely"]'),
        ("a.parquet", None),
    ],
)
def test_read_name_entries_reads_aliases_column(tmp_path, file_name, text):
    if text is None:
        pq.write_table(
            pa.table({"name": ["Ngozi", "Ely"], "aliases": [["en gozi", "n gozi"], None]}), tmp_path / file_name
        )
    else:
        (tmp_path / file_name).write_text(text)
    assert read_name_entries(tmp_path / file_name) == [{"name": "Ngozi", "aliases": ["en gozi", "n gozi"]}, "Ely"]


def test_name_list_with_lone_surrogate_is_rejected(tmp_path):
    (tmp_path / "names.json").write_text('["a\\ud800b"]')
    with pytest.raises(RehearError, match=r"names\.json.*surrogate"):
        read_name_list(tmp_path / "names.json")
