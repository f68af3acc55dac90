import asyncio
import json

import pytest

from rehear.models.serving.live_dialogue import LiveDialogue
from support.adapters import TIMEOUT_SECONDS, RecordingConversation


def make_hypotheses(*texts):
    return [{"text": text} for text in texts]


def test_commit_joins_only_final_segments_of_its_turn():
    conversation = RecordingConversation()
    dialogue = LiveDialogue(conversation, TIMEOUT_SECONDS)

    async def run_turns():
        await dialogue.correct_segment(make_hypotheses("discarded"), "", is_final=True)
        await dialogue.correct_segment(make_hypotheses("a ticket", "a thicket"), "", is_final=True)
        await dialogue.correct_segment(make_hypotheses("to natu"), "", is_final=False)
        await dialogue.correct_segment(make_hypotheses("to Naturitta"), "", is_final=True)
        await dialogue.correct_segment(make_hypotheses("next", "necks"), "", is_final=True)
        assert json.loads(conversation.to_json())["turns"] == []
        assert (await dialogue.commit_turn("a ticket to Naturita", "Where?")).transcript == "a ticket to Naturita"
        await dialogue.commit_turn("next", "")
        await dialogue.commit_turn("unseen text", "")

    asyncio.run(run_turns())
    assert [texts for texts, _, commit in conversation.calls if commit] == [
        ["a ticket to Naturitta", "a thicket to Naturitta"],
        ["next", "necks"],
        ["unseen text"],
    ]


def test_timeout_passes_text_through_and_commit_still_completes():
    conversation = RecordingConversation(is_blocked=True)
    dialogue = LiveDialogue(conversation, 0.01)

    async def run_turn():
        assert await dialogue.correct_segment(make_hypotheses("to Naturitta"), "", is_final=True) == "to Naturitta"
        assert await dialogue.commit_turn("to Naturitta", "") is None
        conversation.is_released.set()
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while not json.loads(conversation.to_json())["turns"]:
                await asyncio.sleep(0.01)

    asyncio.run(run_turn())
    assert [turn["user"] for turn in json.loads(conversation.to_json())["turns"]] == ["to Naturita"]


def test_error_passes_text_through_and_logs_no_text(caplog):
    dialogue = LiveDialogue(RecordingConversation(ValueError("card 4111")), TIMEOUT_SECONDS)
    assert asyncio.run(dialogue.correct_segment(make_hypotheses("card 4111"), "", is_final=True)) == "card 4111"
    assert "ValueError" in caplog.text
    assert "4111" not in caplog.text


def test_live_dialogue_rejects_non_positive_timeout():
    with pytest.raises(ValueError, match="timeout_seconds must be positive, got 0"):
        LiveDialogue(RecordingConversation(), 0)
