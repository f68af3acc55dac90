"""Tests for the table and chat log readers."""

import csv
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rehear.data_contracts.dialogues import Dialogue, Hypothesis, Turn
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.readers.corpus import read_corpus, write_corpus
from rehear.data_contracts.readers.table_rows import parse_columns


def make_asr(text):
    return {"asr": (Hypothesis(text),)}


HEADER = ["dialogue_id", "system", "asr", "user", "state"]
ROWS = [
    ["007", "Où, then?", "none", "NA", "pin=007; town=null"],
    ["007", "Again; please", "", "null", ""],
    ["b", "", 'say "hi"', "", ""],
]
DIALOGUES = [
    Dialogue(
        "007",
        (
            Turn("Où, then?", make_asr("none"), "NA", None, {"pin": "007", "town": "null"}),
            Turn("Again; please", make_asr(""), "null", None, {}),
        ),
    ),
    Dialogue("b", (Turn("", make_asr('say "hi"')),)),
]


def read_dialogues(path, *columns):
    return list(read_corpus([path], columns=parse_columns(columns)))


def write_table(path, rows, delimiter=",", encoding="utf-8", line_terminator="\n"):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter, lineterminator=line_terminator).writerows(rows)
    return path


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *ROWS],
        [["Dialogue ID", " System ", "ASR", "User", "STATE"], *ROWS],
        [["Calls, by user"], [], HEADER, [], ROWS[0], [""] * 5, *ROWS[1:], []],
        [[*row, note, ""] for row, note in zip([HEADER, *ROWS], ["asr_confidence", "1", "", "0.2"], strict=True)],
        [HEADER, ROWS[0], ROWS[2], HEADER, ROWS[1]],
        [HEADER, ROWS[0], ["", *ROWS[1][1:]], ROWS[2]],
        [["turn", *HEADER], ["1", *ROWS[1]], ["0.0", *ROWS[0]], ["0", *ROWS[2]]],
    ],
    ids=["clean", "headers", "title and blank rows", "extra columns", "interleaved", "merged cells", "unsorted"],
)
def test_csv_layout_variants_yield_same_dialogues(tmp_path, rows, delimiter):
    assert (
        read_dialogues(write_table(tmp_path / "a.CSV", rows, delimiter, encoding="utf-8-sig", line_terminator="\r\n"))
        == DIALOGUES
    )


def test_state_parser_normalizes_no_break_space(tmp_path):
    [dialogue] = read_dialogues(write_table(tmp_path / "a.csv", [HEADER, ["1", "", "a", "", "at=6:30\xa0pm"]]))
    assert dialogue.turns[0].state == {"at": "6:30 pm"}


def test_parquet_and_json_rows_yield_same_dialogues(tmp_path):
    frame = pd.DataFrame([[cell or None for cell in row] for row in ROWS], columns=HEADER)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_json(tmp_path / "a.json", orient="records")
    assert [read_dialogues(tmp_path / f"a.{suffix}") for suffix in ("parquet", "jsonl", "json")] == [DIALOGUES] * 3


def test_column_mapping_resolves_custom_headers_and_recogniser_names(tmp_path):
    rows = [["Ticket", "user", "Transcript", "ASR (Deepgram)", "Heard"], ["1", "id-77", "two", "to", '["too", "tu"]']]
    [dialogue] = read_dialogues(
        write_table(tmp_path / "a.csv", rows), "dialogue_id=ticket", "user=Transcript", "asr_mine=Heard"
    )
    assert dialogue.turns == (
        Turn("", {"deepgram": (Hypothesis("to"),), "mine": (Hypothesis("too"), Hypothesis("tu"))}, "two"),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Ticket,Heard\n1,a\n", "line 1: no column 'asr' or 'user' among 'Ticket', 'Heard'; set --column"),
        ("Ticket,asr\n1,a\n", "line 1: no column 'dialogue_id'"),
        ("dialogue_id,asr,ASR\n1,a,b\n", "line 1: 2 columns map to 'asr'"),
        ('x\ndialogue_id,asr\n1,"a\nb"\n1,a,b\n', "line 5: 3 cells, expected 2"),
        ('dialogue_id,asr\n1,"a\n2,b\n', "line 2: unterminated quoted field"),
        ("dialogue_id,asr,state\n1,a,x=1\n1,a,monday\n", "line 3: the state 'monday' is not of the form"),
        ("dialogue_id,asr,state\n1,a,x=1; x=2\n", "line 2: .* assigns two values to one slot"),
        ("dialogue_id,asr,acts\n1,a,inform(x\n", "line 2: acts: "),
        ("dialogue_id,asr\n1,a\nExported on Monday\n", "line 3: 1 cell, expected 2"),
        ("dialogue_id,asr\n,a\n", "line 2: the dialogue_id is empty"),
        ("dialogue_id,asr\n", "no dialogues"),
        ("role,content\nrobot,hi\n", "line 2: the role 'robot' is not one of"),
    ],
)
def test_invalid_table_error_reports_line_and_reason(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(RehearError, match=f"a.csv(, |: ){message}"):
        read_dialogues(tmp_path / "a.csv")


MESSAGES = [
    {"role": "system", "content": "You book trains."},
    {"role": "assistant", "content": "Hello."},
    {"role": "assistant", "content": [{"type": "text", "text": "Where to?"}]},
    {"role": "user", "content": ["to rose", "pine"]},
    {"role": "assistant", "content": None, "tool_calls": []},
    {"role": "tool", "content": "{}"},
    {"role": "user", "content": ""},
    {"role": "assistant", "content": "Bye."},
]
ITEMS = [{"type": "function_call", "name": "f"}, *({"id": "item", "type": "message", **m} for m in MESSAGES)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("call.json", json.dumps(MESSAGES, indent=1)),
        ("call.json", json.dumps({"items": ITEMS})),
        ("x.json", json.dumps({"room": "call", "chat_history": {"items": ITEMS}})),
        ("call.jsonl", "\n".join(map(json.dumps, MESSAGES))),
        ("x.jsonl", json.dumps({"id": "call", "messages": MESSAGES})),
    ],
)
def test_chat_log_reader_maps_user_messages_to_asr(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    expected = [Dialogue("call", (Turn("Hello. Where to?", make_asr("to rose pine")), Turn("", make_asr(""))))]
    assert read_dialogues(tmp_path / name) == read_dialogues(tmp_path) == expected


TEXTS = st.text("a =+-@'\",;[{\n\té", min_size=1, max_size=6).map(str.strip).filter(bool)
HYPOTHESES = st.lists(st.builds(Hypothesis, TEXTS), min_size=1, max_size=2).map(tuple)
TURNS = st.builds(
    Turn,
    TEXTS,
    st.fixed_dictionaries({"one": HYPOTHESES}),
    TEXTS,
    st.none(),
    st.dictionaries(TEXTS, TEXTS, min_size=1, max_size=2),
)


@given(st.builds(Dialogue, TEXTS, st.lists(TURNS, min_size=1, max_size=2).map(tuple)), st.sampled_from(["csv", "tsv"]))
def test_delimited_file_round_trips_text_and_escapes_formulas(tmp_path_factory, dialogue, suffix):
    path = tmp_path_factory.getbasetemp() / f"round_trip.{suffix}"
    write_corpus([dialogue], path)
    assert read_dialogues(path) == [dialogue]
    with path.open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter="\t" if suffix == "tsv" else ",") for cell in row]
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)


def test_turns_table_round_trips_through_pandas(tmp_path):
    write_corpus(DIALOGUES, tmp_path / "original.parquet")
    pd.read_parquet(tmp_path / "original.parquet").to_parquet(tmp_path / "pandas.parquet")
    assert read_dialogues(tmp_path / "pandas.parquet") == DIALOGUES
