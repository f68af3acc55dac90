"""Chat logs with the items that Pipecat 1.19 and LiveKit Agents 1.9 write besides spoken messages."""

import json

import pandas as pd
import pytest

from rehear.data_contracts.dialogues import Dialogue, Hypothesis, Turn
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.readers.corpus import read_corpus
from rehear.data_contracts.readers.table_rows import parse_columns

UTTERANCES = [("assistant", "Which pier?"), ("user", "north peer"), ("assistant", "What day?"), ("user", "monday")]
MESSAGES = [{"role": role, "content": text} for role, text in UTTERANCES]
TURNS = (Turn("Which pier?", {"asr": (Hypothesis("north peer"),)}), Turn("What day?", {"asr": (Hypothesis("monday"),)}))
EXPECTED = [Dialogue("call", TURNS)]
HANDOFF = {"id": "item_0", "type": "agent_handoff", "new_agent_id": "booking"}


@pytest.fixture
def read_log(tmp_path):
    def write_and_read(content, *columns, suffix="json"):
        path = tmp_path / f"call.{suffix}"
        path.write_text("\n".join(map(json.dumps, content)) if suffix == "jsonl" else json.dumps(content))
        return list(read_corpus([path], columns=parse_columns(columns)))

    return write_and_read


@pytest.mark.parametrize("suffix", ["json", "jsonl"])
@pytest.mark.parametrize("index", [0, 2])
@pytest.mark.parametrize(
    "item",
    [
        HANDOFF,
        {"type": "function_call", "call_id": "c1", "name": "find", "arguments": "{}"},
        {"type": "agent_config_update", "instructions": "Be brief."},
        {"type": "message", "role": "assistant", "content": ["<chat_history_summary>"], "extra": {"is_summary": True}},
        {"role": "user", "content": "Conversation summary: a booking."},
        {"llm": "google", "message": {"type": "thought_signature", "signature": "c2ln"}},
        {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function"}]},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}]},
        {"role": "model", "parts": [{"text": "Hm.", "thought": True}]},
        {"role": "user", "content": [{"type": "tool_result", "content": "{}"}]},
        {"role": "user", "content": [{"toolResult": {}}]},
        {"role": "user", "parts": [{"function_response": {}}]},
        {"role": "tool", "content": "{}", "tool_call_id": "c1"},
        {"role": "developer", "content": "The caller is idle."},
        {"role": "system", "content": "You book ferries."},
    ],
)
def test_unspoken_item_is_skipped_with_warning(read_log, caplog, item, index, suffix):
    assert read_log([*MESSAGES[:index], item, *MESSAGES[index:]], suffix=suffix) == EXPECTED
    assert f" {index + 1}: skipped " in caplog.text


def test_markers_and_tags_are_removed(read_log):
    utterances = [
        ("assistant", "● <s0>Which<s1>pier?"),
        ("user", "([tone calm=0.86, neutral=0.10],[speech_rate value=4.1]) north peer"),
        ("assistant", "◐"),
        ("assistant", "○"),
        ("assistant", '<expr type="expression" label="warm"/> What <expr type="prosody">day</expr>?'),
        ("user", "monday"),
    ]
    assert read_log([{"role": role, "content": text} for role, text in utterances]) == EXPECTED


@pytest.mark.parametrize("key", ["message", "text", "parts"])
def test_other_content_keys_are_read(read_log, key):
    assert read_log([{"role": role, key: [{"text": text}]} for role, text in UTTERANCES]) == EXPECTED


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ({"role": "user", "body": "hi"}, "no key 'content'"),
        ({"role": "user", "content": {"a": "hi"}}, "'content' must"),
    ],
)
def test_message_without_readable_content_is_rejected(read_log, message, reason):
    with pytest.raises(RehearError, match=f"call.json, message 1: {reason}"):
        read_log([message])


def test_content_key_can_be_mapped(read_log):
    assert read_log([{"role": role, "body": text} for role, text in UTTERANCES], "content=body") == EXPECTED


def test_bot_with_role_system_needs_a_mapping(read_log):
    messages = [{"role": role.replace("assistant", "system"), "content": text} for role, text in UTTERANCES]
    with pytest.raises(RehearError, match=r"message 3: the role 'system' .* --column assistant=system"):
        read_log(messages)
    assert read_log(messages, "assistant=system") == EXPECTED
    assert [turn.system for turn in read_log(messages, "ignore=system")[0].turns] == ["", ""]


@pytest.mark.parametrize(
    "empty_log", [[], {"items": []}, {"items": [HANDOFF]}, {"room": "r", "chat_history": {"items": []}}, MESSAGES[:1]]
)
def test_dialogue_without_user_turns_is_skipped_with_warning(read_log, tmp_path, caplog, empty_log):
    with pytest.raises(RehearError, match="no dialogues with a user turn"):
        read_log(empty_log)
    assert read_log([empty_log, {"room": "call", "chat_history": {"items": MESSAGES}}], suffix="jsonl") == EXPECTED
    assert list(read_corpus([tmp_path])) == EXPECTED
    assert "skipped a dialogue without user turns" in caplog.text


def test_messages_with_dialogue_ids_are_grouped(read_log, tmp_path):
    rows = [{"call_id": id, "turn": 1 + index // 2, **m} for index, m in enumerate(MESSAGES) for id in "ab"]
    expected = [Dialogue(id, TURNS, turn_ids=(1, 2)) for id in "ab"]
    pd.DataFrame([row | {"content": [row["content"]]} for row in rows]).to_csv(tmp_path / "a.csv")
    assert read_log(rows) == read_log(rows, suffix="jsonl") == list(read_corpus([tmp_path / "a.csv"])) == expected
