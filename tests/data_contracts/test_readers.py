import gzip
import json
import shutil
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rehear.data_contracts.dialogues import Dialogue, Hypothesis, Turn
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.readers import text_files
from rehear.data_contracts.readers.corpus import read_corpus, select_dialogues, write_corpus
from rehear.data_contracts.turns_table import TURNS_TABLE
from support.factories import make_dialogue, make_restaurant_dialogues, make_turn, write_archive, write_dstc2

DIALOGUE_JSON = {
    "id": "d1",
    "turns": [
        {
            "system": "where to?",
            "asr": {"whisper": ["to rose pine", {"text": "two", "score": -1}], "ctc": "to roscine"},
            "user": "to rosepine",
            "acts": "inform(destination=rosepine)",
            "state": {"train-destination": "rosepine"},
        },
        {"asr": {"whisper": ""}},
    ],
}
ASR_OUTPUT = {"whisper": (Hypothesis("to rose pine"), Hypothesis("two", -1)), "ctc": (Hypothesis("to roscine"),)}
FIRST_TURN = Turn(
    "where to?", ASR_OUTPUT, "to rosepine", "inform(destination=rosepine)", {"train-destination": "rosepine"}
)
DIALOGUE = Dialogue("d1", (FIRST_TURN, Turn(asr={"whisper": (Hypothesis(""),)})))
JSON_LINE = json.dumps(DIALOGUE_JSON)


def read_dialogues(*paths):
    return list(read_corpus(paths))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", JSON_LINE.encode()),
        ("A.JSONL", b"\xef\xbb\xbf\r\n" + JSON_LINE.encode() + b"\r\n  \r\n"),
        ("a.jsonl.gz", gzip.compress(JSON_LINE.encode())),
        ("a.json", JSON_LINE.replace('"user"', '"User"').replace('"id"', '"note": 1, "ID"').encode()),
    ],
)
def test_dialogue_file_reader_accepts_format_variants(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_dialogues(tmp_path / name) == [DIALOGUE]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", f"{JSON_LINE}\n\n{JSON_LINE[:-9]}".encode(), r"a.jsonl, line 3: Invalid JSON"),
        ("a.json", json.dumps([DIALOGUE_JSON], indent=1).encode()[:-2], "not valid JSON: .* line"),
        ("a.jsonl", b'{"id": "a", "turns": [{}, {"user": ["x"]}]}', "line 1: turns.1.user: Input should be a valid"),
        ("a.jsonl", b'{"turns": []}', "line 1: id: Field required"),
        ("a.jsonl", b'{"id": "a", "turns": [{"asr": [{"text": "x", "score": NaN}]}]}', "score: .*finite"),
        ("a.jsonl", b'{"id": "a", "turns": [{"acts": "a(b"}]}', "dialogue a: turns.0.acts: 'a.b' is not"),
        ("a.jsonl", f"{JSON_LINE}\n{JSON_LINE}".encode(), "dialogue d1: duplicate id, already in"),
        ("a.json", b'[{"asr": ' + b"[" * 20_000 + b"]" * 20_000 + b"}]", "a.json: .* nested deeper than"),
        ("a.jsonl", b'{"id": ' + b"[" * 100_000, "line 1: Invalid JSON: recursion limit"),
        ("a.jsonl", JSON_LINE.replace("two", "twö").encode("cp1252"), "not UTF-8 .* --encoding cp1252"),
        ("a.jsonl", b"\n", "no dialogues"),
        ("a.jsonl.gz", gzip.compress(JSON_LINE.encode())[:-12], "corrupt gzip"),
        ("a.parquet", b"PAR1", "not readable as Parquet"),
        ("a.tar.gz", b"<html>", "corrupt or truncated archive"),
        ("a.docx", b"", "unknown format"),
    ],
    ids=range(15),
)
def test_invalid_file_error_reports_location_and_reason(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(RehearError, match=message) as error:
        read_dialogues(tmp_path / name)
    assert str(error.value).startswith(str(tmp_path / name))


def test_reader_rejects_line_over_length_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_LINE_CHARACTERS", 100)
    (tmp_path / "a.jsonl").write_text(JSON_LINE)
    with pytest.raises(RehearError, match="line 1: over 100 characters"):
        read_dialogues(tmp_path / "a.jsonl")


TEXTS = st.text(max_size=5) | st.sampled_from(["null", "007", "a\u2028b\r"])
SCORES = st.none() | st.floats(allow_nan=False, allow_infinity=False)
NBEST_LISTS = st.lists(st.builds(Hypothesis, TEXTS, SCORES), max_size=3).map(tuple)
TURNS = st.builds(
    Turn,
    TEXTS,
    st.dictionaries(TEXTS, NBEST_LISTS, max_size=2),
    st.none() | TEXTS,
    st.sampled_from([None, "", "bye()"]),
    st.none() | st.dictionaries(TEXTS, TEXTS, max_size=2),
)


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl.gz"])
@settings(max_examples=40)
@given(turns=st.lists(TURNS, min_size=1, max_size=3))
def test_dialogues_round_trip_through_parquet_and_json_lines(tmp_path_factory, name, turns):
    path, dialogues = (
        tmp_path_factory.getbasetemp() / name,
        [make_dialogue(*turns, split="dev"), make_dialogue(*turns, id="7")],
    )
    write_corpus(dialogues, path)
    assert read_dialogues(path) == dialogues


def test_failed_write_preserves_existing_file(tmp_path):
    write_corpus([DIALOGUE], tmp_path / "out" / "a.parquet")
    with pytest.raises(pa.ArrowException):
        write_corpus([make_dialogue(Turn(system=None))], tmp_path / "out" / "a.parquet")
    assert read_dialogues(*(tmp_path / "out").iterdir()) == [DIALOGUE]


@pytest.mark.parametrize(
    ("modify_table", "message"),
    [
        (lambda t: t.replace_schema_metadata({"rehear.format": "pairs"}), "not a turns table"),
        (lambda t: t.replace_schema_metadata({"rehear.format": "turns", "rehear.version": "3"}), "turns format 3"),
        (lambda t: t.drop_columns("user"), "'user' is missing"),
        (lambda t: t.set_column(5, "user", pa.array([1, 2])), "'user' is .*int64"),
        (lambda t: t.take([1, 0]), "dialogue d1: expected consecutive rows with ascending"),
    ],
)
def test_turns_table_reader_rejects_invalid_table(tmp_path, modify_table, message):
    write_corpus([DIALOGUE], tmp_path / "a.parquet")
    TURNS_TABLE.validate_file(tmp_path / "a.parquet")
    pq.write_table(modify_table(pq.read_table(tmp_path / "a.parquet")), tmp_path / "a.parquet")
    with pytest.raises(RehearError, match=message):
        read_dialogues(tmp_path / "a.parquet")


CORPUS = make_restaurant_dialogues(2, "dev") + make_restaurant_dialogues(3, "train")


def test_dstc2_reader_yields_same_dialogues_from_directory_and_archive(tmp_path):
    corpus_path = write_dstc2(CORPUS, tmp_path / "corpus")
    (tmp_path / "archives").mkdir()
    archive_path = write_archive(corpus_path, tmp_path / "archives" / "a.tar.gz")
    assert read_dialogues(corpus_path) == read_dialogues(archive_path) == read_dialogues(archive_path.parent) == CORPUS
    shutil.copy(archive_path, corpus_path)
    split_list_path = corpus_path / "scripts/config/dstc2_dev.flist"
    split_list_path.write_bytes(
        b"\xef\xbb\xbf" + split_list_path.read_bytes().replace(b"/", b"\\").replace(b"\n", b"\r\n\r\n")
    )
    assert read_dialogues(corpus_path) == CORPUS


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("label.json", None, "dialogue dev-1: label.json is missing"),
        ("log.json", None, "dialogue dev-1: log.json is missing"),
        ("label.json", '{"turns": []}', "dialogue dev-1: log.json has 3 turns, label.json 0"),
        ("log.json", '{"turns": [{}]}', r"dev-1/log.json: turns.0.input.live.asr-hyps: Field required"),
        ("log.json", "{", "dev-1/log.json: Invalid JSON"),
    ],
)
def test_invalid_dstc2_dialogue_error_reports_dialogue_id(tmp_path, file, content, message):
    path = write_dstc2(CORPUS, tmp_path) / "data/set/dev-1" / file
    path.write_text(content) if content else path.unlink()
    with pytest.raises(RehearError, match=message):
        read_dialogues(tmp_path)


@pytest.mark.parametrize("corrupt_bytes", [lambda b: b[: len(b) // 2], lambda b: b[:-4], lambda b: b[:-8] + bytes(8)])
def test_dstc2_reader_rejects_truncated_or_corrupt_archive(tmp_path, corrupt_bytes):
    archive_path = write_archive(write_dstc2(CORPUS, tmp_path / "corpus"), tmp_path / "a.tar.gz")
    archive_path.write_bytes(corrupt_bytes(archive_path.read_bytes()))
    with pytest.raises(RehearError, match="corrupt or truncated"):
        read_dialogues(archive_path)


def test_select_dialogues_filters_or_assigns_split():
    unassigned_dialogues = make_restaurant_dialogues(1)
    assert select_dialogues(CORPUS + unassigned_dialogues, "x", "dev") == CORPUS[:2]
    assert select_dialogues(unassigned_dialogues, "x", "dev") == [replace(unassigned_dialogues[0], split="dev")]
    with pytest.raises(RehearError, match="x: no split 'test'; available: dev, train"):
        select_dialogues(CORPUS, "x", "test")


def test_select_dialogues_uses_same_recogniser_in_every_turn():
    dialogues = [
        make_dialogue(FIRST_TURN, Turn(asr={"ctc": (Hypothesis("a"),), "whisper": (Hypothesis("b"),)}), make_turn("c"))
    ]
    assert [t.one_best for t in select_dialogues(dialogues, "x")[0].turns] == ["to rose pine", "b", ""]
    assert [t.one_best for t in select_dialogues(dialogues, "x", recogniser="ctc")[0].turns] == ["to roscine", "a", ""]
    with pytest.raises(RehearError, match="no recogniser 'other'; available: whisper, ctc, live"):
        select_dialogues(dialogues, "x", recogniser="other")


def test_read_corpus_adds_suffix_to_duplicate_ids(tmp_path, caplog):
    write_corpus([make_dialogue(make_turn(text)) for text in "abc"], tmp_path / "a.jsonl")
    assert [(d.id, d.turns[0].one_best) for d in read_dialogues(tmp_path / "a.jsonl")] == [
        ("d1", "a"),
        ("d1#2", "b"),
        ("d1#3", "c"),
    ]
    assert "a.jsonl: duplicate dialogue id d1; renamed to d1#2" in caplog.text


def test_spoken_training_split_has_expected_dialogue_and_turn_counts(corpus_directory):
    dialogues = read_dialogues(corpus_directory / "spoken/train.jsonl.gz")
    assert (len(dialogues), sum(len(d.turns) for d in dialogues)) == (458, 3162)
