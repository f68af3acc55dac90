"""Chat logs of `role` and `content` messages, as Pipecat 1.19 and LiveKit Agents 1.9 save them.

User messages in these logs are ASR output, so they are read as `asr`.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..dialogues import Turn
from ..errors import RehearError
from .csv_dialect import normalize_header
from .dialogue_file import parse_turn
from .read_context import ASSISTANT_PREFIX, ReadContext
from .table_rows import is_ignored, is_user_turn_column, resolve_column

USER_ROLES = {"user", "human", "caller", "customer"}
_ASSISTANT_ROLES = {"assistant", "agent", "bot", "model", "ai"}
_INSTRUCTION_ROLES = {"system", "developer"}
_TOOL_ROLES = {"tool", "function"}
_MESSAGE_LIST_KEYS = ("messages", "items", "chat_history", "history", "transcript")
_ID_KEYS = ("id", "dialogue_id", "conversation_id", "session_id", "call_id", "room")
_CONTENT_KEYS = ("content", "parts", "message", "text")
_TOOL_CALL_KEYS = ("tool_calls", "function_call")
# LiveKit's `ChatItem` types other than `message`.
_EVENT_TYPES = ("function_call", "function_call_output", "agent_handoff", "agent_config_update")
_THOUGHT_TYPES = ("thought", "thinking", "reasoning", "reasoning_text", "redacted_thinking")
# Content blocks of Gemini and Bedrock, which have no `type`.
_UNTYPED_BLOCK_KEY = re.compile(r"(?i)(?:function|tool)_?(?:call|response|use|result)|(?:inline|file)_?data|image")
# The default `summary_message_template` of Pipecat, which writes the summary as a user message.
_PIPECAT_SUMMARY_PREFIX = "Conversation summary: "
# Pipecat's turn completion markers (✓ in earlier releases) and speaker tags, and LiveKit's expressive tags.
_ASSISTANT_MARKUP = re.compile(r"^\s*[●◐○✓]|</?s\d+>|</?expr\b[^<>]*>")
# Pipecat's `format_perception` prefixes a user message with, for example, `([tone frustrated=0.86])`.
_USER_MARKUP = re.compile(r"^\((?:\[[^\[\]=]++=[^\[\]]++\],?)+\) ")


def get_role(message: Mapping[str, Any]) -> str:
    return str(message.get("role") or "").strip().lower()


def has_content_key(message: Mapping[str, Any]) -> bool:
    return any(key in message for key in (*_CONTENT_KEYS, *_TOOL_CALL_KEYS))


def is_message(item: Any) -> bool:
    """Return whether `item` is an element of a chat log, spoken or not."""
    return isinstance(item, dict) and ("role" in item or item.get("type") in _EVENT_TYPES or _is_provider_message(item))


def _is_provider_message(item: Mapping[str, Any]) -> bool:
    """Return whether `item` is Pipecat's `LLMSpecificMessage`, which holds a thought or its signature."""
    return "llm" in item and "message" in item and "role" not in item


def find_messages(record: Any) -> list[Any] | None:
    """Return the message list if `record` is the chat log of a complete dialogue, and otherwise `None`."""
    if isinstance(record, list):
        return record if not record or any(map(is_message, record)) else None
    if not isinstance(record, dict) or "turns" in record:
        return None
    candidates = [messages for key in _MESSAGE_LIST_KEYS if (messages := find_messages(record.get(key))) is not None]
    if candidates and not any(candidates) and any(is_user_turn_column(resolve_column(key, {})) for key in record):
        return None  # a table row with an empty `history` column
    return max(candidates, key=bool, default=None)


def find_dialogue_id(record: Any) -> str | None:
    ids = (record.get(key) for key in _ID_KEYS) if isinstance(record, dict) else ()
    return next((str(id) for id in ids if id not in (None, "")), None)


def describe_unspoken_message(message: Mapping[str, Any]) -> str | None:
    """Return a description of `message` if it is a tool message, an event, a thought or LiveKit's summary."""
    if get_role(message) in _TOOL_ROLES:
        return "a tool message"
    if _is_provider_message(message):
        return "a thought or other provider-specific message"
    if isinstance(extra := message.get("extra"), dict) and extra.get("is_summary"):
        return "a summary, which replaced earlier turns"
    if message.get("role") or (item_type := message.get("type")) in (None, "message"):
        return None
    is_row = item_type not in _EVENT_TYPES and any(is_user_turn_column(resolve_column(key, {})) for key in message)
    return None if is_row and item_type not in _THOUGHT_TYPES else f"an item of type {str(item_type)[:40]!r}"


def parse_messages(messages: Iterable[tuple[str, Any]], context: ReadContext) -> tuple[Turn, ...]:
    """Convert (location, message) pairs to turns. The location prefixes errors and warnings."""
    turns: list[Turn] = []
    system_utterances: list[str] = []
    has_assistant, late_system_location, utterance_location = False, "", ""
    for location, message in messages:
        if not isinstance(message, dict):
            raise RehearError(f'{location}: a message must be {{"role": ..., "content": ...}}')
        if (content_key := context.columns.get("content")) in message:
            message = message | {"content": message[content_key]}
        role = get_role(message)
        is_assistant = role in _ASSISTANT_ROLES or ASSISTANT_PREFIX + normalize_header(role) in context.columns
        has_assistant |= is_assistant
        if description := describe_unspoken_message(message):
            context.skipped.record(location, f"skipped {description}")
        elif is_ignored(role, context.columns):
            continue
        elif role in _INSTRUCTION_ROLES and not is_assistant:
            context.skipped.record(location, f"skipped a prompt with the role '{role}'")
            late_system_location = late_system_location or (location if turns and role == "system" else "")
        elif role not in USER_ROLES and not is_assistant:
            raise RehearError(
                f"{location}: the role '{role}' is not one of user, assistant, system, tool; "
                "pass --column assistant=ROLE for the bot's role, or --column ignore=ROLE"
            )
        elif (text := _extract_text(message, location)) is None:
            context.skipped.record(location, "skipped a message without text, such as a tool call or its result")
        elif is_assistant:
            if utterance := _remove_markup(text):
                system_utterances, utterance_location = [*system_utterances, utterance], location
        elif text.startswith(_PIPECAT_SUMMARY_PREFIX):
            context.skipped.record(location, "skipped a summary, which replaced earlier turns")
        else:
            turns.append(
                parse_turn({"system": " ".join(system_utterances), "asr": _USER_MARKUP.sub("", text)}, location)
            )
            system_utterances = []
    if late_system_location and not has_assistant:
        raise RehearError(
            f"{late_system_location}: the role 'system' follows a user message, and no role is 'assistant'; "
            "pass --column assistant=system if the bot speaks these messages, or --column ignore=system for prompts"
        )
    if system_utterances:
        context.skipped.record(utterance_location, "skipped a system utterance that no user turn follows")
    return tuple(turns)


def _remove_markup(text: str) -> str:
    plain_text, tag_count = _ASSISTANT_MARKUP.subn(lambda match: "" if "expr" in match[0] else " ", text)
    return " ".join(plain_text.split()) if tag_count else text


def _extract_text(message: Mapping[str, Any], location: str) -> str | None:
    """Return the spoken text of `message`: "" for silence, and `None` if it has only other content."""
    if not has_content_key(message):
        raise RehearError(
            f"{location}: no key 'content' among {', '.join(map(repr, message))}; set --column content=KEY"
        )
    content = next((message[key] for key in _CONTENT_KEYS if message.get(key) is not None), "")
    blocks = content if isinstance(content, list) else [content]
    texts = [text for block in blocks if (text := _extract_block_text(block, location)) is not None]
    if (blocks and not texts) or (not any(texts) and any(message.get(key) for key in _TOOL_CALL_KEYS)):
        return None
    return " ".join(filter(None, texts))


def _extract_block_text(block: Any, location: str) -> str | None:
    if isinstance(block, dict):
        if block.get("type") in _THOUGHT_TYPES or block.get("thought"):
            return None
        text = next((block[key] for key in ("text", "transcript") if block.get(key) is not None), None)
        if text is None and (block.get("type", "text") != "text" or any(map(_UNTYPED_BLOCK_KEY.fullmatch, block))):
            return None
        block = block if text is None else text
    if isinstance(block, list | dict):
        raise RehearError(f"{location}: 'content' must be a string, or a list of strings or of objects with 'text'")
    return "" if block is None or block != block else str(block).strip()
