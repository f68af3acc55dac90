import asyncio
import runpy
import subprocess
import sys

import pytest

pytest.importorskip("livekit.agents")

from livekit.agents.stt import SpeechEventType

from rehear.models.serving.livekit import RehearAgent
from support.adapters import EXAMPLES_DIRECTORY, TIMEOUT_SECONDS, RecordingConversation

EXAMPLE_PATH = EXAMPLES_DIRECTORY / "livekit_agent.py"
EXAMPLE = runpy.run_path(str(EXAMPLE_PATH))
create_event = EXAMPLE["create_event"]


def run_turn(conversation, events, timeout_seconds=TIMEOUT_SECONDS):
    agent = RehearAgent(conversation, timeout_seconds=timeout_seconds, instructions="")
    return asyncio.run(EXAMPLE["run_turn"](agent, events))


def test_turn_commits_once_with_nbest_and_bot_utterance():
    conversation = RecordingConversation()
    events = [
        create_event("to natu", event_type=SpeechEventType.INTERIM_TRANSCRIPT),
        create_event("to Naturitta", event_type=SpeechEventType.PREFLIGHT_TRANSCRIPT),
        create_event("to Naturitta", "to nature eater"),
    ]
    assert run_turn(conversation, events) == "to Naturita"
    assert [event.alternatives[0].text for event in events] == ["to natu", "to Naturita", "to Naturita"]
    assert conversation.calls == [
        (["to Naturitta"], "Where to?", False),
        (["to Naturitta", "to nature eater"], "Where to?", False),
        (["to Naturitta", "to nature eater"], "Where to?", True),
    ]


def test_name_across_two_final_events_reaches_llm_corrected():
    events = [create_event("a ticket to Natu"), create_event("ritta")]
    assert run_turn(RecordingConversation(), events) == "a ticket to Naturita"


@pytest.mark.parametrize("is_blocked", [True, False])
def test_timeout_or_error_passes_turn_through(is_blocked):
    conversation = RecordingConversation(None if is_blocked else RuntimeError(), is_blocked=is_blocked)
    timeout_seconds = 0.01 if is_blocked else TIMEOUT_SECONDS
    assert run_turn(conversation, [create_event("to Naturitta")], timeout_seconds) == "to Naturitta"
    conversation.is_released.set()


def test_livekit_example_prints_corrected_llm_input():
    command = [sys.executable, EXAMPLE_PATH]
    completed = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=True)
    assert completed.stdout == "LLM input: A ticket to Naturita, please.\n"
