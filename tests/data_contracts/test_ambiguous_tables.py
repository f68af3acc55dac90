"""Every row, column and file of a table input is used, named in a warning, or rejected with its cause."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rehear.data_contracts.dialogues import Dialogue, Hypothesis, Turn
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.readers.corpus import read_corpus, select_dialogues, write_corpus
from rehear.data_contracts.readers.literal_cells import parse_literal_cell
from rehear.data_contracts.readers.name_lists import read_name_list
from rehear.data_contracts.readers.table_rows import parse_columns
from support.imports import list_imported_modules

ROWS = [
    ["dialogue_id", "system", "asr", "user"],
    ["7", "Which pier?", "the north peer", "the north pier"],
    ["7", "Café or bar?", "the cafe please", "the café please"],
]
TURNS = tuple(Turn(system, {"asr": (Hypothesis(text),)}, user) for _, system, text, user in ROWS[1:])
EXPECTED = [Dialogue("7", TURNS)]


def format_rows(rows, delimiter=","):
    return "".join(delimiter.join(row) + "\n" for row in rows)


def add_column(*cells):
    return format_rows([cell, *row] for cell, row in zip(cells, ROWS, strict=True))


def read_dialogues(path, *columns, encoding=None):
    return list(read_corpus([path], columns=parse_columns(columns), encoding=encoding))


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, *columns, name="a.csv"):
        (tmp_path / name).write_text(text)
        return read_dialogues(tmp_path / name, *columns)

    return write_and_read


@pytest.mark.parametrize(
    "header", ["asr_status", "ASR Confidence (%)", "ASR latency (s)", "asr_error_code", "asr_model_name", "Notes"]
)
def test_metadata_column_is_skipped_with_warning(read_text, caplog, header):
    assert read_text(add_column(header, "ok", "91")) == EXPECTED
    assert f"a.csv, line 2: skipped the column '{header}'" in caplog.text
    caplog.clear()
    assert read_text(add_column(header, "ok", "91"), f"ignore={header}") == EXPECTED
    assert not caplog.text


@pytest.mark.parametrize(
    "cells", [("ok", "timeout"), ("no match", "no match"), ("0.91", ""), ("12", "7"), ("TRUE", "")]
)
def test_asr_column_without_hypotheses_is_rejected_until_mapped(read_text, cells):
    text = add_column("asr_outcome", *cells)
    with pytest.raises(RehearError, match=r"'asr_outcome' does not appear to hold hypotheses .* --column ignore="):
        read_text(text)
    assert read_text(text, "ignore=asr_outcome") == EXPECTED
    assert read_text(text, "asr_outcome=asr_outcome")[0].turns[0].one_best == cells[0]


@pytest.mark.parametrize("cells", [("north", "cafe"), ("then orth", "duck a fay"), ("", "uh")])
def test_inaccurate_recogniser_is_read(read_text, cells):
    assert [turn.one_best for turn in read_text(add_column("asr_ctc", *cells))[0].turns] == list(cells)


def test_unmapped_transcript_column_stops_references_but_not_prediction_inputs(read_text, tmp_path, caplog):
    text = format_rows(ROWS).replace("user", "Human transcript")
    with pytest.raises(RehearError, match="'Human transcript' is not mapped; pass --column 'user=Human transcript'"):
        read_text(text)
    assert read_text(text, "user=Human transcript") == EXPECTED
    assert len(list(read_corpus([tmp_path / "a.csv"], check_acts=False))) == 1
    assert "'Human transcript'" in caplog.text


@pytest.mark.parametrize("row", ["Total,,2,2", "Grand Total,,,", ",Subtotal:,2,2", "7 Total,,2,", "Summe,,2,2"])
def test_total_row_is_skipped_with_warning(read_text, caplog, row):
    assert read_text(format_rows(ROWS) + row) == EXPECTED
    assert "line 4: skipped a total row" in caplog.text


def test_last_row_that_holds_the_row_count_is_named(read_text, caplog):
    read_text(format_rows(ROWS) + ",,2,2")
    assert "line 4: read the last row as a turn, although it holds the row count" in caplog.text


def test_word_total_in_a_turn_is_read(read_text):
    dialogues = read_text(format_rows(ROWS) + ",,total,\nTotal,,hello,hello")
    assert [(d.id, d.turns[-1].one_best) for d in dialogues] == [("7", "total"), ("Total", "hello")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dialogue_id,system,asr,user\n1,yes,yes\n", "line 2: 3 cells, expected 4"),
        ("dialogue_id,turn,asr\n1,2,b\n1,1,a\n1,,c\n", "line 4: 'turn' is empty"),
        ("dialogue_id,turn,asr\n1,1,a\n2,1,a\n1,1E+00,b\n", "line 4: duplicate turn 1, repeated from .*line 2"),
        ("dialogue_id,turn,asr\n1,2,a\n1,1b,b\n", "line 3: the turn '1b' is not a number"),
        ("dialogue_id,asr\n1.23457E+17,a\n", "line 2: a spreadsheet has rounded the dialogue_id"),
        ("dialogue_id,asr,user\n1,a,a\nExported on Monday,,\n", "line 3: the row has only the dialogue_id"),
        ("dialogue_id,asr,user\n1,a,a\ndialogue_id,user,asr\n", "line 3: a second header"),
        ("dialogue_id,split,asr\n1,train,a\n1,test,b\n", "line 3: dialogue 1 is in both the splits"),
        ("dialogue_id,asr\n1,['a' 'b' ... 'z']\n", "line 2: the cell .* is not a complete list"),
        ("dialogue_id,asr\n1,\"{'confidence': 0.9, 'heard': 'a'}\"\n", "line 2: asr: 'confidence' is not a"),
        ('dialogue_id,asr,state\n1,a,"x=1, y=2; z=3"\n', "line 2: in the state .* 'x' contains another assignment"),
        ("dialogue_id,asr,state\n1,a,x=1|y=2\n", "line 2: in the state .* contains another assignment"),
        ('dialogue_id,asr\n1,"a" b\n', "line 2: text follows a closing quote"),
        ("dialogue_id,role,asr\n1,user,a\n", "line 1: 'role' needs a column 'content'"),
    ],
)
def test_ambiguous_row_error_reports_line_and_cause(read_text, text, message):
    with pytest.raises(RehearError, match=f"a.csv, {message}"):
        read_text(text)


def test_ignored_turn_column_leaves_file_order(read_text):
    assert read_text(add_column("turn", "1", "1"), "ignore=turn") == EXPECTED


def test_turn_labels_with_common_prefix_are_sorted_by_number(read_text):
    assert read_text(add_column("turn", "t-10", "t-9")) == [Dialogue("7", TURNS[::-1], turn_ids=("t-9", "t-10"))]


TEXTS = ["it's north", 'say "pier"']
SCORED = [{"text": TEXTS[0], "score": -0.5}, {"text": TEXTS[1], "score": -2.0}]


@pytest.mark.parametrize(
    ("cell", "scores"),
    [
        (TEXTS, [None, None]),
        (tuple(TEXTS), [None, None]),
        (np.array(TEXTS), [None, None]),
        (list(np.array(TEXTS)), [None, None]),
        (SCORED, [-0.5, -2]),
        (np.array(SCORED), [-0.5, -2]),
        ([(h["text"], np.float64(h["score"])) for h in SCORED], [-0.5, -2]),
    ],
)
def test_pandas_list_cell_is_read_as_nbest(read_text, cell, scores):
    row = {"dialogue_id": 1, "asr": cell, "acts": ["ack()", "bye()"], "state": {"to": "Ely, Cambs", "at": None}}
    [turn] = read_text(pd.DataFrame([row]).to_csv())[0].turns
    assert turn.hypotheses == tuple(map(Hypothesis, TEXTS, scores, strict=True))
    assert (turn.acts, turn.state) == ("ack()|bye()", {"to": "Ely, Cambs"})


@given(st.lists(st.text("a '\"\\,]\né", max_size=30), min_size=1, max_size=8))
def test_list_and_array_reprs_parse_to_their_items(texts):
    for value in (texts, np.array(texts, dtype=object)):
        assert parse_literal_cell(str(value), "") == parse_literal_cell(repr(value), "") == texts


@pytest.mark.parametrize("text", ["[noise] yes", "(um) no", "{laugh}", "[123]"])
def test_bracketed_annotation_stays_text(read_text, text):
    assert read_text(f"asr\n{text}\n")[0].turns[0].one_best == text


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("to=1 High St, Leeds, at=6:00", {"to": "1 High St, Leeds", "at": "6:00"}),
        ("to=1 High St, Leeds; at=6:00", {"to": "1 High St, Leeds", "at": "6:00"}),
        ("url=https://example.org/?a=1&b=2", {"url": "https://example.org/?a=1&b=2"}),
    ],
)
def test_comma_separates_slots_only_before_an_assignment(read_text, cell, expected):
    assert read_text(f'dialogue_id,asr,state\n1,a,"{cell}"\n')[0].turns[0].state == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('1\t"north\tx\n1\tpier"\tx\n', ['"north', 'pier"']),
        ('1\t"north" pier\tx\n', ['"north" pier']),
        ('1\t"north\tx"\n', ['"north']),
        ('1\t"say ""pier"""\tx\n', ['say "pier"']),
        ('1\t"north\npier"\tx\n', ["north\npier"]),
    ],
)
def test_tsv_quotes_are_literal_unless_they_enclose_cells(read_text, body, expected):
    [dialogue] = read_text(f"dialogue_id\tasr\tuser\n{body}", name="a.tsv")
    assert [turn.one_best for turn in dialogue.turns] == expected


def test_directory_reads_text_tables_and_names_skipped_files(tmp_path, caplog):
    (tmp_path / "a.txt").write_text("Export of 3 May\n" + format_rows(ROWS, "\t"))
    for name in ("README.txt", "calls.xls"):
        (tmp_path / name).write_text("Notes on the\nuser\nstudy")
    assert read_dialogues(tmp_path) == EXPECTED
    assert all(text in caplog.text for text in ("README.txt", "calls.xls", "line 1: skipped a line above the header"))


def test_unknown_dialogue_file_key_is_named(read_text, caplog):
    read_text('{"id": "a", "turns": [{"asr": "to", "Transcript": "two"}]}', name="a.jsonl")
    assert "line 1: skipped the unknown key 'transcript'" in caplog.text


def test_json_array_in_jsonl_file_is_read_and_splits_ignore_case(read_text):
    dialogues = read_text('[\n{"id": "a", "split": " Test ", "turns": [{"asr": "to"}]}\n]', name="a.jsonl")
    assert [dialogue.split for dialogue in select_dialogues(dialogues, "", "TEST")] == ["test"]


def test_dialogues_that_differ_only_in_lower_hypotheses_are_not_duplicates(tmp_path):
    turns = [Turn(asr={"a": (Hypothesis("x"), Hypothesis(a)), "b": (Hypothesis(b),)}) for a, b in ("pp", "qp", "pq")]
    write_corpus([Dialogue("1", (turn,)) for turn in turns], tmp_path / "a.jsonl")
    assert [dialogue.id for dialogue in read_dialogues(tmp_path / "a.jsonl")] == ["1", "1#2", "1#3"]


def test_encoding_applies_unless_file_has_byte_order_mark(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text(format_rows(ROWS, "\t"), "cp1252")
    with pytest.raises(RehearError, match=r"a\.txt: not UTF-8 text .* --encoding cp1252"):
        read_dialogues(path)
    with pytest.raises(RehearError, match="--encoding ansi-1: unknown text encoding"):
        read_dialogues(path, encoding="ansi-1")
    assert read_dialogues(path, encoding="cp1252") == EXPECTED
    for encoding in ("utf-16", "utf-8-sig"):
        path.write_text(format_rows(ROWS, "\t"), encoding)
        assert read_dialogues(path) == read_dialogues(path, encoding="cp1252") == EXPECTED


def write_workbook(path, number_formats=None, **sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    for coordinate, number_format in (number_formats or {}).items():
        sheet[coordinate].number_format = number_format
    workbook.save(path)
    return path


def test_workbook_reads_every_table_sheet_and_names_the_others(tmp_path, caplog):
    monday = [["Calls"], [], *([None, *row] for row in ROWS), [None, "Total", None, "=COUNTA(D4:D5)"]]
    tuesday = [ROWS[0], *([8, *row[1:]] for row in ROWS[1:])]
    path = write_workbook(tmp_path / "a.xlsx", notes=[["Read me"]], monday=monday, hidden=ROWS, tuesday=tuesday)
    assert read_dialogues(path) == [*EXPECTED, Dialogue("8", TURNS)]
    assert all(text in caplog.text for text in ("'notes'", "'hidden'", "row 1: skipped", "row 6: skipped a total"))


def test_workbook_cells_are_read_as_displayed(tmp_path):
    rows = [["dialogue_id", "asr"], [7, datetime.time(18, 30)], [None, 0.5], [None, 12.0], [None, datetime.time(6, 5)]]
    number_formats = {"A2": "000", "B2": "h:mm AM/PM", "B3": "0%", "B5": "h:mm"}
    [dialogue] = read_dialogues(write_workbook(tmp_path / "a.xlsx", number_formats, calls=rows))
    assert (dialogue.id, [turn.one_best for turn in dialogue.turns]) == ("007", ["6:30 PM", "50%", "12", "6:05"])


@pytest.mark.parametrize(("cell", "message"), [("#NAME?", "Excel error #NAME"), ("=B1", "without a saved result")])
def test_workbook_cell_without_value_is_rejected(tmp_path, cell, message):
    with pytest.raises(RehearError, match=f"sheet 'calls', row 2: .*'asr' .*{message}"):
        read_dialogues(write_workbook(tmp_path / "a.xlsx", calls=[["dialogue_id", "asr"], [1, cell]]))


def test_corrupt_workbook_is_rejected(read_text):
    with pytest.raises(RehearError, match=r"a\.xlsx: not readable as an Excel workbook"):
        read_text("dialogue_id,asr", name="a.xlsx")


def test_name_list_with_tabs_needs_a_header(tmp_path, caplog):
    path = tmp_path / "names.txt"
    path.write_text("Oban\tArgyll\nUig\tSkye\n")
    with pytest.raises(RehearError, match=r"names\.txt, line 1: tabs separate several columns"):
        read_name_list(path)
    path.write_text("Area\tName\nArgyll\tOban\nSkye\tUig\nTotal\t2\n", "utf-16")
    assert read_name_list(path) == ["Oban", "Uig"]
    assert "'Area'" in caplog.text
    path.write_text("Area\tName\tCode\nOban\tOBN\n")
    with pytest.raises(RehearError, match="line 2: 2 cells, expected 3"):
        read_name_list(path)


def test_name_list_is_read_from_workbook_and_other_encodings(tmp_path):
    (tmp_path / "a.txt").write_text("Café\nTotal\n", "cp1252")
    workbook_path = write_workbook(tmp_path / "a.xlsx", names=[["Name"], ["Café"], ["Total"]])
    assert read_name_list(tmp_path / "a.txt", encoding="cp1252") == read_name_list(workbook_path) == ["Café", "Total"]


def test_text_inputs_import_neither_pyarrow_nor_openpyxl(tmp_path):
    (tmp_path / "a.csv").write_text(format_rows(ROWS))
    modules = list_imported_modules(f"""
from pathlib import Path
from rehear.data_contracts.readers.name_lists import read_name_list
from rehear.models.scoring.score_files import score_files
path = Path({str(tmp_path / "a.csv")!r})
assert read_name_list(path, ["user"]) and score_files(path) and score_files(path, path)
""")
    assert not modules & {"pyarrow", "openpyxl", "pandas"}


CELL_TEXTS = st.text("a =-'\",;[]{}(\n\té", max_size=6).map(str.strip) | st.sampled_from(["null", '""', "[]", "0.5"])
NBEST_LISTS = st.lists(st.builds(Hypothesis, CELL_TEXTS.filter(lambda text: "\t" not in text)), max_size=2).map(tuple)
ROUND_TRIP_TURNS = st.builds(
    Turn,
    asr=st.dictionaries(st.sampled_from(["asr", "ctc", "model"]), NBEST_LISTS, max_size=2),
    user=st.none() | CELL_TEXTS.filter(lambda text: "\t" not in text),
    acts=st.sampled_from([None, "", "bye()"]),
    state=st.none() | st.dictionaries(CELL_TEXTS, CELL_TEXTS.filter(bool), max_size=2),
)
TURN_IDS = st.sampled_from([(), (1, 2, 3), (-1, 4, 10), (0, 5, 2**40), ("z", "b7", "a"), ("t2", "t10", "t11")])


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
@settings(max_examples=60)
@given(turns=st.lists(ROUND_TRIP_TURNS, min_size=1, max_size=3), turn_ids=TURN_IDS, id=st.sampled_from(["007", "1.10"]))
def test_ids_and_silent_turns_round_trip(tmp_path_factory, suffix, turns, turn_ids, id):
    path = tmp_path_factory.getbasetemp() / f"ids.{suffix}"
    dialogues = [Dialogue(id, tuple(turns), turn_ids=turn_ids[: len(turns)]), Dialogue("7", TURNS[:1], "dev")]
    write_corpus(dialogues, path)
    assert read_dialogues(path) == dialogues
