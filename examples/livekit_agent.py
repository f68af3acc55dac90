"""Corrects a scripted caller in a LiveKit session, offline: `python examples/livekit_agent.py`.

A real agent passes its STT, LLM and TTS plugins to `AgentSession` and a room to `start`, and needs no scripted class.
"""

import asyncio
from collections.abc import Sequence
from typing import Any

from livekit import rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, AgentSession, LanguageCode, llm, stt
from livekit.agents.voice.io import AudioInput

from rehear.models import Pipeline
from rehear.models.serving.livekit import RehearAgent


async def main() -> None:
    pipeline = Pipeline.from_names(["Naturita", "Rosepine"])
    agent = RehearAgent(pipeline, timeout_seconds=30, instructions="You sell train tickets.")
    print("LLM input:", await run_turn(agent, [create_event("A ticket to Naturitta, please.")]))


def create_event(
    *texts: str, event_type: stt.SpeechEventType = stt.SpeechEventType.FINAL_TRANSCRIPT
) -> stt.SpeechEvent:
    return stt.SpeechEvent(event_type, alternatives=[stt.SpeechData(LanguageCode("en"), text) for text in texts])


async def run_turn(agent: RehearAgent, events: Sequence[stt.SpeechEvent], greeting: str = "Where to?") -> str:
    """Play `events` as one user turn, and return the user message that the LLM receives."""
    model = RecordingLLM()
    session: AgentSession[None] = AgentSession(
        stt=ScriptedSTT(events),
        llm=model,
        vad=None,
        turn_handling={
            "turn_detection": "stt",
            "interruption": {"mode": "vad"},
            "preemptive_generation": {"enabled": False},
        },
    )
    session.input.audio = SilentInput(label="silence")
    session.history.add_message(role="assistant", content=greeting)
    await session.start(agent, record=False)
    try:
        return await asyncio.wait_for(model.user_messages.get(), 120)
    finally:
        await session.aclose()


class SilentInput(AudioInput):
    async def __anext__(self) -> rtc.AudioFrame:
        await asyncio.sleep(0.1)
        return rtc.AudioFrame.create(sample_rate=16000, num_channels=1, samples_per_channel=1600)


class ScriptedSTT(stt.STT[Any]):
    def __init__(self, events: Sequence[stt.SpeechEvent]) -> None:
        super().__init__(capabilities=stt.STTCapabilities(streaming=True, interim_results=True))
        start, end = stt.SpeechEventType.START_OF_SPEECH, stt.SpeechEventType.END_OF_SPEECH
        self.events = [stt.SpeechEvent(start), *events, stt.SpeechEvent(end)]

    async def _recognize_impl(self, *arguments: Any, **options: Any) -> stt.SpeechEvent:
        raise NotImplementedError("ScriptedSTT supports only streaming")

    def stream(self, **options: Any) -> stt.RecognizeStream:
        return ScriptedStream(self)


class ScriptedStream(stt.RecognizeStream):
    def __init__(self, source: ScriptedSTT) -> None:
        super().__init__(stt=source, conn_options=DEFAULT_API_CONNECT_OPTIONS)
        self._events = source.events

    async def _run(self) -> None:
        async for _ in self._input_ch:
            while self._events:
                self._event_ch.send_nowait(self._events.pop(0))


class RecordingLLM(llm.LLM[Any]):
    def __init__(self) -> None:
        super().__init__()
        self.user_messages: asyncio.Queue[str] = asyncio.Queue()

    def chat(self, *, chat_ctx: llm.ChatContext, **options: Any) -> llm.LLMStream:
        self.user_messages.put_nowait(chat_ctx.messages()[-1].text_content or "")
        return EmptyStream(self, chat_ctx=chat_ctx, tools=[], conn_options=DEFAULT_API_CONNECT_OPTIONS)


class EmptyStream(llm.LLMStream):
    async def _run(self) -> None:
        return


if __name__ == "__main__":
    asyncio.run(main())
