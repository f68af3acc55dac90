"""A LiveKit agent that corrects its speech events. It requires the extra `livekit`."""

from collections.abc import AsyncIterable, AsyncIterator
from contextlib import aclosing
from typing import Any

from livekit import rtc
from livekit.agents import Agent, ModelSettings, llm, stt

from ..pipeline.pipeline import Conversation, Pipeline
from .live_dialogue import DEFAULT_TIMEOUT_SECONDS, LiveDialogue

# Preflight events are corrected too, because a difference from the final text invalidates preemptive generation.
_CORRECTED_EVENT_TYPES = (stt.SpeechEventType.PREFLIGHT_TRANSCRIPT, stt.SpeechEventType.FINAL_TRANSCRIPT)


class RehearAgent(Agent):
    """An `Agent` whose LLM and history receive corrected transcripts.

    A subclass that overrides `on_user_turn_completed` awaits `super()` first, and can then read `dialogue.last_result`.

    Args:
        source: A pipeline, or a dialogue from `Pipeline.start` or `Pipeline.resume`.
        timeout_seconds: The time after which the recogniser's text passes through.
        **options: The arguments of `Agent`.
    """

    def __init__(
        self, source: Pipeline | Conversation, *, timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS, **options: Any
    ) -> None:
        super().__init__(**options)
        self.dialogue = LiveDialogue(source, timeout_seconds)
        self.dialogue.start_warm_up()

    async def stt_node(
        self, audio: AsyncIterable[rtc.AudioFrame], model_settings: ModelSettings
    ) -> AsyncIterator[stt.SpeechEvent]:
        async with aclosing(Agent.default.stt_node(self, audio, model_settings)) as events:
            async for event in events:
                if event.type in _CORRECTED_EVENT_TYPES and event.alternatives:
                    event.alternatives[0].text = await self.dialogue.correct_segment(
                        [{"text": alternative.text} for alternative in event.alternatives],
                        _find_system_utterance(self.session.history),
                        is_final=event.type == stt.SpeechEventType.FINAL_TRANSCRIPT,
                    )
                yield event

    async def on_user_turn_completed(self, turn_ctx: llm.ChatContext, new_message: llm.ChatMessage) -> None:
        if not (text := new_message.text_content):
            return
        result = await self.dialogue.commit_turn(text, _find_system_utterance(self.session.history))
        # The whole turn differs from its corrected segments if a name spans two of them.
        if result and result.transcript.split() != text.split():
            new_message.content = [result.transcript, *(c for c in new_message.content if not isinstance(c, str))]


def _find_system_utterance(history: llm.ChatContext) -> str:
    messages = (item for item in reversed(history.items) if item.type == "message" and item.role == "assistant")
    return next((text for message in messages if (text := message.text_content)), "")
